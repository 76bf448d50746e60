"""From a model's scores to the lists that are judged: ties, padding and the re-ranker contract."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from harness.kernels.top import top_k
from harness.settings import Settings
from harness.tasks.ranking.events import Events
from harness.tasks.ranking.heldout import LIST_LENGTH, PADDING
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView

EXCLUDED = -torch.inf
"""The score of an item that must not be listed."""


def pair_keys(user_keys: Tensor, item_keys: Tensor) -> Tensor:
    """A random number in [0, 2^31) for each pair, from one random int64 a side. Shapes broadcast."""
    mixed = (user_keys ^ item_keys) * -7046029254386353131
    return ((mixed ^ (mixed >> 32)) * -4658895280553007687 >> 33) & (2**31 - 1)


class TieKeys(NamedTuple):
    """Of tied items, the one with the higher count comes first, and then the one with the higher key."""

    users: Tensor
    """One for each row."""
    items: Tensor
    counts: Tensor | None = None

    def priority(self, rows: Tensor, items: Tensor) -> Tensor:
        keys = pair_keys(self.users[rows, None], self.items[items])
        return keys if self.counts is None else keys.add_(self.counts[items] << 31)


def top_lists(scores: Tensor, items: Tensor, keys: TieKeys, length: int) -> Tensor:
    """Each row's best `items`, padded."""
    return _top_with_scores(scores, items, keys, length)[0]


def _top_with_scores(scores: Tensor, items: Tensor, keys: TieKeys, length: int) -> tuple[Tensor, Tensor]:
    length = min(length, scores.shape[1])
    values, columns = top_k(scores, min(length + 1, scores.shape[1]))
    ties = (values[:, 1:] == values[:, :-1]) & (values[:, 1:] != EXCLUDED)
    values, columns = values[:, :length], columns[:, :length]
    if not ties.any():
        return items.gather(1, columns).masked_fill(values == EXCLUDED, PADDING), values

    # Where a tie crosses the end of the list, the keys also decide who gets in.
    rows = ties[:, length - 1 :].any(dim=1).nonzero().flatten()
    if len(rows):
        row_scores, last = scores[rows], values[rows, -1:]
        found, places = top_k(row_scores, int((row_scores >= last).sum(dim=1, dtype=torch.int32).max()))
        priority = keys.priority(rows, items[rows[:, None], places])
        priority.masked_fill_(found < last, -1).masked_fill_(found > last, 2**62)
        columns[rows] = places.gather(1, priority.topk(length, sorted=False).indices)

    rows = ties.any(dim=1).nonzero().flatten()
    chosen = columns[rows]
    priority = keys.priority(rows, items[rows[:, None], chosen])
    chosen = chosen.gather(1, priority.argsort(dim=1, descending=True, stable=True))
    by_score = scores[rows[:, None], chosen].argsort(dim=1, descending=True, stable=True)
    columns[rows] = chosen.gather(1, by_score)
    return items.gather(1, columns).masked_fill(values == EXCLUDED, PADDING), values


@dataclass(frozen=True)
class Candidates:
    """A block of users, one row each, after masking and sampling."""

    users: Tensor
    items: Tensor
    """Which item each column is. It differs by row where candidates are sampled."""
    scores: Tensor
    """The model's. An item that must not be listed has minus infinity."""
    tie_keys: TieKeys

    def top(self, scores: Tensor | None = None, length: int = LIST_LENGTH) -> Tensor:
        """The best items by these scores or the model's, padded with -1. Ties fall as in every other row."""
        scores = self.scores if scores is None else scores.masked_fill(self.scores == EXCLUDED, EXCLUDED)
        return top_lists(scores, self.items, self.tie_keys, length)

    def look_up(self, values: Tensor) -> Tensor:
        """`values[items]`, without a copy for each user where all have the same candidates."""
        return values[self.items[:1] if self._is_catalogue else self.items].expand_as(self.items)

    def top_of(self, members: Tensor) -> tuple[Tensor, Tensor]:
        """The best among these items, padded, and their scores."""
        if self._is_catalogue:
            scores, items = self.scores.index_select(1, members), members.expand(len(self.scores), -1)
        else:
            is_other = torch.ones_like(self.tie_keys.items, dtype=torch.bool).index_fill_(0, members, False)
            scores, items = self.scores.masked_fill(is_other[self.items], EXCLUDED), self.items
        return _top_with_scores(scores, items, self.tie_keys, min(LIST_LENGTH, len(members)))

    def scores_of(self, lists: Tensor) -> Tensor:
        """The model's score for each place: minus infinity if it is empty, or holds no candidate."""
        columns = lists.clamp(0, self.items.shape[1] - 1)
        if not self._is_catalogue:
            items, order = self.items.masked_fill(self.scores == EXCLUDED, PADDING).sort()
            columns = order.gather(
                1, torch.searchsorted(items, lists.contiguous()).clamp(max=items.shape[1] - 1)
            )
        return self.scores.gather(1, columns).masked_fill(self.items.gather(1, columns) != lists, EXCLUDED)

    @property
    def _is_catalogue(self) -> bool:
        """Whether every row is one view of all the items in order."""
        return self.items.stride(0) == 0


CandidatesOf = Callable[[Tensor], Iterator[Candidates]]
"""Some users' candidates in blocks, which may take the users in another order."""


class Reranker(ABC):
    """Built once a period, from its settings and from all that was known before that period."""

    Config: ClassVar[type[Settings]] = Settings
    deterministic: ClassVar[bool] = False
    needs_features: ClassVar[bool] = False
    trade_off: ClassVar[tuple[str, ...]] = ()
    search_space: ClassVar[Mapping[str, Any] | None] = None
    data_files: ClassVar[tuple[str, ...]] = ()
    """All as for a model."""

    def __init__(self, config: Any, view: RankingView) -> None:
        self.config = config
        self.view = view

    @classmethod
    def check(cls, config: Any, data: TrainingData) -> None:
        """Raise `ImpossiblePairing` if it cannot run on this training data."""
        return None

    def fit(self, candidates_of: CandidatesOf) -> None:  # noqa: B027
        """Called before any `rerank`, and after each `observe`. It can see any users' candidates."""

    def observe(self, events: Events, view: RankingView) -> None:
        """Take in the events since the last call. By default it starts afresh from the later view."""
        config = self.config
        vars(self).clear()
        type(self).__init__(self, config, view)

    @abstractmethod
    def rerank(self, candidates: Candidates) -> Tensor:
        """One list of up to 100 items for each user, best first, padded with -1."""


class StrengthSettings(Settings):
    """What a re-ranker gets if it has no `strength` of its own."""

    strength: float = Field(default=1.0, ge=0, le=1)
    """The share of the users whose lists are re-ranked."""


class ForSomeUsers(Reranker):
    """Another re-ranker's lists for a seeded share of the users, and the model's for the rest."""

    def __init__(self, config: Settings, inner: Reranker) -> None:
        super().__init__(config, inner.view)
        self.inner = inner

    def fit(self, candidates_of: CandidatesOf) -> None:
        self.inner.fit(candidates_of)

    def observe(self, events: Events, view: RankingView) -> None:
        self.inner.observe(events, view)

    def rerank(self, candidates: Candidates) -> Tensor:
        own, keys = candidates.top(), candidates.tie_keys.users[:, None]
        lists = torch.as_tensor(self.inner.rerank(candidates), device=own.device)
        is_chosen = pair_keys(keys, torch.zeros_like(keys)) < self.config.strength * 2**31
        return pad(lists, (0, own.shape[1] - lists.shape[-1]), value=PADDING).where(is_chosen, own)
