"""A log in time order, from which each fit's arrays are taken."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from harness.data.labellers import History, head_items
from harness.data.log import Log
from harness.data.snapshots import equal_count_windows, equal_length_windows
from harness.errors import InputError
from harness.tasks.ranking.group_sources import GroupSources
from harness.tasks.ranking.heldout import HeldOut, Period, seeded_keys
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.split import Cut, hold_out, order_events
from harness.tasks.ranking.training_data import TrainingData

MAX_VERTEX_SNAPSHOTS = 200_000_000


class Timeline:
    def __init__(self, log: Log, settings: RankingSettings) -> None:
        """`settings` are resolved."""
        self.log, self.settings = log, settings
        self.groups = GroupSources(log, settings)
        self.events = order_events(log, settings.split_seed)
        if log.shared_vertices:
            codes, ids = _numbered(pd.concat([self.events["user"], self.events["item"]]))
            (self.users, self.items), self.user_ids, self.item_ids = np.split(codes, 2), ids, ids
        else:
            self.users, self.user_ids = _numbered(self.events["user"])
            self.items, self.item_ids = _numbered(self.events["item"])
        self.times = self.events["time"].to_numpy() if log.has_times else None

    def period(self, cut: Cut) -> Period:
        known, settings = Vocabulary(self, cut.train), self.settings
        negatives = settings.negatives if settings.protocol == "paper" else None
        training = self._training(known, cut)
        seen, parts = training.off_limits, list[HeldOut | None]()
        for number, mask in enumerate((cut.valid, cut.test)):
            if mask is None:
                parts.append(None)
                continue
            targets = known.matrix(mask)
            parts.append(hold_out(targets, seen, negatives, [settings.split_seed, number]))
            seen = seen + targets
        return Period(training, parts[0], parts[1], settings.split_seed)

    def _training(self, known: "Vocabulary", cut: Cut) -> TrainingData:
        users, items = known.rows[cut.train], known.columns[cut.train]
        order, history = np.lexsort((items, users)), known.history
        groups = self.groups.of_items(known.item_ids, history)
        ratings = self.events["rating"].to_numpy(np.float32)[cut.train] if "rating" in self.events else None
        return TrainingData(
            user_ids=known.user_ids,
            item_ids=known.item_ids,
            users=users[order],
            items=items[order],
            in_time_order=order.argsort(),
            head=head_items(
                np.bincount(items, minlength=len(known.item_ids)), self.settings.head_ratio, known.tie_keys
            ),
            times=history.times[order] if history else None,
            rows_in_order="order" in self.events,
            ratings=None if ratings is None else ratings[order],
            windows=history.windows[order] if history else None,
            n_snapshots=history.n_windows if history else 0,
            shared_vertices=self.log.shared_vertices,
            cumulative=self.settings.cumulative,
            item_groups=groups,
            user_groups=self.groups.of_users(known.user_ids),
            expected_demand=_mean_shares(self.earlier_demand(cut), groups.names) if groups else None,
        )

    def earlier_demand(self, cut: Cut) -> pd.DataFrame:
        """The `user` and `group` of each event of the last training period, by the groups from before it.

        This is the backtest. The events that chose today's groups would overstate the demand for them.
        """
        earlier = later = cut.train
        if self.times is not None:
            earlier = cut.train & (self.times < cut.last_from)
            later = cut.train & ~earlier
        known = Vocabulary(self, earlier)
        groups = self.groups.of_items(known.item_ids, known.history) if earlier.any() else None
        chosen = later & known.is_seen & (groups is not None)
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

    def matrix(self, mask: np.ndarray) -> csr_array:
        chosen = mask & self.is_seen
        entries = (np.ones(chosen.sum(), dtype=bool), (self.rows[chosen], self.columns[chosen]))
        return csr_array(entries, shape=(len(self.user_ids), len(self.item_ids))).sorted_indices()

    @cached_property
    def tie_keys(self) -> np.ndarray:
        return seeded_keys(pd.Series(self.item_ids), self.timeline.settings.split_seed)

    @cached_property
    def history(self) -> History | None:
        if self.timeline.times is None:
            return None
        settings, times = self.timeline.settings, self.timeline.times[self.train]
        count, vertices = settings.snapshots or 1, len(self.user_ids) + len(self.item_ids)
        if vertices * count > MAX_VERTEX_SNAPSHOTS:
            raise InputError(
                f"{vertices:,} vertices in {count} snapshots are past the limit of "
                f"{MAX_VERTEX_SNAPSHOTS:,} in all. Use fewer snapshots, a date window or k_core."
            )
        by_length = settings.windows == "equal-length"
        windows = equal_length_windows(times, count) if by_length else equal_count_windows(len(times), count)
        return History(self.item_ids, self.columns[self.train], times, windows, count, self.tie_keys)


def _mean_shares(demand: pd.DataFrame, names: tuple[str, ...]) -> np.ndarray | None:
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
