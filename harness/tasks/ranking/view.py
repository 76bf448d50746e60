"""The training view: all that a ranking model sees, and the loss that it trains on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from harness.data.groups import SFH, T2H
from harness.tasks.graph import Graph
from harness.tasks.ranking.negatives import NegativeSampler
from harness.tasks.ranking.scorer import Pairs, Scorer
from harness.tasks.ranking.settings import FairSettings
from harness.tasks.ranking.training_data import TrainingData


@dataclass(frozen=True)
class LinkScores:
    """Logits of every training edge, and of one negative item for the same user."""

    negatives: Pairs
    positive_logits: Tensor
    negative_logits: Tensor

    @cached_property
    def edge_losses(self) -> Tensor:
        """Binary cross-entropy, averaged over each edge and its negative."""
        return (softplus(-self.positive_logits) + softplus(self.negative_logits)) / 2


class RankingView:
    """Users are vertices 0 to n_users − 1, and item i is vertex n_users + i. Every tensor is a copy."""

    def __init__(
        self,
        data: TrainingData,
        device: torch.device | str = "cpu",
        fair: FairSettings | None = None,
        edge_order_seed: int | None = None,
    ) -> None:
        self._data = data
        self.device, self.fair = torch.device(device), fair
        self.n_users, self.n_items, self.n_vertices = data.n_users, data.n_items, data.n_vertices
        self.n_snapshots = data.n_snapshots
        self._order: Tensor | None = None
        if edge_order_seed is not None:
            shuffle = np.random.default_rng(edge_order_seed).random(data.n_edges)
            self._order = self._tensor(np.lexsort((shuffle, data.users)))
        self.edges = self._pairs(self._tensor(data.users), self._tensor(data.items))
        self.loss_calls = 0
        self._gap_weights: dict[str, Tensor] = {}

    @cached_property
    def graph(self) -> Graph:
        """The union of the snapshots."""
        return Graph.bipartite(self.edges.users, self.edges.items, self.n_users, self.n_items)

    @cached_property
    def windows(self) -> Tensor:
        """The window of each of `edges`."""
        self._data.require_snapshots()
        return self._in_edge_order(self._tensor(np.asarray(self._data.windows)))

    @cached_property
    def snapshots(self) -> list[Graph]:
        """One graph a window, oldest first, each on all the vertices."""
        belongs = self.windows.le if self._data.cumulative else self.windows.eq
        return [
            Graph.bipartite(self.edges.users[mask], self.edges.items[mask], self.n_users, self.n_items)
            for mask in map(belongs, range(self.n_snapshots))
        ]

    @cached_property
    def groups(self) -> Tensor:
        """Each item's group: 0 FaT, 1 T2H, 2 SfH."""
        self._data.require_groups([])
        return self._tensor(np.asarray(self._data.groups))

    def loss(self, scorer: Scorer | LinkScores) -> Tensor:
        """The link loss on fresh negatives, plus the fairness loss under `+fair`."""
        scores = scorer if isinstance(scorer, LinkScores) else self.score_links(scorer)
        self.loss_calls += 1
        loss = scores.edge_losses.mean()
        if self.fair is not None:
            loss = loss + self.fair.fair_weight * self.fairness_gap(scores, self.fair.fair_groups)
        return loss

    def draw_negatives(self) -> Pairs:
        return self._pairs(self.edges.users, self._sampler.draw())

    def score_links(self, scorer: Scorer, negatives: Pairs | None = None) -> LinkScores:
        """For a model whose other losses need the same pairs. Pass the result to `loss`."""
        negatives = negatives or self.draw_negatives()
        return LinkScores(negatives, scorer.pairs(self.edges), scorer.pairs(negatives))

    def fairness_gap(self, scores: LinkScores, kind: str = "trend") -> Tensor:
        """FairDGE's Eq. 10: the link loss of T2H against SfH items, or by `degree` of head against tail."""
        if kind not in self._gap_weights:
            self._data.require_fair_groups(kind)
            head = self._tensor(self._data.head).bool()
            sides = (self.groups == T2H, self.groups == SFH) if kind == "trend" else (head, ~head)
            first, second = (side[self.edges.items].float() for side in sides)
            self._gap_weights[kind] = first / first.sum() - second / second.sum()
        return (scores.edge_losses * self._gap_weights[kind]).sum().abs()

    @cached_property
    def _sampler(self) -> NegativeSampler:
        users, items = self._tensor(self._data.users), self._tensor(self._data.items)
        return NegativeSampler(users, items, self.n_users, self.n_items)

    def _pairs(self, users: Tensor, items: Tensor) -> Pairs:
        return Pairs(users, self._in_edge_order(items), self.n_users, self.n_items)

    def _in_edge_order(self, values: Tensor) -> Tensor:
        return values if self._order is None else values[self._order]

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.int64)).to(self.device)
