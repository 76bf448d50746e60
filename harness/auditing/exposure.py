"""Who gets the places in the lists, against who is in the catalogue and who is in demand."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from harness.data.groups import GROUP_NAMES, MIN_GROUP_SIZE


def group_exposure(shown: pd.DataFrame, demand: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """One line a group. `shown` and `demand` have `user` and `item`; `groups` maps items to names.

    Shares are among the catalogue's items. Intervals treat users, not entries, as the independent draws.
    """
    users = pd.Index(pd.concat([shown["user"], demand["user"]]).unique())
    shown_counts, demand_counts = (_counts(table, groups, users) for table in (shown, demand))
    lines = []
    for name in GROUP_NAMES:
        size = int((groups == name).sum())
        if size < MIN_GROUP_SIZE:
            continue
        exposure, exposure_errors = _share(shown_counts, name)
        wanted, demand_errors = _share(demand_counts, name)
        line: dict[str, Any] = {
            "group": name,
            "items": size,
            "catalogue": size / len(groups),
            "demand": wanted,
            "exposure": exposure,
        }
        for reference, errors, draws in (
            ("catalogue", exposure_errors, shown_counts),
            ("demand", exposure_errors - demand_errors, shown_counts + demand_counts),
        ):
            gap = exposure - line[reference]
            margin = _margin(errors, int(draws.any(axis=1).sum()))
            line |= {
                f"{reference}_gap": gap,
                f"{reference}_gap_low": gap - margin,
                f"{reference}_gap_high": gap + margin,
            }
        lines.append(line)
    return pd.DataFrame(lines)


def worst_served(shown: pd.DataFrame, demand: pd.DataFrame, groups: pd.Series, count: int) -> pd.DataFrame:
    """The rising items that are furthest below the places that their share of demand would give them."""
    places, events = (
        table["item"].value_counts().reindex(groups.index, fill_value=0) for table in (shown, demand)
    )
    items = pd.DataFrame(
        {"recent_events": events, "places": places, "places_by_demand": events / events.sum() * places.sum()}
    )
    items["shortfall"] = items["places_by_demand"] - items["places"]
    short = items[(groups == "T2H") & (items["shortfall"] > 0)]
    return short.nlargest(count, "shortfall").rename_axis("item").reset_index()


def _counts(table: pd.DataFrame, groups: pd.Series, users: pd.Index) -> pd.DataFrame:
    counts = table.groupby(["user", table["item"].map(groups)]).size().unstack(fill_value=0)
    return counts.reindex(index=users, columns=list(GROUP_NAMES), fill_value=0)


def _share(counts: pd.DataFrame, name: str) -> tuple[float, np.ndarray]:
    """A ratio of sums, and each user's part in its error (the delta method)."""
    totals = counts.sum(axis=1)
    share = counts[name].sum() / totals.sum()
    return float(share), ((counts[name] - share * totals) / totals.sum()).to_numpy()


def _margin(errors: np.ndarray, users: int) -> float:
    if users < 2:
        return 1.0
    return float(stats.t.ppf(0.975, users - 1) * np.sqrt((errors**2).sum() * users / (users - 1)))
