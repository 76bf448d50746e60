"""What the item-item models share. They are solved once, in SciPy, and stay on the CPU."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array, issparse
from torch import Tensor

from harness.errors import ImpossiblePairing
from harness.tasks.ranking.scorer import Scorer
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView

CELLS_PER_BLOCK = 4_000_000


class HistoryScorer(Scorer):
    """An item's score is the sum of its weights from the items in the user's history."""

    def __init__(self, history: csr_array, weights: np.ndarray | csr_array) -> None:
        self.history, self.weights = history, weights

    def block(self, users: Tensor) -> Tensor:
        scores = self.history[users.numpy(force=True)] @ self.weights
        return torch.from_numpy(scores.toarray() if issparse(scores) else scores).to(users.device)


def history_matrix(view: RankingView) -> csr_array:
    """Users by items, with a one for each training edge."""
    users, items = view.edges.users.numpy(force=True), view.edges.items.numpy(force=True)
    return csr_array((np.ones(len(users), np.float32), (users, items)), shape=(view.n_users, view.n_items))


def shared_users(history: csr_array) -> Iterator[tuple[slice, Tensor]]:
    """How many users each two items share, in dense blocks of rows."""
    by_item, n_items = history.T.tocsr(), history.shape[1]
    size = max(1, CELLS_PER_BLOCK // n_items)
    for start in range(0, n_items, size):
        rows = slice(start, start + size)
        yield rows, torch.from_numpy((by_item[rows] @ history).toarray())


def limit_items(data: TrainingData, limit: int, reason: str) -> None:
    if data.n_items > limit:
        raise ImpossiblePairing(
            f"it {reason}, so it takes at most {limit:,} items, and the data has {data.n_items:,}. "
            "Keep fewer with --set k_core=N or a date window (--set start=DATE --set end=DATE)"
        )
