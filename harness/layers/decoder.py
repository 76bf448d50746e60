"""Decoders: from vertex embeddings to link logits."""

from typing import Any

import torch
from torch import Tensor

from harness.tasks.ranking.scorer import Pairs, Scorer

GATHERED_VALUES = 2**24
"""Where rows have to be gathered, a block of pairs holds this many values a side."""


class DotScorer(Scorer):
    """Logit = scale · (user vector · item vector) + the two biases, if given."""

    def __init__(
        self, users: Tensor, items: Tensor, scale: float = 1.0, biases: tuple[Tensor, Tensor] | None = None
    ) -> None:
        self.users, self.items, self.scale, self.biases = users, items, scale, biases

    def block(self, users: Tensor) -> Tensor:
        scores = (self.users[users] * self.scale) @ self.items.T
        if self.biases is not None:
            scores.add_(self.biases[1]).add_(self.biases[0][users, None])
        return scores

    def pairs(self, pairs: Pairs) -> Tensor:
        logits = pair_products(self.users, self.items, pairs) * self.scale
        if self.biases is not None:
            user_bias, item_bias = self.biases
            logits = logits + user_bias.index_select(0, pairs.users) + item_bias.index_select(0, pairs.items)
        return logits

    def embeddings(self) -> tuple[Tensor, Tensor]:
        return self.users, self.items


def distance_scorer(users: Tensor, items: Tensor, radius: float, temperature: float) -> DotScorer:
    """The Fermi-Dirac decoder: (radius − ‖u − i‖²) / temperature, with both clipped to the unit ball."""
    users, items = (side / side.norm(dim=1, keepdim=True).clamp(min=1) for side in (users, items))
    # Expanding the square leaves one dot product a pair and one term a vertex.
    biases = (radius - users.square().sum(dim=1)) / temperature, -items.square().sum(dim=1) / temperature
    return DotScorer(users, items, 2 / temperature, biases)


def pair_products(users: Tensor, items: Tensor, pairs: Pairs) -> Tensor:
    """Each pair's dot product, without keeping two pairs-by-width tables for the backward pass."""
    return _PairProducts.apply(users, items, pairs)


class _PairProducts(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, users: Tensor, items: Tensor, pairs: Pairs) -> Tensor:
        context.save_for_backward(users, items)
        context.pairs = pairs
        # torch's sampled product refuses more pairs than the score table has cells.
        if (users.is_cpu or users.is_cuda) and len(pairs.items) <= len(users) * len(items):
            return _sampled_products(users, items, pairs)
        return _gathered_products(users, items, pairs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        users, items = context.saved_tensors
        by_user, by_item = context.pairs.by_user, context.pairs.by_item
        gradient = gradient.contiguous()
        return by_user.multiply(gradient, items), by_item.multiply(by_item.arrange(gradient), users), None


def _sampled_products(users: Tensor, items: Tensor, pairs: Pairs) -> Tensor:
    pattern = pairs.by_user.as_csr(users.new_zeros(len(pairs.items)), len(items))
    return torch.sparse.sampled_addmm(pattern, users.contiguous(), items.contiguous().T).values()


def _gathered_products(users: Tensor, items: Tensor, pairs: Pairs) -> Tensor:
    size = max(1, GATHERED_VALUES // users.shape[1])
    blocks = zip(pairs.users.split(size), pairs.items.split(size), strict=True)
    return torch.cat([users[rows].mul_(items[columns]).sum(dim=1) for rows, columns in blocks])
