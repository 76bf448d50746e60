"""The filters that need the whole log: repeated pairs and the k-core."""

from collections import Counter

import numpy as np
import pandas as pd


def drop_repeats(events: pd.DataFrame, dropped: Counter[str]) -> pd.DataFrame:
    """Each pair's earliest event, in an order that does not depend on the order of the rows.

    Of events at the same time, the one with the lowest rating stays.
    """
    users = pd.factorize(events["user"], sort=True)[0]
    items = pd.factorize(events["item"], sort=True)[0]
    pairs = users * (items.max() + 1) + items
    order = np.lexsort([*(events[key].to_numpy() for key in ("rating", "time") if key in events), pairs])
    first = order[np.diff(pairs[order], prepend=-1) != 0]
    if "time" in events:
        first = first[np.argsort(events["time"].to_numpy()[first], kind="stable")]
    dropped += {"repeated pair": len(events) - len(first)}
    return events.take(first).reset_index(drop=True)


def keep_core(events: pd.DataFrame, k: int | None, dropped: Counter[str]) -> pd.DataFrame:
    """The largest part of the log in which every user and item has `k` events or more."""
    if k is None or k == 1:
        return events
    users, items = pd.factorize(events["user"])[0], pd.factorize(events["item"])[0]
    rows = np.arange(len(events))
    while not (strong := (np.bincount(users)[users] >= k) & (np.bincount(items)[items] >= k)).all():
        rows, users, items = rows[strong], users[strong], items[strong]
    dropped += {f"outside the {k}-core": len(events) - len(rows)}
    return events.take(rows).reset_index(drop=True)
