"""All that a rating model sees, the scorer that it hands back, and the loss that it trains on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harness.kernels.sparse import SparseMatrix
from harness.tasks.rating.training_data import TrainingData

Matrix = Tensor | SparseMatrix
DENSE_FROM = 0.15
"""The share of non-zero entries from which a dense product is the faster one."""


class Pairs:
    """User-item pairs, without their ratings."""

    def __init__(self, users: Tensor, items: Tensor, n_users: int, n_items: int) -> None:
        self.users, self.items = users, items
        self.n_users, self.n_items = n_users, n_items

    def __len__(self) -> int:
        return len(self.users)

    def add(self, user_rows: Tensor, item_rows: Tensor) -> Tensor:
        """`user_rows[users] + item_rows[items]`, with a backward pass that is fast and repeatable."""
        return self._ends @ torch.cat([user_rows, item_rows])

    @cached_property
    def _ends(self) -> SparseMatrix:
        rows = torch.arange(len(self), device=self.users.device).repeat(2)
        columns = torch.cat([self.users, self.items + self.n_users])
        ones = torch.ones(len(rows), device=rows.device)
        return SparseMatrix(rows, columns, ones, (len(self), self.n_users + self.n_items))


class RatingScorer(ABC):
    @abstractmethod
    def logits(self, pairs: Pairs) -> Tensor:
        """One row a pair and one column a class. Their softmax is the predicted distribution."""

    def embeddings(self) -> tuple[Tensor, Tensor] | None:
        """The users' and the items' vectors, if the model has any."""
        return None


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
