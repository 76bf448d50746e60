"""Tell when lists were made from the whole log, so that its last period cannot judge them."""

import numpy as np
import pandas as pd

from harness.audit.placing import place
from harness.errors import InputError
from harness.tasks.ranking.heldout import Period

ENOUGH_HITS = 20
"""Where chance alone gives so many hits, a quarter as many has a probability under 1 in 10,000."""


def refuse_hindsight(entries: pd.DataFrame, period: Period, all_items: np.ndarray) -> None:
    if sign := _hidden_choices(entries, period) or _later_items(entries, period, all_items):
        raise InputError(
            f"These lists seem to be made from the whole log: {sign}. If they are, pass --protocol none. "
            "If they were made without its last period, pass --protocol strict."
        )


def _hidden_choices(entries: pd.DataFrame, period: Period) -> str | None:
    """A system that has seen a user's choices leaves them out, so it does worse than chance."""
    assert period.test is not None
    placed = place(entries, period)
    lists, targets = placed.lists[placed.listed], period.test.targets[placed.listed]
    users, places = np.nonzero(lists >= 0)
    if not len(users):
        return None
    items = lists[users, places]
    hits = targets[users, items].sum()
    # The hits if the lists were dealt out to the users at random.
    by_chance = np.ravel(targets.sum(axis=0))[items].sum() / len(lists)
    if by_chance < ENOUGH_HITS or hits > by_chance / 4:
        return None
    return f"they hold {hits:,.0f} of their users' latest choices, where chance gives {by_chance:,.0f}"


def _later_items(entries: pd.DataFrame, period: Period, all_items: np.ndarray) -> str | None:
    later = entries["item"].isin(all_items) & ~entries["item"].isin(period.training.item_ids)
    if not later.any():
        return None
    return f"they hold items that first appear in its last period, such as {entries['item'][later].iloc[0]!r}"
