"""Maximal marginal relevance: Carbonell and Goldstein, SIGIR 1998."""

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import diags_array
from torch import Tensor

from harness.layers.item_item import history_matrix
from harness.settings import Settings
from harness.tasks.ranking.events import Events
from harness.tasks.ranking.heldout import LIST_LENGTH, PADDING
from harness.tasks.ranking.reranker import Candidates, Reranker
from harness.tasks.ranking.view import RankingView

MOST_DENSE_ITEMS = 8192
"""A dense table of cosines is much quicker to read, where it fits."""


class MMRConfig(Settings):
    strength: float = Field(default=0.5, ge=0, le=1)
    """The weight of likeness to the items above, against 1 − strength for the model's score."""
    pool: int = Field(default=LIST_LENGTH, ge=LIST_LENGTH, le=1000)
    """How many of the model's best items it chooses from."""


class MMR(Reranker):
    """Each place goes to the item with the best balance of a high score and no likeness to those above it."""

    Config = MMRConfig
    deterministic = True

    def __init__(self, config: MMRConfig, view: RankingView) -> None:
        super().__init__(config, view)
        by_item = history_matrix(view).T.tocsr()
        self.unit_vectors = (diags_array(by_item.sum(axis=1).clip(min=1) ** -0.5) @ by_item).tocsr()
        """Items by the training users who have them, as `diversity` compares them."""

    def observe(self, events: Events, view: RankingView) -> None:
        """A new item is like no other."""
        self.unit_vectors.resize(view.n_items, self.unit_vectors.shape[1])

    def rerank(self, candidates: Candidates) -> Tensor:
        pool, strength = candidates.top(length=self.config.pool), self.config.strength
        is_empty = pool == PADDING
        scores = candidates.scores_of(pool).double()
        above_last = scores - scores.masked_fill(is_empty, torch.inf).amin(dim=1, keepdim=True)
        relevance = (above_last / above_last[:, :1]).nan_to_num(0, 0, 0)
        # Finite, so that an empty place still comes before an item that is already listed.
        merit = ((1 - strength) * relevance).masked_fill(is_empty, -2).numpy(force=True)

        items, columns = (each.numpy(force=True) for each in pool.clamp(min=0).unique(return_inverse=True))
        cosines = (self.unit_vectors[items] @ self.unit_vectors[items].T).sorted_indices()
        cosines = cosines.toarray() if len(items) <= MOST_DENSE_ITEMS else cosines
        rows, likeness, order = np.arange(len(pool)), np.zeros(merit.shape), []
        for _ in range(min(LIST_LENGTH, pool.shape[1])):
            order.append(chosen := (merit - strength * likeness).argmax(axis=1))
            merit[rows, chosen] = -np.inf
            to_chosen = cosines[columns[rows, chosen].repeat(pool.shape[1]), columns.ravel()]
            likeness = np.maximum(likeness, to_chosen.reshape(merit.shape))
        return pool.gather(1, torch.from_numpy(np.stack(order, axis=1)).to(pool.device))
