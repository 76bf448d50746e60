"""The training events in time order, whole or in mini-batches."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

NANOSECONDS_A_DAY = 86_400 * 10**9


@dataclass(frozen=True)
class Events:
    """One entry an event. Users and items count from 0."""

    users: Tensor
    items: Tensor
    times: Tensor
    """Nanoseconds since 1970, as int64. A float32 cannot tell two minutes apart."""
    ratings: Tensor
    """NaN where there is none."""
    ages: Tensor
    """The share of the events so far that are later, from 0 to 1."""
    days: Tensor
    """How long before the last event so far."""

    @classmethod
    def in_order(
        cls, users: Tensor, items: Tensor, times: Tensor, ratings: Tensor, earlier: int = 0
    ) -> "Events":
        """The latest events of a log that has so many `earlier` ones."""
        later = len(times) - torch.searchsorted(times, times, right=True)
        days = (times[-1:] - times).double() / NANOSECONDS_A_DAY
        ages = later.double() / (earlier + len(times))
        return cls(users, items, times, ratings, ages.float(), days.float())

    def decayed_counts(self, n_items: int, half_life: float) -> Tensor:
        """Each item's events, of which one counts half at the age `half_life`."""
        weights = 0.5 ** (self.ages.double() / half_life)
        return weights.new_zeros(n_items).index_add_(0, self.items, weights)

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, chosen: Tensor | slice) -> "Events":
        return Events(*(column[chosen] for column in vars(self).values()))


class Sequences:
    """Each user's events, oldest first. `sequences[user]` is one user's."""

    def __init__(self, events: Events, n_users: int) -> None:
        self.events = events[events.users.argsort(stable=True)]
        self.lengths = torch.bincount(events.users, minlength=n_users)
        self.ends = self.lengths.cumsum(0)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, user: int) -> Events:
        return self.events[self._ends[user] - int(self.lengths[user]) : self._ends[user]]

    def latest(self, length: int) -> Tensor:
        """Users by `length`: each user's latest items with the last one last, padded with -1 in front."""
        back = torch.arange(length, 0, -1, device=self.ends.device)
        items = self.events.items[(self.ends[:, None] - back).clamp(min=0)]
        return items.where(back <= self.lengths[:, None], -1)

    @cached_property
    def later(self) -> Tensor:
        """For each of `events`, how many of its user's come after it."""
        return self.ends[self.events.users] - 1 - torch.arange(len(self.events), device=self.ends.device)

    @cached_property
    def _ends(self) -> list[int]:
        return self.ends.tolist()


@dataclass(frozen=True)
class Batch:
    users: Tensor
    items: Tensor
    negatives: Tensor
    """One row an event, of items that its user does not have."""
    positions: Tensor
    """Where each event stands in `view.events`."""
