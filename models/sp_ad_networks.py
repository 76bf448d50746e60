"""SP-AD's graph encoder and rating predictor (Sections 4.2 and 4.3)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from harness.tasks.rating.view import Matrix, Pairs, RatingScorer, RatingView

Normalise = Callable[[nn.Linear], nn.Linear]
_CPU_BLOCK = 4096
"""Edges whose hidden layer fits in a core's cache."""


class Sage(nn.Module):
    """Eq. 3 for one type of vertex, with the bias where PyG's SAGEConv has it."""

    def __init__(self, own_size: int, neighbour_size: int, width: int, normalise: Normalise) -> None:
        super().__init__()
        self.own = normalise(nn.Linear(own_size, width, bias=False))
        self.neighbours = normalise(nn.Linear(neighbour_size, width))

    def forward(self, own: Matrix, neighbour_means: Matrix) -> Tensor:
        return own @ self.own.weight.T + neighbour_means @ self.neighbours.weight.T + self.neighbours.bias


class SageEncoder(nn.Module):
    """SAGE layers with ReLU between them, and separate weights for users and for items."""

    def __init__(self, view: RatingView, width: int, layers: int, normalise: Normalise) -> None:
        super().__init__()
        self.users, self.items = view.users, view.items
        sizes = [(self.users.features.shape[1], self.items.features.shape[1])] + [(width, width)] * (
            layers - 1
        )
        self.user_layers = nn.ModuleList(Sage(user, item, width, normalise) for user, item in sizes)
        self.item_layers = nn.ModuleList(Sage(item, user, width, normalise) for user, item in sizes)

    def forward(self) -> tuple[Tensor, Tensor]:
        first_user, *user_layers = self.user_layers
        first_item, *item_layers = self.item_layers
        users = first_user(self.users.features, self.users.neighbour_features)
        items = first_item(self.items.features, self.items.neighbour_features)
        for user_layer, item_layer in zip(user_layers, item_layers, strict=True):
            users, items = users.relu(), items.relu()
            users, items = (
                user_layer(users, self.users.mean @ items),
                item_layer(items, self.items.mean @ users),
            )
        return users, items


class Predictor(nn.Module):
    """Eq. 6: two dense layers on [h_user; h_item]."""

    def __init__(self, width: int, n_classes: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(2 * width, width)
        self.output = nn.Linear(width, n_classes)

    def forward(self, users: Tensor, items: Tensor, pairs: Pairs) -> Tensor:
        # The first layer is a user's part plus an item's part, so it runs on vertices instead of edges.
        user_weight, item_weight = self.hidden.weight.chunk(2, dim=1)
        hidden = pairs.add(users @ user_weight.T + self.hidden.bias, items @ item_weight.T)
        return _ReluThenDense.apply(hidden, self.output.weight, self.output.bias).T


class _ReluThenDense(torch.autograd.Function):
    """`linear(relu(hidden)).T`, which is the layout that the softmax reads fastest.

    It overwrites `hidden`, first with the ReLU and then with the gradient. Autograd would allocate two more
    matrices with a row an edge, and filling them takes longer than the arithmetic.
    """

    @staticmethod
    def forward(context: Any, hidden: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(hidden.relu_(), weight)
        return torch.addmm(bias[:, None], weight, hidden.T)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hidden, weight = context.saved_tensors
        hidden, weight_gradient = hidden.detach(), torch.zeros_like(weight)
        size = _CPU_BLOCK if hidden.is_cpu else len(hidden)
        for rows, columns in zip(hidden.split(size), gradient.split(size, dim=1), strict=True):
            weight_gradient.addmm_(columns, rows)
            rows.sign_().mul_(columns.T @ weight)
        return hidden, weight_gradient, gradient.sum(1)


@dataclass(frozen=True)
class EdgeScorer(RatingScorer):
    predictor: Predictor
    users: Tensor
    items: Tensor

    def logits(self, pairs: Pairs) -> Tensor:
        return self.predictor(self.users, self.items, pairs)

    def embeddings(self) -> tuple[Tensor, Tensor]:
        return self.users, self.items
