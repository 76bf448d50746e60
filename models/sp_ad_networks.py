"""SP-AD's graph encoder, rating predictor and fairness discriminator (Sections 4.2 to 4.6)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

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


class Discriminator(nn.Module):
    """Guesses the group of an edge's user from [h_user; one-hot rating] (Eq. 8).

    All of a user's edges with one rating give the same input. It therefore runs on a grid of ratings by
    users, with each cell weighted by its edges, which gives the loss and gradients of the per-edge form.
    Two groups share one sigmoid output, as in the paper; more get a softmax.
    """

    def __init__(self, view: RatingView, width: int) -> None:
        super().__init__()
        self.width, self.is_binary = width, view.n_groups == 2
        self.hidden = nn.Linear(width + view.n_classes, width)
        self.output = nn.Linear(width, 1 if self.is_binary else view.n_groups)
        targets = one_hot(view.groups.repeat(view.n_classes), view.n_groups).T.float()
        self.targets = nn.Buffer((targets[1:] if self.is_binary else targets).contiguous(), persistent=False)
        self.cell_weights = nn.Buffer(_cell_weights(view), persistent=False)

    def loss(self, users: Tensor) -> Tensor:
        """L_w of Eq. 15: cross-entropy over the edges, with every group weighing the same."""
        logits = self._forward(users)[1]
        if self.is_binary:
            losses = binary_cross_entropy_with_logits(logits, self.targets, reduction="none")
        else:
            losses = -logits.log_softmax(0) * self.targets
        return (losses * self.cell_weights).sum()

    @torch.no_grad()
    def set_gradients(self, users: Tensor) -> None:
        """What `loss(users).backward()` leaves in the parameters, without autograd's overhead."""
        hidden, logits = self._forward(users)
        guesses = logits.sigmoid_() if self.is_binary else logits.softmax(0)
        errors = guesses.sub_(self.targets).mul_(self.cell_weights)
        self.output.weight.grad, self.output.bias.grad = errors @ hidden, errors.sum(1)
        # After the ReLU, the sign is its slope.
        cells = hidden.sign_().mul_(errors.T @ self.output.weight).view(-1, len(users), self.width)
        by_user, by_rating = cells.sum(0), cells.sum(1)
        self.hidden.weight.grad = torch.cat([by_user.T @ users, by_rating.T], dim=1)
        self.hidden.bias.grad = by_rating.sum(0)

    def _forward(self, users: Tensor) -> tuple[Tensor, Tensor]:
        """The hidden layer with one row a cell, and the logits with one column a cell."""
        weight = self.hidden.weight
        by_user = users @ weight[:, : self.width].T
        by_rating = weight[:, self.width :].T.contiguous() + self.hidden.bias
        hidden = (by_rating[:, None] + by_user).relu_().flatten(0, 1)
        return hidden, torch.addmm(self.output.bias[:, None], self.output.weight, hidden.T)


def _cell_weights(view: RatingView) -> Tensor:
    """Each cell's edges, weighted by the inverse of their group's frequency. They sum to 1."""
    users = view.edges.users
    edges = torch.bincount(view.labels * view.n_users + users, minlength=view.n_classes * view.n_users)
    group_edges = torch.bincount(view.groups[users], minlength=view.n_groups)
    weights = edges / group_edges.clamp(min=1)[view.groups].repeat(view.n_classes)
    return weights / weights.sum()
