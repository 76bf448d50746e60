"""Signs that lists were made with knowledge of the events by which they are judged."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.audit.placing import place
from harness.errors import InputError
from harness.tasks.ranking.heldout import Period
from harness.tasks.ranking.histories import earlier_in_row

ENOUGH_HITS = 20
"""Where chance alone gives so many hits, a quarter as many has a probability under 1 in 10,000."""
BEYOND_BELIEF = 0.7
"""The share of a user's first-time choices among as many top places."""
MOST_DECLINE = 2
"""How many times further above chance an earlier period's lists may be than the last one's."""


class Hits(NamedTuple):
    places: int
    found: int
    by_chance: float
    """If the lists were dealt out to the users at random."""


def leak_sign(entries: pd.DataFrame, period: Period) -> str | None:
    return _sign(*_hits(entries, period))


def _sign(anywhere: Hits, at_top: Hits) -> str | None:
    """A system that has seen a user's choices either leaves them out, or puts them first."""
    if anywhere.by_chance >= ENOUGH_HITS and anywhere.found <= anywhere.by_chance / 4:
        return (
            f"they hold {anywhere.found:,} of their users' next choices, where chance gives "
            f"{anywhere.by_chance:,.0f}, as if those were known and left out"
        )
    if at_top.found >= max(ENOUGH_HITS, BEYOND_BELIEF * at_top.places, 2 * at_top.by_chance):
        return (
            f"{at_top.found / at_top.places:.0%} of their top places hold exactly what their user went on to "
            f"choose for the first time, where chance gives {at_top.by_chance / at_top.places:.0%}"
        )
    return None


def refuse_leaks(by_period: dict[int, tuple[pd.DataFrame, Period]], later_items: np.ndarray) -> None:
    """For a leaderboard row. An item of `later_items` must not be listed before it has a training event."""
    hits_by_period = {number: _hits(*each) for number, each in by_period.items()}
    *_, (_, last) = hits_by_period.values()
    # Generous to the last period, whose few hits may be bad luck.
    usual_lift = max(1.0, (last.found + 2 * last.found**0.5 + 3) / max(last.by_chance, 1e-9))
    for number, (entries, period) in by_period.items():
        anywhere, hits = hits_by_period[number]
        sign, items = _sign(anywhere, hits), pd.Index(entries["item"].unique().astype(str))
        if len(later := items.intersection(later_items).difference(period.training.item_ids)):
            sign = sign or f"they hold items that first appear after its training, such as {later[0]!r}"
        if hits.found >= max(ENOUGH_HITS, MOST_DECLINE * usual_lift * hits.by_chance):
            sign = sign or (
                f"their top places have {hits.found:,} hits where chance gives {hits.by_chance:,.0f}, and "
                f"the last period's have {last.found:,} for {last.by_chance:,.0f}"
            )
        if sign:
            which = f" of period {number}" if len(by_period) > 1 else ""
            raise InputError(
                f"The lists{which} seem to leak the events by which they are judged: {sign}. Fit the model "
                "on each period's train.csv alone, and rank only that file's items. A model that harness "
                "runs itself, as --model FILE.py:Class, needs no such check."
            )


def _hits(entries: pd.DataFrame, period: Period) -> tuple[Hits, Hits]:
    """In the whole lists, and in as many top places as each user has choices. Repeats do not count."""
    test, placed = period.test, place(entries, period)
    assert test is not None
    lists, history = placed.lists[placed.listed], period.training.matrix[test.users[placed.listed]]
    targets = (test.targets if test.first_time is None else test.first_time)[placed.listed]
    users, places = np.nonzero(lists >= 0)
    items = lists[users, places]
    if not len(users) or (is_had := history[users, items]).all():
        return Hits(0, 0, 0), Hits(0, 0, 0)
    users, items = users[~is_had], items[~is_had]
    chances = (targets.sum(axis=0) / (len(lists) - history.sum(axis=0)).clip(min=1))[items]
    is_hit = targets[users, items]
    is_top = earlier_in_row(users) < np.diff(targets.indptr)[users]
    return (
        Hits(len(users), int(is_hit.sum()), float(chances.sum())),
        Hits(int(is_top.sum()), int(is_hit[is_top].sum()), float(chances[is_top].sum())),
    )
