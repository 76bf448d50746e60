"""Put another system's lists into the form in which a model's are judged."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.tasks.ranking.heldout import LIST_LENGTH, PADDING, UNKNOWN, Period


@dataclass(frozen=True)
class Placed:
    lists: np.ndarray
    """One row for each test user."""
    listed: np.ndarray
    """The rows of the users who have a list."""
    depth: int
    """The longest cut-off that the lists can answer."""
    seen: int
    """Entries that were skipped, because their user already had the item."""


def place(entries: pd.DataFrame, period: Period, sampled: bool = False) -> Placed:
    """An item that the user has seen is skipped, as for a model. An unknown one keeps its place."""
    training, test = period.training, period.test
    assert test is not None and test.masked is not None
    rows = pd.Index(training.user_ids[test.users]).get_indexer(entries["user"])
    tested, rows = entries[rows >= 0], rows[rows >= 0]
    items = pd.Index(training.item_ids).get_indexer(tested["item"])
    choices = training.n_items - np.diff(test.masked.indptr)
    if sampled:
        assert test.candidates is not None
        choices = (test.candidates != PADDING).sum(axis=1)
        offered = (
            np.nonzero(test.candidates != PADDING)[0] * training.n_items
            + test.candidates[test.candidates != PADDING]
        )
        if (others := (items < 0) | ~np.isin(rows * training.n_items + items, offered)).any():
            user, item = tested.loc[others, ["user", "item"]].iloc[0]
            raise InputError(
                f"The sampled lists give user {user!r} the item {item!r}, which is not in candidates.csv."
            )
    listed, depth = np.unique(rows), int(np.bincount(rows).max(initial=0))
    seen = (items >= 0) & (test.masked[rows, items.clip(0)].astype(bool) if len(rows) else False)
    rows, items = rows[~seen], np.where(items < 0, UNKNOWN, items)[~seen]
    places = pd.Series(rows).groupby(rows).cumcount().to_numpy()
    lists, kept = np.full((len(test.users), LIST_LENGTH), PADDING, dtype=np.int32), places < LIST_LENGTH
    lists[rows[kept], places[kept]] = items[kept]
    is_exhaustive = ((lists >= 0).sum(axis=1) == choices)[listed].all()
    return Placed(lists, listed, LIST_LENGTH if is_exhaustive else min(depth, LIST_LENGTH), int(seen.sum()))
