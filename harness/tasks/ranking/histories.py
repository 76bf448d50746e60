"""The events so far, indexed by user. Adding some, or reading some users', costs only what they hold."""

import numpy as np
from scipy.sparse import csr_array

from harness.tasks.ranking.training_data import TrainingData


class Histories:
    """An event's position is its number in time order, from 0."""

    def __init__(self, users: np.ndarray, items: np.ndarray) -> None:
        """From events in time order."""
        self._items, self._count = items.astype(np.int64), len(items)
        # Each user has a run of `_positions`, with room to grow. One that is full moves to the end.
        self._positions = users.argsort(stable=True)
        self._lengths = np.append(np.bincount(users), 0)
        """The last is always 0, and stands for every later user."""
        self._starts, self._room = self._lengths.cumsum() - self._lengths, self._lengths.copy()
        self._used = len(items)

    @classmethod
    def of_training(cls, data: TrainingData) -> "Histories":
        return cls(data.users[data.in_time_order], data.items[data.in_time_order])

    def __len__(self) -> int:
        return self._count

    def of(self, users: np.ndarray, latest: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each event of these users, or each of their `latest`: its user's index in `users`, its item and
        its position. A user's events are together, oldest first."""
        lengths = self.lengths(users)
        counts = lengths if latest is None else np.minimum(lengths, latest)
        positions = self._positions[ranges(self._starts.take(users, mode="clip") + lengths - counts, counts)]
        return np.arange(len(users)).repeat(counts), self._items[positions], positions

    def lengths(self, users: np.ndarray) -> np.ndarray:
        return self._lengths.take(users, mode="clip")

    def matrix(self, users: np.ndarray, n_items: int) -> csr_array:
        """These users by the first `n_items` items, with a one for each pair."""
        rows, items, _ = self.of(users)
        return pair_matrix(rows, items, (len(users), n_items))

    def add(self, users: np.ndarray, items: np.ndarray) -> None:
        self._make_room_for(users)
        self._items = with_room(self._items, self._count + len(items))
        self._items[self._count : self._count + len(items)] = items
        distinct, counts = np.unique(users, return_counts=True)
        lengths = self._lengths[distinct]
        if (is_full := lengths + counts > self._room[distinct]).any():
            self._move(distinct[is_full], 2 * (lengths + counts)[is_full])
        self._positions[ranges(self._starts[distinct] + lengths, counts)] = self._count + users.argsort(
            stable=True
        )
        self._lengths[distinct] += counts
        self._count += len(items)

    def _move(self, users: np.ndarray, room: np.ndarray) -> None:
        starts, lengths = self._used + room.cumsum() - room, self._lengths[users]
        self._used += int(room.sum())
        self._positions = with_room(self._positions, self._used)
        self._positions[ranges(starts, lengths)] = self._positions[ranges(self._starts[users], lengths)]
        self._starts[users], self._room[users] = starts, room

    def _make_room_for(self, users: np.ndarray) -> None:
        if (size := users.max(initial=0) + 2) > len(self._lengths):
            self._lengths, self._starts, self._room = (
                with_room(each, size) for each in (self._lengths, self._starts, self._room)
            )


def with_room(values: np.ndarray, size: int) -> np.ndarray:
    """With at least `size` entries. It grows by a share, with zeros, so that copies are rare."""
    if size <= len(values):
        return values
    grown = np.zeros((size + size // 4, *values.shape[1:]), values.dtype)
    grown[: len(values)] = values
    return grown


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """So many consecutive numbers from each start, end to end."""
    shifts = (starts - counts.cumsum() + counts).repeat(counts)
    return shifts + np.arange(len(shifts))


def earlier_in_row(rows: np.ndarray) -> np.ndarray:
    """For each of these sorted rows, how many entries of it come before."""
    return np.arange(len(rows)) - np.searchsorted(rows, rows)


def later_in_row(rows: np.ndarray) -> np.ndarray:
    """For each of these sorted rows, how many more entries of it follow."""
    return np.searchsorted(rows, rows, side="right") - 1 - np.arange(len(rows))


def weighted_matrix(
    rows: np.ndarray, items: np.ndarray, weights: np.ndarray, shape: tuple[int, int]
) -> csr_array:
    """The sum of each pair's weights. Items past the last column are left out."""
    is_kept = items < shape[1]
    # With 32-bit indices, SciPy's products move half the memory.
    places = rows[is_kept].astype(np.int32), items[is_kept].astype(np.int32)
    return csr_array((weights[is_kept].astype(np.float32), places), shape=shape)


def pair_matrix(rows: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """A one for each pair, however often it occurs."""
    matrix = weighted_matrix(rows, items, np.ones(len(rows)), shape)
    matrix.data[:] = 1
    return matrix
