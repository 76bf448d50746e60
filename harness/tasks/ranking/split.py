"""Assign every event to training, validation or test."""

import numpy as np
import pandas as pd

from harness.data.log import Log
from harness.errors import InputError
from harness.tasks.ranking.settings import RankingSettings

TRAIN, VALID, TEST = "train", "valid", "test"
MIN_EVENTS_TO_EVALUATE = 3


def seeded_keys(ids: pd.Series | pd.DataFrame, seed: int) -> np.ndarray:
    """A random uint64 for each row that depends on its text and the seed alone."""
    return pd.util.hash_pandas_object(ids, index=False, hash_key=f"{seed:016d}").to_numpy()


def order_events(log: Log, seed: int) -> pd.DataFrame:
    """The events in time order, simultaneous ones by their seeded keys."""
    keys = seeded_keys(log.events[["user", "item"]], seed)
    order = np.lexsort((keys, log.events["time"])) if log.has_times else np.argsort(keys)
    return log.events.iloc[order].reset_index(drop=True)


def split_events(log: Log, settings: RankingSettings) -> pd.DataFrame:
    """The events in time order, each with its `part`."""
    if not log.has_times and "part" not in log.events:
        raise InputError(
            f"{log.name} has no times to split by. Add them, or pass a folder with train and test files."
        )
    events = order_events(log, settings.split_seed)
    if "part" in events:
        events["part"] = _ready_made_parts(events)
    elif settings.protocol == "paper":
        events["part"] = _last_item_parts(events)
    else:
        events["part"] = _global_time_parts(events["time"].to_numpy())
    if settings.train_share < 1:
        # Another seed, or the sample would follow the order of simultaneous events.
        draw = seeded_keys(events[["user", "item"]], settings.split_seed + 1) / 2.0**64
        events = events[(events["part"] != TRAIN) | (draw < settings.train_share)]
    return events


def _last_item_parts(events: pd.DataFrame) -> np.ndarray:
    by_user = events.groupby("user", observed=True)["item"]
    from_end = by_user.cumcount(ascending=False)
    evaluated = by_user.transform("size") >= MIN_EVENTS_TO_EVALUATE
    return np.select([evaluated & (from_end == 0), evaluated & (from_end == 1)], [TEST, VALID], TRAIN)


def _global_time_parts(times: np.ndarray) -> np.ndarray:
    valid_from, test_from = times[len(times) * 8 // 10], times[len(times) * 9 // 10]
    return np.select([times >= test_from, times >= valid_from], [TEST, VALID], TRAIN)


def _ready_made_parts(events: pd.DataFrame) -> pd.Series:
    parts = events["part"].astype(str)
    if (parts == VALID).any():
        return parts
    by_user = events[parts == TRAIN].groupby("user", observed=True)["item"]
    held_out = (by_user.cumcount(ascending=False) == 0) & (by_user.transform("size") > 1)
    return parts.mask(held_out.reindex(parts.index, fill_value=False), VALID)
