"""SP-AD's graph encoder and rating predictor (Sections 4.2 and 4.3)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from harness.tasks.rating.scorer import Pairs, RatingScorer
from harness.tasks.rating.view import Matrix, RatingView

Normalise = Callable[[nn.Linear], nn.Linear]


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
        hidden = pairs.add(users @ user_weight.T + self.hidden.bias, items @ item_weight.T).relu_()
        # Stored class by class, which is how the softmax reads it.
        return torch.addmm(self.output.bias[:, None], self.output.weight, hidden.T).T


@dataclass(frozen=True)
class EdgeScorer(RatingScorer):
    predictor: Predictor
    users: Tensor
    items: Tensor

    def logits(self, pairs: Pairs) -> Tensor:
        return self.predictor(self.users, self.items, pairs)

    def embeddings(self) -> tuple[Tensor, Tensor]:
        return self.users, self.items
