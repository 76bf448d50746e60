"""One fit's data: what it trains on, and the held-out events that it is judged by."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from harness.data.grouping import Grouping, GroupNames
from harness.tasks.ranking.training_data import TrainingData

PADDING = -1
"""An empty place in a list."""
UNKNOWN = -2
"""A place that another system gave to an item outside the catalogue."""
LIST_LENGTH = 100
MOST_KEPT_CANDIDATES = 2**24
SAMPLED, FULL = "sampled/", "full/"
"""The scopes of a list: among sampled candidates, or over the whole catalogue."""
UNSCORED = ("repeats", "new items", "new users")


@dataclass(frozen=True, kw_only=True)
class Stream:
    """The events that a model observes after its training. New users and items are numbered as they come."""

    user_ids: np.ndarray
    item_ids: np.ndarray
    """The training ones, and then the new ones."""
    users: np.ndarray
    items: np.ndarray
    times: np.ndarray | None
    ratings: np.ndarray | None
    windows: str
    """The rule that cuts snapshots."""
    user_groups: Grouping | None
    item_groups: GroupNames | None
    labellings: np.ndarray | None
    """Each time that the items are labelled, every item's index in `item_groups.names`."""
    labelled_after: np.ndarray
    """How many of these events come before each labelling."""
    expected_demand: np.ndarray | None

    def vertex_counts(self, training: TrainingData) -> tuple[np.ndarray, np.ndarray]:
        """The users and the items that are known after each number of these events, from 0 on."""
        users = np.maximum.accumulate(np.append(training.n_users, self.users + 1))
        items = np.maximum.accumulate(np.append(training.n_items, self.items + 1))
        if training.shared_vertices:
            users = items = np.maximum(users, items)
        return users, items

    def labelling_at(self, observed: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(self.labelled_after, observed, side="right") - 1


@dataclass(frozen=True)
class HeldOut:
    """One row for each list: for each evaluated user, and under `live` in each of their steps."""

    users: np.ndarray
    targets: csr_array
    masked: csr_array | None
    """What each list must not hold. None leaves that to the events that have been observed."""
    negatives: int | None = None
    """How many candidates are sampled beside a user's targets. None under full ranking."""
    seed: tuple[int, ...] = ()
    events: csr_array | None = None
    """How many events each target stands for."""
    first_time: csr_array | None = None
    """The targets that are new to their user, where repeats are kept."""
    unscored: tuple[int, ...] | None = None
    """The events that are no target, for each reason in `UNSCORED`."""
    stream: Stream | None = None
    observed: np.ndarray | None = None
    """How many of the stream's events come before each list. It never falls."""

    @property
    def negative_counts(self) -> np.ndarray:
        """Fewer for a user who has nearly every item."""
        return (self.targets.shape[1] - np.diff(self._touched().indptr)).clip(max=self.negatives)

    @cached_property
    def candidates(self) -> np.ndarray | None:
        """The targets and the sampled negatives in the catalogue's order, padded."""
        return None if self.negatives is None else next(self._drawn(len(self.users)))

    def candidate_blocks(self, size: int) -> Iterator[np.ndarray]:
        """The same for so many users at a time. For very many users they are drawn again, and not kept."""
        assert self.negatives is not None
        if len(self.users) * self.negatives > MOST_KEPT_CANDIDATES:
            return self._drawn(size)
        return iter(np.split(np.asarray(self.candidates), range(size, len(self.users), size)))

    def sample(self, most: int) -> "HeldOut":
        """A seeded choice of the lists, if there are more."""
        if len(self.users) <= most:
            return self
        rows = np.sort(np.random.default_rng(self.seed).choice(len(self.users), most, replace=False))
        unscored = self.unscored and tuple(count * most // len(self.users) for count in self.unscored)
        return replace(self.taking(rows), unscored=unscored)

    def groupings(self, training: TrainingData) -> list[Grouping]:
        """Of the items that are known at each labelling."""
        if (stream := self.stream) is None or stream.item_groups is None or stream.labellings is None:
            return [training.item_groups] if training.item_groups else []
        assert self.observed is not None
        n_items = stream.vertex_counts(training)[1][stream.labelled_after.clip(min=self.observed[0])]
        names = stream.item_groups
        return [names.with_members(codes[:n]) for codes, n in zip(stream.labellings, n_items, strict=True)]

    def user_ids(self, training: TrainingData) -> np.ndarray:
        """Of each list."""
        return (self.stream or training).user_ids[self.users]

    def taking(self, rows: np.ndarray) -> "HeldOut":
        by_row = ("users", "targets", "masked", "events", "first_time", "observed")
        return replace(
            self, **{key: each[rows] for key in by_row if (each := getattr(self, key)) is not None}
        )

    def _touched(self) -> csr_array:
        assert self.masked is not None
        return (self.targets + self.masked).sorted_indices()

    def _drawn(self, size: int) -> Iterator[np.ndarray]:
        random, touched, targets = np.random.default_rng(self.seed), self._touched(), self.targets
        (n_users, n_items), negatives = targets.shape, self.negatives or 0
        width = min(n_items, negatives + np.diff(targets.indptr).max(initial=0))
        for start in range(0, max(n_users, 1), max(size, 1)):
            block = np.full((min(size, n_users - start), width), PADDING, dtype=np.int32)
            for row, line in enumerate(block, start):
                known = touched.indices[touched.indptr[row] : touched.indptr[row + 1]]
                free = n_items - len(known)
                ranks = random.choice(free, min(negatives, free), replace=False)
                # The r-th untouched item is r plus the number of touched items that come before it.
                sampled = ranks + np.searchsorted(known - np.arange(len(known)), ranks, side="right")
                chosen = np.concatenate(
                    [targets.indices[targets.indptr[row] : targets.indptr[row + 1]], sampled]
                )
                # Sorted, or a re-ranker could tell the targets by their places.
                line[: len(chosen)] = np.sort(chosen)
            yield block


@dataclass(frozen=True)
class Period:
    training: TrainingData
    valid: HeldOut | None
    test: HeldOut | None
    split_seed: int

    @property
    def tested_groups(self) -> list[Grouping]:
        """The item groups by which its test lists are judged, each time that they are labelled."""
        return self.test.groupings(self.training) if self.test else []


def seeded_keys(ids: pd.Series | pd.DataFrame, seed: int) -> np.ndarray:
    """A random uint64 for each row that depends on its text and the seed alone."""
    return pd.util.hash_pandas_object(ids, index=False, hash_key=f"{seed:016d}").to_numpy()
