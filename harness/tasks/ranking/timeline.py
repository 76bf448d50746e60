"""A log in time order, from which each fit's training data is taken."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from harness.data.grouping import GroupNames
from harness.data.labellers import History, head_items
from harness.data.log import Log
from harness.data.snapshots import cut_windows
from harness.errors import InputError
from harness.plugins.hashing import digest
from harness.tasks.flat import array_hash
from harness.tasks.ranking.group_sources import GroupSources
from harness.tasks.ranking.heldout import seeded_keys
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.spans import nanoseconds
from harness.tasks.ranking.split import STEPS, Cut, order_events
from harness.tasks.ranking.training_data import TrainingData

MAX_VERTEX_SNAPSHOTS = 200_000_000


class Timeline:
    def __init__(self, log: Log, settings: RankingSettings) -> None:
        """`settings` are resolved."""
        first_time_events, self.settings = len(log.events), settings
        self.log = log = log.with_repeats() if settings.repeats == "keep" else log
        self.groups = GroupSources(log, settings)
        order = order_events(log, settings)
        self.events = log.events.iloc[order].reset_index(drop=True)
        self.is_first_time = order < first_time_events
        if log.shared_vertices:
            codes, ids = _numbered(pd.concat([self.events["user"], self.events["item"]]))
            (self.users, self.items), self.user_ids, self.item_ids = np.split(codes, 2), ids, ids
        else:
            self.users, self.user_ids = _numbered(self.events["user"])
            self.items, self.item_ids = _numbered(self.events["item"])
        self.times = self.events["time"].to_numpy() if log.has_times else None
        self.ratings = self.events["rating"].to_numpy(np.float32) if "rating" in self.events else None

    @property
    def fingerprint(self) -> str:
        """Of the events and their groups, and of the rows' order where that counts."""
        if self.settings.ties == "hash":
            return self.groups.fingerprint
        return digest([self.groups.fingerprint, array_hash({"users": self.users, "items": self.items})])

    def training(self, cut: Cut) -> TrainingData:
        known, settings = Vocabulary(self, cut.train), self.settings
        items, history = known.columns[cut.train], known.history
        groups = self.groups.of_items(known.item_ids, history)
        last_period = history.times[history.times >= cut.last_from] if history else items[:0]
        by_event = {
            "times": history.times if history else None,
            "windows": history.windows.astype(np.int16) if history else None,
            "ratings": None if self.ratings is None else self.ratings[cut.train],
        }
        return TrainingData.in_order(
            known.rows[cut.train],
            items,
            by_event,
            user_ids=known.user_ids,
            item_ids=known.item_ids,
            head=head_items(
                np.bincount(items, minlength=len(known.item_ids)), settings.head_ratio, known.tie_keys
            ),
            rows_in_order="order" in self.events,
            n_snapshots=history.n_windows if history else 0,
            shared_vertices=self.log.shared_vertices,
            cumulative=settings.cumulative,
            item_groups=groups,
            user_groups=self.groups.of_users(known.user_ids),
            expected_demand=self.expected_demand(cut, groups),
            keeps_repeats=settings.repeats == "keep",
            k=settings.k,
            is_live=settings.protocol == "live",
            step_events=self._step_events(last_period),
            period_events=max(1, len(last_period)),
        )

    def _step_events(self, times: np.ndarray) -> int:
        step = self.settings.step
        if isinstance(step, str) and len(times):
            return len(times) // len(np.unique((times - times[0]) // nanoseconds(step)))
        if isinstance(step, int):
            return step
        return max(1, len(times) // STEPS if self.settings.protocol == "live" else len(times))

    def active_users(self, cut: Cut) -> np.ndarray:
        """Those with an event in the last training period, who stand for the users to come."""
        return np.unique(self.users[cut.train & (self.times is None or self.times >= cut.last_from)])

    def expected_demand(self, cut: Cut, groups: GroupNames | None) -> np.ndarray | None:
        return mean_shares(self.earlier_demand(cut), groups.names) if groups else None

    def history(self, item_ids: np.ndarray, items: np.ndarray, times: np.ndarray) -> History:
        count, keys = self.settings.snapshots or 1, self.tie_keys(item_ids)
        return History(item_ids, items, times, cut_windows(times, count, self.settings.windows), count, keys)

    def tie_keys(self, item_ids: np.ndarray) -> np.ndarray:
        return seeded_keys(pd.Series(item_ids), self.settings.split_seed)

    def earlier_demand(self, cut: Cut) -> pd.DataFrame:
        """The `user` and `group` of each pair of the last training period, by the groups from before it.

        This is the backtest. The events that chose today's groups would overstate the demand for them.
        """
        earlier = later = cut.train
        if self.times is not None:
            earlier = cut.train & (self.times < cut.last_from)
            later = cut.train & ~earlier
        known = Vocabulary(self, earlier)
        groups = self.groups.of_items(known.item_ids, known.history) if earlier.any() else None
        chosen = later & known.is_seen & (groups is not None)
        if self.settings.repeats == "keep":
            pairs = np.where(chosen, self.users * len(self.item_ids) + self.items, -1)
            chosen &= ~pd.Index(pairs).duplicated()
        codes = groups.codes[known.columns[chosen]] if groups else []
        users = pd.Categorical.from_codes(self.users[chosen], self.user_ids)
        return pd.DataFrame(
            {"user": users, "group": pd.Categorical.from_codes(codes, groups.names if groups else [])}
        )


@dataclass
class Vocabulary:
    """The users and items that have a training event, numbered in the order of their ids."""

    timeline: Timeline
    train: np.ndarray

    def __post_init__(self) -> None:
        timeline = self.timeline
        users, items = timeline.users[self.train], timeline.items[self.train]
        if timeline.log.shared_vertices:  # A vertex is known by an edge in either direction.
            users = items = np.concatenate([users, items])
        self.rows, self.user_ids = _renumbered(timeline.users, timeline.user_ids, users)
        self.columns, self.item_ids = _renumbered(timeline.items, timeline.item_ids, items)

    @property
    def is_seen(self) -> np.ndarray:
        return (self.rows >= 0) & (self.columns >= 0)

    @cached_property
    def tie_keys(self) -> np.ndarray:
        return self.timeline.tie_keys(self.item_ids)

    @cached_property
    def history(self) -> History | None:
        if (times := self.timeline.times) is None:
            return None
        count, vertices = self.timeline.settings.snapshots or 1, len(self.user_ids) + len(self.item_ids)
        if vertices * count > MAX_VERTEX_SNAPSHOTS:
            raise InputError(
                f"{vertices:,} vertices in {count} snapshots are past the limit of "
                f"{MAX_VERTEX_SNAPSHOTS:,} in all. Use fewer snapshots, a date window or k_core."
            )
        return self.timeline.history(self.item_ids, self.columns[self.train], times[self.train])


def mean_shares(demand: pd.DataFrame, names: tuple[str, ...]) -> np.ndarray | None:
    """Each group's share of a user's events, as a mean over users."""
    if demand.empty:
        return None
    users, groups = demand["user"].cat.codes.to_numpy(), demand["group"].cat
    weights = 1 / np.bincount(users)[users]
    shares = np.bincount(groups.codes, weights, len(groups.categories)) / weights.sum()
    return pd.Series(shares, groups.categories).reindex(names, fill_value=0.0).to_numpy()


def _numbered(ids: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    codes, names = pd.factorize(ids.astype(str), sort=True)
    return codes, names.to_numpy()


def _renumbered(codes: np.ndarray, ids: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each event's new number, or -1, and the ids that have one."""
    is_known = np.bincount(known, minlength=len(ids)) > 0
    return np.where(is_known, is_known.cumsum() - 1, -1)[codes], ids[is_known]
