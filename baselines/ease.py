"""EASE: Steck, Embarrassingly Shallow Autoencoders for Sparse Data, WWW 2019."""

from typing import Any

import numpy as np
from pydantic import Field
from scipy.linalg import inv

from harness.layers.item_item import HistoryScorer, history_matrix, limit_items, shared_users
from harness.model import Model, Scorer, Settings
from harness.tasks.ranking.view import RankingView

MAX_ITEMS = 25_000


class EASEConfig(Settings):
    ridge: float = Field(default=500.0, ge=1, le=1e9)
    """λ, the L2 penalty on the weights. It also keeps the inversion stable in float32."""


class EASE(Model):
    """Ridge regression of each item on all the others, in closed form."""

    Config = EASEConfig
    deterministic = True

    def __init__(self, config: EASEConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.history = history_matrix(view)
        gram = np.empty((view.n_items, view.n_items), dtype=np.float32)
        for rows, counts in shared_users(self.history):
            gram[rows] = counts.numpy()
        np.fill_diagonal(gram, gram.diagonal() + config.ridge)
        # LAPACK can work in place on the column-major view, which holds the same symmetric matrix.
        self.weights = inv(gram.T, overwrite_a=True, check_finite=False).T
        self.weights /= -self.weights.diagonal()
        np.fill_diagonal(self.weights, 0)

    @classmethod
    def check(cls, config: Any, data: Any) -> None:
        limit_items(data, MAX_ITEMS, "inverts a dense items-by-items matrix")

    @classmethod
    def memory(cls, config: Any, data: Any) -> int:
        return 6 * data.n_items**2 + super().memory(config, data)

    def scorer(self) -> Scorer:
        return HistoryScorer(self.history, self.weights)
