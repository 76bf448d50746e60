"""EASE: Steck, Embarrassingly Shallow Autoencoders for Sparse Data, WWW 2019."""

from harness.layers.item_item import HistoryScorer, history_matrix, limit_items
from harness.layers.ridge import RidgeConfig, ridge_memory, ridge_weights
from harness.model import Model, RankingView, Scorer
from harness.tasks.ranking.training_data import TrainingData


class EASE(Model):
    """Ridge regression of each item on all the others, in closed form."""

    Config = RidgeConfig
    deterministic = True

    def __init__(self, config: RidgeConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.weights = ridge_weights(config, history_matrix(view))

    @classmethod
    def check(cls, config: RidgeConfig, data: TrainingData) -> None:
        limit_items(data)

    @classmethod
    def memory(cls, config: RidgeConfig, data: TrainingData) -> int:
        return ridge_memory(config, data.n_items) + super().memory(config, data)

    def scorer(self) -> Scorer:
        return HistoryScorer(self.view, self.weights)
