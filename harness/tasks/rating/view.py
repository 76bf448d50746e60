"""The training view: all that a rating model sees, and the loss that it trains on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harness.kernels.sparse import SparseMatrix
from harness.tasks.rating.scorer import Pairs, RatingScorer
from harness.tasks.rating.training_data import TrainingData

Matrix = Tensor | SparseMatrix
DENSE_FROM = 0.15
"""The share of non-zero entries from which a dense product is the faster one."""


@dataclass(frozen=True)
class Vertices:
    """The users or the items. Each field is a constant matrix with one row a vertex, for use with `@`."""

    features: Matrix
    mean: SparseMatrix
    """Averages each vertex's neighbours on the other side; an isolated vertex gets zero."""
    neighbour_features: Matrix
    """`mean` times the other side's features."""


class RatingView:
    """The training edges, their ratings, the features and the sensitive attribute. Every tensor is a copy."""

    def __init__(
        self, data: TrainingData, device: torch.device | str = "cpu", edge_order_seed: int | None = None
    ) -> None:
        self._data, self.device = data, torch.device(device)
        self.n_users, self.n_items = data.n_users, data.n_items
        self.n_classes, self.n_groups = data.n_classes, data.n_groups
        ratings, order = data.ratings, np.arange(data.n_edges)
        if edge_order_seed is not None:
            order = np.random.default_rng(edge_order_seed).permutation(order)
        self._ends = ratings.users[order], ratings.items[order]
        self.edges = Pairs(
            self._tensor(self._ends[0]), self._tensor(self._ends[1]), self.n_users, self.n_items
        )
        self.labels = self._tensor(ratings.labels[order])
        """Each edge's class, from 0 for the lowest rating."""
        self.groups = self._tensor(data.groups)
        """Each user's group."""

    @cached_property
    def users(self) -> Vertices:
        return self._vertices(*self._ends, self._data.user_features, self._data.item_features)

    @cached_property
    def items(self) -> Vertices:
        return self._vertices(*self._ends[::-1], self._data.item_features, self._data.user_features)

    def loss(self, scorer: RatingScorer) -> Tensor:
        """Cross-entropy over the training edges."""
        # With a handful of classes, a softmax down the columns is several times faster than along the rows.
        return -scorer.logits(self.edges).T.log_softmax(0).gather(0, self.labels[None]).mean()

    def _vertices(
        self, rows: np.ndarray, neighbours: np.ndarray, features: sparse.csr_array, others: sparse.csr_array
    ) -> Vertices:
        shares = (1 / np.bincount(rows)[rows]).astype(np.float32)
        mean = sparse.coo_array((shares, (rows, neighbours)), shape=(features.shape[0], others.shape[0]))
        return Vertices(self._matrix(features), self._sparse(mean), self._matrix(mean.tocsr() @ others))

    def _matrix(self, values: sparse.csr_array) -> Matrix:
        if values.nnz >= DENSE_FROM * values.shape[0] * values.shape[1]:
            return self._tensor(values.toarray())
        return self._sparse(values.tocoo())

    def _sparse(self, values: sparse.coo_array) -> SparseMatrix:
        rows, columns = (self._tensor(side).long() for side in values.coords)
        return SparseMatrix(rows, columns, self._tensor(values.data), values.shape)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, device=self.device)
