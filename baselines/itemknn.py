"""Item-based nearest neighbours: Deshpande and Karypis, ACM TOIS 2004, with a shrunk cosine."""

from typing import Any

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array

from harness.layers.item_item import HistoryScorer, history_matrix, limit_items, shared_users
from harness.model import Model, Scorer, Settings
from harness.tasks.ranking.view import RankingView

MAX_ITEMS = 100_000


class ItemKNNConfig(Settings):
    neighbours: int = Field(default=20, ge=1, le=2000)
    """How many of an item's most similar items can add to its score."""
    shrinkage: float = Field(default=0.0, ge=0)
    """Added to the cosine's denominator, which discounts items with few users."""


class ItemKNN(Model):
    """An item scores the sum of its similarities to those of its neighbours that the user has."""

    Config = ItemKNNConfig
    deterministic = True

    def __init__(self, config: ItemKNNConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.history = history_matrix(view)
        norms = torch.from_numpy(self.history.sum(axis=0)).clamp(min=1).sqrt()
        count = min(config.neighbours, view.n_items)
        values, neighbours = (
            torch.empty(view.n_items, count),
            torch.empty(view.n_items, count, dtype=torch.int64),
        )
        for rows, counts in shared_users(self.history):
            similarity = counts.div_(torch.outer(norms[rows], norms).add_(config.shrinkage))
            similarity.diagonal(rows.start).zero_()
            values[rows], neighbours[rows] = similarity.topk(count, sorted=False)
        entries = (values.numpy().ravel(), neighbours.numpy().ravel(), np.arange(view.n_items + 1) * count)
        self.weights = csr_array(entries, shape=(view.n_items, view.n_items)).T.tocsr()
        self.weights.eliminate_zeros()

    @classmethod
    def check(cls, config: Any, data: Any) -> None:
        limit_items(data, MAX_ITEMS, "compares every two items")

    @classmethod
    def memory(cls, config: Any, data: Any) -> int:
        return 30 * data.n_items * config.neighbours + super().memory(config, data)

    def scorer(self) -> Scorer:
        return HistoryScorer(self.history, self.weights)
