"""Item-based nearest neighbours: Deshpande and Karypis, ACM TOIS 2004, with a shrunk cosine."""

import torch
from pydantic import Field
from scipy.sparse import vstack

from harness.layers.item_item import HistoryScorer, history_matrix, largest_entries, limit_items, products
from harness.model import Model, Scorer, Settings
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView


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
        history = history_matrix(view)
        norms = torch.from_numpy(history.sum(axis=0)).clamp(min=1).sqrt()
        blocks = []
        for rows, counts in products(history, history):
            similarity = counts.div_(torch.outer(norms[rows], norms).add_(config.shrinkage))
            similarity.diagonal(rows.start).zero_()
            blocks.append(largest_entries(similarity, config.neighbours))
        self.weights = vstack(blocks).T.tocsr()

    @classmethod
    def check(cls, config: ItemKNNConfig, data: TrainingData) -> None:
        limit_items(data)

    @classmethod
    def memory(cls, config: ItemKNNConfig, data: TrainingData) -> int:
        return 30 * data.n_items * config.neighbours + super().memory(config, data)

    def scorer(self) -> Scorer:
        return HistoryScorer(self.view, self.weights)
