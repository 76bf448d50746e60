"""What a rating model hands to the loss and to the evaluator."""

from abc import ABC, abstractmethod
from functools import cached_property

import torch
from torch import Tensor

from harness.kernels.sparse import SparseMatrix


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
