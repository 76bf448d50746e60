"""Decide which events each fit trains on, which it is judged by, and where the steps of `live` begin."""

from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pandas as pd

from harness.data.log import Log
from harness.errors import InputError
from harness.tasks.ranking.heldout import seeded_keys
from harness.tasks.ranking.settings import PERIOD_SHARE, RankingSettings
from harness.tasks.ranking.spans import nanoseconds

MIN_EVENTS_TO_EVALUATE = 3
STEPS, MAX_STEPS = 20, 100_000
"""In one period."""


@dataclass(frozen=True)
class Cut:
    """Masks over the events in time order."""

    train: np.ndarray
    valid: np.ndarray | None = None
    test: np.ndarray | None = None
    last_from: int | None = None
    """The time at which the training events' own last period begins."""
    start: int | None = None
    end: int | None = None
    """The times between which a rolling period lies. The last one has no end."""


def order_events(log: Log, settings: RankingSettings) -> np.ndarray:
    """The events' rows in time order. Without times, all are simultaneous."""
    by_rows = settings.ties == "rows"
    keys = log.source_order if by_rows else seeded_keys(log.events[["user", "item"]], settings.split_seed)
    return np.lexsort([keys, *(log.events[key] for key in ("time", "order") if key in log.events)])


def cut_events(name: str, events: pd.DataFrame, settings: RankingSettings) -> list[Cut]:
    """One cut for each fit. The first one validates."""
    if "time" not in events and (settings.folds or settings.protocol == "live"):
        raise InputError(
            f"{name} has no times, and the {settings.protocol} protocol cuts by time. Pass --protocol paper, "
            "with --columns time=rows if each user's rows are in order, or run strict on a folder with train "
            "and test files."
        )
    if settings.folds:
        cuts = _rolling_cuts(name, events["time"].to_numpy(), settings)
    else:
        cuts = _cuts_by_part(name, events, settings)
    if settings.train_share == 1:
        return cuts
    # Another seed, or the sample would follow the order of simultaneous events.
    used = seeded_keys(events[["user", "item"]], settings.split_seed + 1) / 2.0**64 < settings.train_share
    return [replace(cut, train=cut.train & used) for cut in cuts]


def whole_log(events: pd.DataFrame, settings: RankingSettings, periods_ago: int = 0) -> Cut:
    """Nothing is held out, as in production: now, or as it was so many periods ago."""
    train = np.ones(len(events), dtype=bool)
    if "time" not in events or not len(events):
        return Cut(train)
    times = events["time"].to_numpy()
    if periods_ago:
        train = times < _period_start(times, periods_ago, settings)
    return Cut(train, last_from=_period_start(times, periods_ago + 1, settings))


def step_starts(times: np.ndarray, start: int | None, step: int | str | None) -> np.ndarray:
    """For each of a period's events, how many of them come before its step."""
    first = int(times[0]) if start is None else start
    if isinstance(step, str):
        count = (int(times[-1]) - first) // nanoseconds(step) + 1
    else:
        count = -(-len(times) // step) if step else STEPS
    if count > MAX_STEPS:
        raise InputError(
            f"step={step} cuts a period into {count:,} steps, past the limit of {MAX_STEPS:,}. "
            "Take a larger step."
        )
    if isinstance(step, str):
        cuts = first + np.arange(count) * nanoseconds(step)
    else:
        cuts = times[np.arange(count) * step if step else np.arange(count) * len(times) // count]
    return np.searchsorted(times, cuts)[np.searchsorted(cuts, times, side="right") - 1]


def _rolling_cuts(name: str, times: np.ndarray, settings: RankingSettings) -> list[Cut]:
    periods = (settings.folds or 1) + 1
    before, *starts = (_period_start(times, number, settings) for number in range(periods + 1, 0, -1))
    if settings.period and starts[0] <= times[0]:
        days = (int(times[-1]) - int(times[0])) / nanoseconds("1d")
        raise InputError(
            f"{name} has {len(times):,} events in {days:,.1f} days, so {periods} periods of "
            f"period={settings.period}, one of them for validation, leave nothing to train on. Lower period "
            "or folds."
        )
    cuts: list[Cut] = []
    for last_from, (start, end) in zip([before, *starts], pairwise([*starts, None]), strict=False):
        held = (times >= start) & (times < end) if end is not None else times >= start
        valid, test = (None, held) if cuts else (held, None)
        cuts.append(Cut(times < start, valid, test, last_from, start, end))
    return cuts


def _period_start(times: np.ndarray, periods_from_end: int, settings: RankingSettings) -> int:
    if isinstance(settings.period, str):
        return max(int(times[0]), int(times[-1]) + 1 - periods_from_end * nanoseconds(settings.period))
    # In fractions, because 1 - 3 * 0.1 is below 0.7.
    size = settings.period or len(times) * Fraction(str(settings.period_share or PERIOD_SHARE))
    return int(times[max(0, int(len(times) - periods_from_end * size))])


def _cuts_by_part(name: str, events: pd.DataFrame, settings: RankingSettings) -> list[Cut]:
    parts = _ready_made_parts(events) if "part" in events else _last_item_parts(events)
    train, valid, test = (parts == part for part in ("train", "valid", "test"))
    first = Cut(train, valid, None, whole_log(events[train], settings).last_from)
    if settings.protocol == "paper":
        return [replace(first, test=test)]
    if settings.protocol == "live":
        times = [events["time"][mask] for mask in (train, valid, test)]
        if any(earlier.max() >= later.min() for earlier, later in pairwise(times)):
            raise InputError(
                f"live replays events in time order, so {name} needs train, valid and test files that follow "
                "each other in time. Pass --protocol strict, or give the log as one file."
            )
    return [first, Cut(~test, None, test, whole_log(events[~test], settings).last_from)]


def _last_item_parts(events: pd.DataFrame) -> np.ndarray:
    by_user = events.groupby("user", observed=True)["item"]
    from_end = by_user.cumcount(ascending=False)
    evaluated = by_user.transform("size") >= MIN_EVENTS_TO_EVALUATE
    return np.select([evaluated & (from_end == 0), evaluated & (from_end == 1)], ["test", "valid"], "train")


def _ready_made_parts(events: pd.DataFrame) -> np.ndarray:
    parts = events["part"].astype(str)
    if not (parts == "valid").any():
        by_user = events[parts == "train"].groupby("user", observed=True)["item"]
        held_out = (by_user.cumcount(ascending=False) == 0) & (by_user.transform("size") > 1)
        parts = parts.mask(held_out.reindex(parts.index, fill_value=False), "valid")
    return parts.to_numpy(str)
