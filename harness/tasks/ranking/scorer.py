"""What a ranking model hands to the evaluator, and the link losses that it is trained by."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from torch import Tensor
from torch.nn.functional import softplus

from harness.kernels.sparse import RowIndex

LossName = Literal["bce", "bpr", "softmax"]


class Pairs:
    """User-item pairs, sorted by user. Both sides count from 0."""

    def __init__(self, users: Tensor, items: Tensor, n_users: int, n_items: int) -> None:
        self.users, self.items = users, items
        self.n_users, self.n_items = n_users, n_items

    @cached_property
    def by_user(self) -> RowIndex:
        return RowIndex(self.users, self.items, self.n_users, is_sorted=True)

    @cached_property
    def by_item(self) -> RowIndex:
        return RowIndex(self.items, self.users, self.n_items)


class Shortlist(NamedTuple):
    """Some users' own `items` and `scores`. Any other item has its `shared` score plus the user's offset."""

    items: Tensor
    scores: Tensor
    shared: Tensor
    offsets: Tensor


class Scorer(ABC):
    """Scores from one encoding of the graph. Higher is better.

    A scorer with state may define `observe(events, view)`, which gets the events since its last call and a
    view of all that is known now. Without it, the model is built again on that view, with its weights.
    One that defines `shortlist(users)` serves lists without a score for every user and item. Several
    threads may call that at once.
    """

    @abstractmethod
    def block(self, users: Tensor) -> Tensor:
        """These users' scores for every item, one row a user."""

    def pairs(self, pairs: Pairs) -> Tensor:
        """One logit a pair. Only a model that trains on the task's loss needs it."""
        raise NotImplementedError(f"{type(self).__name__} needs a pairs() method to be trained by view.loss")

    def embeddings(self) -> tuple[Tensor, Tensor] | None:
        """User and item vectors to export, if the model has them."""
        return None


@dataclass(frozen=True)
class LinkLosses:
    """Some training edges, and the loss of each."""

    users: Tensor
    items: Tensor
    edge_losses: Tensor


@dataclass(frozen=True)
class LinkScores(LinkLosses):
    """The same, with the logits that the losses come from."""

    negatives: Pairs
    positive_logits: Tensor
    negative_logits: Tensor


@dataclass(frozen=True)
class Step:
    """The edges that one training step learns from, and by which loss."""

    edges: Pairs
    loss: LossName = "bce"
    softmax_negatives: int = 1

    def users_of_negatives(self) -> Tensor:
        """Under softmax a user's edges share their negatives, so that many cost little."""
        if self.loss != "softmax":
            return self.edges.users
        return self.edges.users.unique_consecutive().repeat_interleave(self.softmax_negatives)

    def score(self, scorer: Scorer, negatives: Pairs) -> LinkScores:
        positive, negative = scorer.pairs(self.edges), scorer.pairs(negatives)
        if self.loss == "bce":
            losses = (softplus(-positive) + softplus(negative)) / 2
        elif self.loss == "bpr":
            losses = softplus(negative - positive)
        else:
            _, rows = self.edges.users.unique_consecutive(return_inverse=True)
            rivals = negative.view(-1, self.softmax_negatives).logsumexp(dim=1)
            losses = softplus(rivals.index_select(0, rows) - positive)
        return LinkScores(self.edges.users, self.edges.items, losses, negatives, positive, negative)
