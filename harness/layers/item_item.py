"""What the item-item models share. They are solved once, in SciPy, and stay on the CPU."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, issparse
from torch import Tensor
from torch.nn.functional import pad

from harness.errors import ImpossiblePairing
from harness.kernels.top import top_k
from harness.tasks.ranking.events import Events
from harness.tasks.ranking.histories import pair_matrix
from harness.tasks.ranking.scorer import Scorer
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView

CELLS_PER_BLOCK = 4_000_000
MAX_ITEMS = 1_000_000


class HistoryScorer(Scorer):
    """An item's score is the sum of its weights from the items in the user's history.

    Items that came after the weights were solved have none.
    """

    def __init__(self, view: RankingView, weights: Any) -> None:
        self.view, self.weights, self.n_solved = view, weights, view.n_items

    def observe(self, events: Events, view: RankingView) -> None:
        self.view = view

    def history(self, users: np.ndarray) -> csr_array:
        return self.view.histories.matrix(users, self.n_solved)

    def block(self, users: Tensor) -> Tensor:
        product = self.history(users.numpy(force=True)) @ self.weights
        scores = torch.from_numpy(product.toarray() if issparse(product) else product)
        return with_new_items(scores, self.view).to(users.device)


def with_new_items(scores: Tensor, view: RankingView) -> Tensor:
    """Zeros for the items that the view has past the last column."""
    return pad(scores, (0, view.n_items - scores.shape[1])) if view.n_items > scores.shape[1] else scores


def history_matrix(view: RankingView) -> csr_array:
    """Users by items, with a one for each training edge."""
    users, items = view.edges.users.numpy(force=True), view.edges.items.numpy(force=True)
    return pair_matrix(users, items, (view.n_users, view.n_items))


def products(left: csr_array, right: csr_array) -> Iterator[tuple[slice, Tensor]]:
    """leftᵀ · right in dense blocks of rows. For histories, that is how many users each two items share."""
    by_item = left.T.tocsr()
    for rows in row_blocks(left.shape[1], right.shape[1]):
        yield rows, torch.from_numpy((by_item[rows] @ right).toarray())


def largest_entries(block: Tensor, count: int) -> csr_array:
    """Of each row."""
    values, columns = top_k(block, count := min(count, block.shape[1]))
    starts = np.arange(len(block) + 1, dtype=np.int32) * count
    entries = csr_array(
        (values.numpy().ravel(), columns.int().numpy().ravel(), starts), shape=tuple(block.shape)
    )
    entries.eliminate_zeros()
    return entries


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    size = max(1, CELLS_PER_BLOCK // columns)
    return (slice(start, start + size) for start in range(0, rows, size))


def limit_items(data: TrainingData) -> None:
    if data.n_items > MAX_ITEMS:
        raise ImpossiblePairing(
            f"it compares every two items, so it takes at most {MAX_ITEMS:,} items, and the data has "
            f"{data.n_items:,}. Keep fewer with --set k_core=N or a date window (--set start=DATE "
            "--set end=DATE)"
        )
