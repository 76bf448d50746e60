"""What a ranking metric gets: one period's top lists, beside what their users went on to choose."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from harness.data.grouping import NO_GROUP, Grouping
from harness.tasks.ranking.heldout import LIST_LENGTH, PADDING, HeldOut
from harness.tasks.ranking.training_data import TrainingData

CUTOFFS = np.array([1, 5, 10, 15, 20, 40, 60, 80, 100])
"""Those that every result stores, and that rHR and rND run over."""
ROWS_PER_BLOCK = 20_000
DISCOUNT = 1 / np.log2(np.arange(2, LIST_LENGTH + 2))


class Lists:
    """One row for each list. Items count from 0, in the order of `item_ids`.

    Each evaluated user has one, and under `live` one in each step in which they have a target.
    """

    def __init__(self, items: np.ndarray, training: TrainingData, part: HeldOut) -> None:
        missing = LIST_LENGTH - items.shape[1]
        self.items = np.pad(items, ((0, 0), (0, missing)), constant_values=PADDING) if missing else items[:]
        """100 places, best first. A negative entry is an empty place, or an item outside the catalogue."""
        self.items.flags.writeable = False
        self.targets = part.targets
        """Lists by items: the held-out events."""
        self.item_ids = (part.stream or training).item_ids
        self.n_items = len(self.item_ids)
        self._training, self._part = training, part
        self._kept: dict[object, Any] = {}

    @cached_property
    def user_ids(self) -> np.ndarray:
        return self._part.user_ids(self._training)

    @cached_property
    def user_groups(self) -> Grouping | None:
        groups = (self._part.stream or self._training).user_groups
        return groups and replace(groups, codes=groups.codes[self._part.users])

    @cached_property
    def item_groups(self) -> Grouping | None:
        """Under `live`, as they were last labelled."""
        return self._groupings[-1].with_members(self._codes[-1]) if self._groupings else None

    @cached_property
    def measured_groups(self) -> list[str]:
        """Those that are large enough at some time in the period."""
        usable = {name for groups in self._groupings for name in groups.usable}
        return [name for name in self._groupings[-1].names if name in usable] if usable else []

    def with_targets(self, first_time: bool) -> "Lists":
        """The same lists, judged by the first-time targets alone or by the repeated ones."""
        if ("targets", first_time) not in self._kept:
            first = self.targets if self._part.first_time is None else self._part.first_time
            part = replace(self._part, targets=first if first_time else self.targets > first)
            self._kept["targets", first_time] = Lists(self.items, self._training, part)
        return self._kept["targets", first_time]

    @property
    def event_counts(self) -> tuple[csr_array, int] | None:
        """The events behind each target, and how many others could not be ranked. Format 3 has them."""
        events, unscored = self._part.events, self._part.unscored
        return None if events is None or unscored is None else (events, sum(unscored))

    @cached_property
    def ranks(self) -> np.ndarray:
        """For each stored entry of `targets`, its place in its list from 1, or 0 if it has none."""
        rows, items = _rows_of(self.targets), self.targets.indices
        ranks = np.zeros(len(rows), dtype=np.int64)
        for block in _blocks(len(rows)):
            found, places = np.nonzero(self.items[rows[block]] == items[block, None])
            ranks[block][found] = places + 1
        return ranks

    @cached_property
    def hits(self) -> np.ndarray:
        """Whether each place holds a held-out item of its user."""
        hits, is_hit = np.zeros(self.items.shape, dtype=bool), self.ranks > 0
        hits[_rows_of(self.targets)[is_hit], self.ranks[is_hit] - 1] = True
        return hits

    @cached_property
    def held(self) -> np.ndarray:
        """How many targets each list has."""
        return np.diff(self.targets.indptr)

    @cached_property
    def lengths(self) -> np.ndarray:
        return (self.items != PADDING).sum(axis=1)

    @cached_property
    def popularity(self) -> np.ndarray:
        """The share of the training users who have each item."""
        training = self._training
        return np.bincount(training.items[training.edges], minlength=self.n_items) / training.n_users

    @property
    def history(self) -> csr_array:
        """Lists by items: the training events of their users."""
        matrix = self.training_matrix.copy()
        matrix.resize(len((self._part.stream or self._training).user_ids), self.n_items)
        return matrix[self._part.users]

    @cached_property
    def training_matrix(self) -> csr_array:
        """The same for all the training users."""
        matrix = self._training.matrix
        return csr_array((matrix.data, matrix.indices, matrix.indptr), shape=(matrix.shape[0], self.n_items))

    def look_up(self, values: np.ndarray, k: int = LIST_LENGTH) -> np.ndarray:
        """A number for each item as a number for each of the first k places; NaN where there is no item."""
        return np.append(np.asarray(values, dtype=float), [np.nan, np.nan])[self.items[:, :k]]

    def shown(self, k: int) -> csr_array:
        """Lists by items: the first k places."""
        if ("shown", k) not in self._kept:
            rows, places = np.nonzero(self.items[:, :k] >= 0)
            entries = (np.ones(len(rows)), (rows, self.items[rows, places]))
            self._kept["shown", k] = csr_array(entries, shape=(len(self.items), self.n_items))
        return self._kept["shown", k]

    def found(self, k: int) -> np.ndarray:
        """Each list's hits in the first k places."""
        return self._by_list(self._is_within(k))

    def gain(self, k: int) -> np.ndarray:
        """The same with each hit discounted by its place."""
        return self._by_list(self._is_within(k) * DISCOUNT[self.ranks - 1])

    def group_places(self, name: str | None) -> np.ndarray | None:
        """Whether each place holds an item of the group; None if the group is too small to measure."""
        return self._place_groups == self._number(name) if name in self.measured_groups else None

    def group_held(self, name: str) -> np.ndarray | None:
        return (
            self._by_list(self._target_groups == self._number(name)) if name in self.measured_groups else None
        )

    def group_hits(self, name: str, k: int) -> np.ndarray | None:
        if name not in self.measured_groups:
            return None
        return self._by_list((self._target_groups == self._number(name)) & self._is_within(k))

    def catalogue_share(self, name: str) -> np.ndarray:
        """The group's, when each list was made."""
        return np.array([each.sizes[name] / len(each.codes) for each in self._groupings])[self._labelling]

    def exposure(self, k: int, weighted: bool) -> csr_array:
        """Lists by items. Each list shares one unit among its first k places, alike or by NDCG's discount."""
        weights = DISCOUNT[:k] if weighted else np.ones(k)
        rows, places = np.nonzero(is_shown := self.items[:, :k] >= 0)
        shares = weights[places] / weights.cumsum()[self.lengths.clip(1, k) - 1][rows]
        starts = np.append(0, is_shown.sum(axis=1).cumsum())
        return csr_array((shares, self.items[rows, places], starts), shape=self.targets.shape)

    @property
    def demand(self) -> csr_array:
        """Lists by items. Each list's targets share one unit."""
        targets = self.targets
        return csr_array((1 / self.held[_rows_of(targets)], targets.indices, targets.indptr), targets.shape)

    def group_exposure(self, k: int, weighted: bool) -> csr_array:
        """Lists by `measured_groups`."""
        if ("exposure", k, weighted) not in self._kept:
            self._kept["exposure", k, weighted] = self._by_group(self.exposure(k, weighted))
        return self._kept["exposure", k, weighted]

    @cached_property
    def group_demand(self) -> csr_array:
        return self._by_group(self.demand)

    def of_group(self, shares: csr_array, name: str) -> csr_array:
        """The entries of a lists-by-items matrix whose item was in the group when its list was made."""
        is_member = self._groups_of(shares) == self._number(name)
        return csr_array((shares.data * is_member, shares.indices, shares.indptr), shares.shape)

    def _by_group(self, shares: csr_array) -> csr_array:
        shape = (shares.shape[0], len(self._groupings[-1].names))
        summed = csr_array((shares.data, (_rows_of(shares), self._groups_of(shares))), shape)
        return summed[:, [self._number(name) for name in self.measured_groups]]

    def _groups_of(self, matrix: csr_array) -> np.ndarray:
        return self._codes[self._labelling[_rows_of(matrix)], matrix.indices]

    def _number(self, name: str | None) -> int:
        return self._groupings[-1].names.index(name)

    def _is_within(self, k: int) -> np.ndarray:
        return (self.ranks > 0) & (self.ranks <= k)

    def _by_list(self, values: np.ndarray) -> np.ndarray:
        """The sums of a value for each target."""
        return np.bincount(_rows_of(self.targets), values, len(self.items))

    @cached_property
    def _groupings(self) -> list[Grouping]:
        return self._part.groupings(self._training)

    @cached_property
    def _codes(self) -> np.ndarray:
        """Labellings by items."""
        stream = self._part.stream
        return (
            self._groupings[0].codes[None]
            if stream is None or stream.labellings is None
            else stream.labellings
        )

    @cached_property
    def _labelling(self) -> np.ndarray:
        """The one that held when each list was made."""
        stream, observed = self._part.stream, self._part.observed
        return (
            np.zeros(len(self.items), int)
            if stream is None or observed is None
            else stream.labelling_at(observed)
        )

    @cached_property
    def _target_groups(self) -> np.ndarray:
        return self._groups_of(self.targets)

    @cached_property
    def _place_groups(self) -> np.ndarray:
        kind = np.min_scalar_type(-len(self._groupings[-1].names))
        codes = np.pad(self._codes, ((0, 0), (0, 2)), constant_values=NO_GROUP).astype(kind)
        return codes[self._labelling[:, None], self.items]


def totals_at_cutoffs(marks: np.ndarray) -> np.ndarray:
    return np.add.reduceat(marks, np.append(0, CUTOFFS[:-1]), axis=1, dtype=np.int8).cumsum(axis=1)


def _rows_of(matrix: csr_array) -> np.ndarray:
    """Of each stored entry."""
    return np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + ROWS_PER_BLOCK) for start in range(0, count, ROWS_PER_BLOCK))
