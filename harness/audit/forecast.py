"""The demand that is expected after the log's end, and how far such forecasts have been wrong."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from harness.data.grouping import Grouping
from harness.tasks.ranking.split import Cut, whole_log
from harness.tasks.ranking.timeline import Timeline, mean_shares

MOST_ERRORS = 6


def unforeseeable(timeline: Timeline, cut: Cut, groups: Grouping, demand: pd.DataFrame) -> dict[str, str]:
    """The groups of which the backtest's `demand` says nothing, each with the reason."""
    if demand.empty:
        return dict.fromkeys(groups.names, "no user of the log's last period came before it")
    if timeline.groups.given_items is None:
        drawn = set(demand["group"].unique())
        return {
            name: f"one period earlier, no {groups.word(name)} item drew any"
            for name in groups.usable
            if name not in drawn
        }
    if timeline.times is None:
        return {}
    is_recent = timeline.times >= cut.last_from
    items = timeline.items[is_recent]
    is_new = ~np.isin(items, timeline.items[~is_recent])
    new, total = (np.bincount(groups.codes[items], each, len(groups.names)) for each in (is_new, None))
    return {
        name: "most of their events are of items that first appear in the log's last period"
        for name, is_unseen in zip(groups.names, new > total / 2, strict=True)
        if is_unseen
    }


def forecast_margins(timeline: Timeline, latest: pd.Series) -> pd.Series:
    """For each group of the `latest` forecast, half the width of a 95% interval for the next period's demand.

    A period's backtest is both the forecast for the period after it and the outcome of the one before.
    """
    shares = [latest]
    for periods_ago in range(1, MOST_ERRORS + 1) if timeline.times is not None else ():
        demand = timeline.earlier_demand(whole_log(timeline.events, timeline.settings, periods_ago))
        shares.append(pd.Series(mean_shares(demand, tuple(latest.index)), latest.index, dtype=float))
    past = pd.DataFrame(shares)
    # A labeller's group that drew nothing was empty, and got no forecast.
    errors = (past.mask(past == 0) if timeline.groups.given_items is None else past).diff()
    margins = stdtrit(errors.count(), 0.975) * np.sqrt((errors**2).mean())
    return margins.fillna(1.0)
