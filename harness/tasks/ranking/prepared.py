"""Turn a log into the arrays that training and evaluation share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from harness.data import groups as item_groups
from harness.data.log import Log
from harness.data.snapshots import degree_series, equal_count_windows, equal_length_windows
from harness.errors import InputError
from harness.tasks.ranking.heldout import PADDING, HeldOut, hold_out
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.split import MIN_EVENTS_TO_EVALUATE, TEST, TRAIN, VALID, seeded_keys, split_events
from harness.tasks.ranking.training_data import TrainingData

MAX_VERTEX_SNAPSHOTS = 200_000_000


@dataclass(frozen=True)
class RankingData:
    settings: RankingSettings
    fingerprint: str
    user_ids: np.ndarray
    item_ids: np.ndarray
    training: TrainingData
    valid: HeldOut
    test: HeldOut
    facts: dict[str, Any]

    @property
    def protocol(self) -> str:
        return self.settings.protocol

    @property
    def mode(self) -> str:
        """The candidates on which epochs and trials are chosen."""
        return "sampled" if self.protocol == "paper" else "full"

    @property
    def accuracy_metric(self) -> str:
        return f"{self.mode}/ndcg_20"

    @property
    def fairness_metric(self) -> str | None:
        rising = self.facts["group_sizes"].get("T2H", 0)
        return f"{self.mode}/rnd" if rising >= item_groups.MIN_GROUP_SIZE else None


def prepare(log: Log, settings: RankingSettings) -> RankingData:
    settings = settings.resolved(log)
    events = split_events(log, settings)
    is_train = events["part"] == TRAIN
    if not is_train.any():
        raise InputError(
            f"{log.name} has no training events: at least 80% of its events share the first time."
        )
    user_ids = pd.Index(events.loc[is_train, "user"].unique()).astype(str).sort_values()
    item_ids = pd.Index(events.loc[is_train, "item"].unique()).astype(str).sort_values()
    events = events.assign(
        row=user_ids.get_indexer(events["user"]), column=item_ids.get_indexer(events["item"])
    )
    training = training_data(log, settings, events[is_train], len(user_ids), item_ids)

    known = events[(events["row"] >= 0) & (events["column"] >= 0)]
    train, valid, test = (_matrix(known[known["part"] == part], training) for part in (TRAIN, VALID, TEST))
    negatives = settings.negatives if settings.protocol == "paper" else None
    valid_part = hold_out(valid, train, negatives, [settings.split_seed, 0])
    test_part = hold_out(test, train + valid, negatives, [settings.split_seed, 1])
    facts = _facts(log, settings, events, training, test_part)
    for name, part in (("test", test_part), ("validation", valid_part)):
        if not len(part.users):
            raise InputError(_empty_part_message(log, settings, name))
    return RankingData(
        settings,
        log.fingerprint,
        user_ids.to_numpy(),
        item_ids.to_numpy(),
        training,
        valid_part,
        test_part,
        facts,
    )


def training_data(
    log: Log, settings: RankingSettings, train: pd.DataFrame, n_users: int, item_ids: pd.Index
) -> TrainingData:
    """From training events in time order, with each user's `row` and each item's `column`."""
    users, items = train["row"].to_numpy(), train["column"].to_numpy()
    n_items, count = len(item_ids), settings.snapshots or 0
    tie_keys = seeded_keys(item_ids.to_series(), settings.split_seed)
    windows = groups = None
    if log.has_times:
        if (n_users + n_items) * count > MAX_VERTEX_SNAPSHOTS:
            raise InputError(
                f"{n_users + n_items:,} vertices in {count} snapshots are past the limit of "
                f"{MAX_VERTEX_SNAPSHOTS:,} in all. Use fewer snapshots, a date window or k_core."
            )
        if settings.windows == "equal-length":
            windows = equal_length_windows(train["time"].to_numpy(), count)
        else:
            windows = equal_count_windows(len(train), count)
        series = degree_series(items, windows, n_items, count)
        if settings.labeller == "slope":
            groups = item_groups.slope_groups(series, settings.head_ratio, settings.rho, tie_keys)
        else:
            groups = item_groups.threshold_groups(series, settings.theta)
    if log.groups is not None:
        groups = _given_groups(log.name, log.groups, item_ids)
    order = np.lexsort((items, users))
    return TrainingData(
        n_users=n_users,
        n_items=n_items,
        users=users[order],
        items=items[order],
        windows=None if windows is None else windows[order],
        n_snapshots=0 if windows is None else count,
        cumulative=settings.cumulative,
        groups=groups,
        head=item_groups.head_items(np.bincount(items, minlength=n_items), settings.head_ratio, tie_keys),
    )


def _given_groups(name: str, groups: dict[str, str], item_ids: pd.Index) -> np.ndarray:
    codes = pd.Index(item_groups.GROUP_NAMES).get_indexer(item_ids.map(groups))
    missing = item_ids[codes < 0]
    if len(missing):
        raise InputError(
            f"The groups file of {name} lacks {len(missing)} training items, such as {missing[0]!r}."
        )
    return codes


def _matrix(events: pd.DataFrame, training: TrainingData) -> csr_array:
    entries = (np.ones(len(events), dtype=bool), (events["row"], events["column"]))
    return csr_array(entries, shape=(training.n_users, training.n_items)).sorted_indices()


def _empty_part_message(log: Log, settings: RankingSettings, part: str) -> str:
    if "part" in log.events:
        rule = "A held-out event counts only if its user and item also have a training event."
    elif settings.protocol == "paper":
        rule = f"A user needs {MIN_EVENTS_TO_EVALUATE} events, and the held-out item a training event."
    else:
        rule = (
            "No event of that period has both a user and an item from the first 80% of the log. "
            "--protocol paper holds out each user's last item instead."
        )
    return f"The {part} set of {log.name} is empty under the {settings.protocol} protocol. {rule}"


def _facts(
    log: Log, settings: RankingSettings, events: pd.DataFrame, training: TrainingData, test: HeldOut
) -> dict[str, Any]:
    unseen = (events["row"] < 0) | (events["column"] < 0)
    all_users, tested_users = (
        log.events["user"].nunique(),
        events.loc[events["part"] == TEST, "user"].nunique(),
    )
    by_last_item = settings.protocol == "paper" and "part" not in log.events
    no_test_event = f"under {MIN_EVENTS_TO_EVALUATE} events" if by_last_item else "no test event"
    not_evaluated = {
        no_test_event: all_users - tested_users,
        "test events only with an unseen user or item": tested_users - len(test.users),
    }
    facts: dict[str, Any] = {
        "generated": log.generated,
        "published_as": log.published_as,
        "ready_made": "part" in log.events,
        "users": training.n_users,
        "items": training.n_items,
        "events": {part: int((events["part"] == part).sum()) for part in (TRAIN, VALID, TEST)},
        "left_out_unseen": {part: int((unseen & (events["part"] == part)).sum()) for part in (VALID, TEST)},
        "evaluated_users": len(test.users),
        "users_not_evaluated": {reason: int(count) for reason, count in not_evaluated.items() if count},
        "snapshot_events": [],
        "group_sizes": {} if training.groups is None else item_groups.group_sizes(training.groups),
    }
    if training.windows is not None:
        facts["snapshot_events"] = np.bincount(training.windows, minlength=training.n_snapshots).tolist()
    if test.candidates is not None:
        sampled = (test.candidates != PADDING).sum(axis=1) - np.diff(test.targets.indptr)
        facts["users_short_of_negatives"] = int((sampled < settings.negatives).sum())
        facts["fewest_negatives"] = int(sampled.min(initial=settings.negatives))
    return facts
