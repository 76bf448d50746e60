"""What Trend-EASE knows of a user and an item at one moment. Each event updates it."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from harness.kernels.top import top_k
from harness.tasks.ranking.histories import (
    Histories,
    earlier_in_row,
    later_in_row,
    weighted_matrix,
    with_room,
)

SHORTLIST = 200
LONGEST_HISTORY = 500
ITEM_HALF_LIVES = np.array([np.inf, 0.08, 0.015, 0.003, 0.0005])
PAIR_HALF_LIVES = np.array([np.inf, 0.1, 0.01, 0.001])
"""As shares of the training events."""
OWN_HALF_LIVES = np.array([1.0, 5.0, 30.0])
"""In the user's own events."""
TASTE_HALF_LIVES = np.array([np.inf, 5.0, 1.0])
LINKED_ITEMS, LINKS_READ, SOURCES_READ = 2, 100, 5
"""An event is linked to so many of its user's previous items. A list reads an item's latest links, for the
user's latest items."""
LINK_HALF_LIVES = np.array([0.5, 2.5])
DEMAND_WEIGHT = 3.0
"""In choosing a shortlist, against 1 for each personal source."""
COUNT_FLOOR, SHARE_FLOOR, PAIR_FLOOR = 0.1, 0.001, 0.01
"""Added before logarithms are taken."""


@dataclass(frozen=True)
class Shortlists:
    """Users by places."""

    items: Tensor
    is_candidate: Tensor
    signals: Tensor
    """With one more axis. The first is the logarithm of the share by which the items were shortlisted."""


@dataclass(frozen=True)
class Entries:
    """Some pairs of a user's row and an item, which may repeat, with one line of values for each signal."""

    rows: np.ndarray
    items: np.ndarray
    values: np.ndarray

    def as_shares(self, n_rows: int) -> "Entries":
        totals = np.array([np.bincount(self.rows, line, n_rows) for line in self.values]).clip(min=1e-30)
        return Entries(self.rows, self.items, self.values / totals[:, self.rows])


@dataclass(frozen=True)
class PairEvents(Entries):
    positions: np.ndarray


class Signals:
    def __init__(self, taste: csr_array, unit: int, keeps_repeats: bool, one_vertex_set: bool) -> None:
        """`taste` has weights from item to item, and `unit` is the number of training events."""
        self.taste, self.unit, self.keeps_repeats, self.one_vertex_set = (
            taste,
            unit,
            keeps_repeats,
            one_vertex_set,
        )
        nothing = np.zeros(0, dtype=np.int64)
        self.chosen, self.chosen_by, self.after, self.before = (Histories(nothing, nothing) for _ in range(4))
        self.n_events = self.n_items = 0
        self.moments, self.times = np.zeros(0), nothing
        """For each event, how many there are up to its time, and that time."""
        self.first_moments, self.last_moments = np.zeros(0), np.zeros(0)
        self.counts = np.zeros((0, 2 + keeps_repeats + one_vertex_set, len(ITEM_HALF_LIVES)))
        """Items by kinds of event by half-lives."""

    def observe(self, users: np.ndarray, items: np.ndarray, times: np.ndarray, n_items: int) -> None:
        first, self.n_events, self.n_items = self.n_events, self.n_events + len(users), n_items
        moments = first + np.searchsorted(times, times, side="right")
        self.moments, self.times = (with_room(each, self.n_events) for each in (self.moments, self.times))
        self.moments[first : self.n_events], self.times[first : self.n_events] = moments, times
        self.chosen.add(users, items)
        if self.one_vertex_set:
            self.chosen_by.add(items, users)
        earlier, is_first_time = self._link(users, first)

        self.counts, self.first_moments, self.last_moments = (
            with_room(each, n_items) for each in (self.counts, self.first_moments, self.last_moments)
        )
        is_new = self.first_moments[items] == 0
        self.first_moments[items[is_new][::-1]] = moments[is_new][::-1]
        self.last_moments[items] = moments
        self.counts *= self._decay(np.array([len(users)]), ITEM_HALF_LIVES)[:, 0]
        # All events, those of users with few, the first-time ones, and those that a vertex sends.
        kinds = [(items, 1.0), (items, 5 / (5 + earlier))]
        if self.keeps_repeats:
            kinds.append((items, is_first_time))
        if self.one_vertex_set:
            kinds.append((users, 1.0))
        for column, decayed in enumerate(self._decay(self.n_events - moments, ITEM_HALF_LIVES)):
            for kind, (vertices, weights) in enumerate(kinds):
                np.add.at(self.counts[:, kind, column], vertices, decayed * weights)
        self._describe_items()

    def shortlists(self, users: np.ndarray) -> Shortlists:
        """Each source shares out one unit among the items, and those with the largest sums are listed."""
        rows, items, positions = self.chosen.of(users, LONGEST_HISTORY)
        later, n_rows = later_in_row(rows), len(users)
        shared = [*self._tastes(rows, items, later, n_rows), *self._linked(rows, items, later)]
        repeated = [self._pairs(rows, items, positions)] if self.keeps_repeats else []
        if self.one_vertex_set:
            repeated.append(self._pairs(*self.chosen_by.of(users, LONGEST_HISTORY)))
        shared = [each.as_shares(n_rows) for each in shared]
        sources = [*shared, *(each.as_shares(n_rows) for each in repeated)]
        shares, listed = top_k(self._mixture(users, sources), min(SHORTLIST, self.n_items))

        places = np.full((n_rows, self.n_items), listed.numel(), dtype=np.int32)
        np.put_along_axis(places, listed.numpy(), np.arange(listed.numel()).reshape(listed.shape), axis=1)
        lines = [shares.numpy().clip(min=1e-12).ravel()]
        for each in shared:
            lines += [line + SHARE_FLOOR for line in _summed(each, places, listed.numel())]
        for each in repeated:
            lines += [line + PAIR_FLOOR for line in _summed(each, places, listed.numel())]
            lines += self._latest(each, places, listed.numel())
        of_pairs = torch.from_numpy(np.log(np.array(lines, dtype=np.float32))).T.view(*listed.shape, -1)
        of_users = self._describe_users(users, rows, items, positions, later)
        signals = [of_pairs, self.of_items[listed], of_users[:, None].expand(-1, listed.shape[1], -1)]
        return Shortlists(listed, shares > 0, torch.cat(signals, dim=2))

    def _mixture(self, users: np.ndarray, sources: list[Entries]) -> Tensor:
        """Users by items, with 0 for an item that is no candidate."""
        mixture = np.tile(self.demand, len(users))
        for each in sources:
            shares = each.values.mean(axis=0).astype(np.float32)
            np.add.at(mixture, each.rows * self.n_items + each.items, shares)
        mixture = mixture.reshape(len(users), self.n_items)
        mixture[:, self.unknown_items] = 0
        if not self.keeps_repeats:
            mixture[self.chosen.of(users)[:2]] = 0
        if self.one_vertex_set:
            mixture[np.arange(len(users)), users] = 0
        return torch.from_numpy(mixture)

    def _link(self, users: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
        """Link the events from position `first` on to the items before them.

        Returns for each how many events its user had before, and whether its item is new to them.
        """
        distinct = np.unique(users)
        rows, items, positions = self.chosen.of(distinct)
        earlier, is_first_time = earlier_in_row(rows), np.ones(len(rows), bool)
        if self.keeps_repeats:
            is_first_time[:] = False
            is_first_time[np.unique(rows * self.n_items + items, return_index=True)[1]] = True
        new = np.flatnonzero(positions >= first)
        new = new[positions[new].argsort()]
        back = np.arange(LINKED_ITEMS, 0, -1)
        events, steps = np.nonzero((earlier[new, None] >= back) & is_first_time[new, None])
        sources, targets = items[new[events] - back[steps]], items[new[events]]
        self.after.add(sources, targets)
        self.before.add(targets, sources)
        return earlier[new], is_first_time[new]

    def _describe_items(self) -> None:
        counts = self.counts[: self.n_items]
        since = self.n_events - np.array(
            [self.first_moments[: self.n_items], self.last_moments[: self.n_items]]
        )
        logarithms = np.log(
            np.hstack([counts.reshape(len(counts), -1) + COUNT_FLOOR, 1 + since.T]), dtype=np.float32
        )
        self.of_items = torch.from_numpy(logarithms)
        wanted = counts[:, 1:3, :-1].reshape(len(counts), -1)
        # The last term keeps every share apart, so that a shortlist has no ties.
        shares = wanted @ (1 / wanted.sum(axis=0).clip(min=1e-30)) / wanted.shape[1]
        self.demand = (DEMAND_WEIGHT * shares + 1e-12 * np.arange(1, len(counts) + 1)).astype(np.float32)
        self.unknown_items = np.flatnonzero(counts[:, :, 0].sum(axis=1) == 0)

    def _describe_users(
        self, users: np.ndarray, rows: np.ndarray, items: np.ndarray, positions: np.ndarray, later: np.ndarray
    ) -> Tensor:
        """Their events, their recent ones, the age of the latest, and how popular their items are."""
        ages, n_rows = self.n_events - self.moments[positions], len(users)
        since = np.full(n_rows, float(self.unit))
        since[rows[later == 0]] = ages[later == 0]
        recent = [np.bincount(rows, line, n_rows) for line in self._decay(ages, PAIR_HALF_LIVES[1:])]
        read = np.bincount(rows, minlength=n_rows).clip(min=1)
        typical = np.bincount(rows, self.of_items.numpy()[items, 0], n_rows) / read
        lines = [*np.log1p([self.chosen.lengths(users), since, *recent]), typical]
        if self.keeps_repeats:
            lines.append(
                np.log1p(np.bincount(np.unique(rows * self.n_items + items) // self.n_items, None, n_rows))
            )
        return torch.from_numpy(np.array(lines, dtype=np.float32).T)

    def _tastes(self, rows: np.ndarray, items: np.ndarray, later: np.ndarray, n_rows: int) -> list[Entries]:
        """EASE's scores from the whole history, and from histories in which older items count less."""
        lines = np.arange(len(TASTE_HALF_LIVES))[:, None] * n_rows + rows
        weights = 0.5 ** (later / TASTE_HALF_LIVES[:, None])
        is_heard = weights > 0.02
        shape = (len(TASTE_HALF_LIVES) * n_rows, self.taste.shape[0])
        history = weighted_matrix(
            lines[is_heard], np.broadcast_to(items, lines.shape)[is_heard], weights[is_heard], shape
        )
        history.data.clip(max=1, out=history.data)
        scores = history @ self.taste
        tastes = []
        for starts in (scores.indptr[start : start + n_rows + 1] for start in range(0, shape[0], n_rows)):
            own = slice(starts[0], starts[-1])
            values = scores.data[None, own]
            tastes.append(Entries(np.arange(n_rows).repeat(np.diff(starts)), scores.indices[own], values))
        return tastes

    def _linked(self, rows: np.ndarray, items: np.ndarray, later: np.ndarray) -> list[Entries]:
        """What anyone lately chose just after, and just before, each user's latest items."""
        is_read, found = later < SOURCES_READ, []
        rows, items, later = rows[is_read], items[is_read], later[is_read]
        for links in (self.after, self.before):
            sources, targets, _ = links.of(items, LINKS_READ)
            weights = 0.5 ** (later / LINK_HALF_LIVES[:, None]) / (
                links.lengths(items).clip(max=LINKS_READ) + 10
            )
            found.append(Entries(rows[sources], targets, weights[:, sources]))
        return found

    def _pairs(self, rows: np.ndarray, items: np.ndarray, positions: np.ndarray) -> PairEvents:
        ages = self.n_events - self.moments[positions]
        own_decay = 0.5 ** (later_in_row(rows) / OWN_HALF_LIVES[:, None])
        return PairEvents(rows, items, np.vstack([self._decay(ages, PAIR_HALF_LIVES), own_decay]), positions)

    def _latest(self, events: PairEvents, places: np.ndarray, size: int) -> list[np.ndarray]:
        """How many events, how many of the user's own and how many seconds ago each pair last occurred."""
        now, own = self.times[self.n_events - 1], places[events.rows, events.items]
        ages = (
            (self.n_events - self.moments[events.positions], self.unit),
            (later_in_row(events.rows), LONGEST_HISTORY),
            ((now - self.times[events.positions]) / 1e9, (now - self.times[0]) / 1e9),
        )
        lines = []
        for values, never in ages:
            lines.append(line := np.full(size + 1, 2.0 * never))
            np.minimum.at(line, own, values.astype(float))
        return [1 + line[:-1] for line in lines]

    def _decay(self, ages: np.ndarray, half_lives: np.ndarray) -> np.ndarray:
        return np.exp2(-ages / (self.unit * half_lives[:, None]))


def _summed(entries: Entries, places: np.ndarray, size: int) -> list[np.ndarray]:
    """Each signal at each place of the shortlists. `places` has `size` for an item that has none."""
    own = places[entries.rows, entries.items]
    return [np.bincount(own, line, size + 1)[:-1] for line in entries.values]
