"""The re-ranker contract: from a model's scores to the lists that are judged."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from harness.settings import Settings
from harness.tasks.ranking.heldout import LIST_LENGTH
from harness.tasks.ranking.toplists import EXCLUDED, top_lists
from harness.tasks.ranking.view import RankingView


@dataclass(frozen=True)
class Candidates:
    """A block of users, one row each, after masking and sampling."""

    users: Tensor
    items: Tensor
    """Which item each column is. It differs by row where candidates are sampled."""
    scores: Tensor
    """The model's. An item that must not be listed has minus infinity."""
    tie_keys: tuple[Tensor, Tensor]

    def top(self, scores: Tensor | None = None, length: int = LIST_LENGTH) -> Tensor:
        """The best items by these scores or the model's, padded with -1. Ties fall as in every other row."""
        scores = self.scores if scores is None else scores.masked_fill(self.scores == EXCLUDED, EXCLUDED)
        return top_lists(scores, self.items, *self.tie_keys, length)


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
    def check(cls, config: Any, data: Any) -> None:
        """Raise `ImpossiblePairing` if it cannot run on this training data."""
        return None

    def fit(self, candidates_of: Callable[[Tensor], Iterator[Candidates]]) -> None:  # noqa: B027
        """Called before any `rerank`. It can see any users' scores for the items that are new to them."""

    @abstractmethod
    def rerank(self, candidates: Candidates) -> Tensor:
        """One list of up to 100 items for each user, best first, padded with -1."""
