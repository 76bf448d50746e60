"""A model's candidates for very many users, without a score for every user and item if it can be."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from harness.tasks.ranking.heldout import LIST_LENGTH
from harness.tasks.ranking.ranker import Ranker
from harness.tasks.ranking.reranker import EXCLUDED, Candidates
from harness.tasks.ranking.scorer import Shortlist
from harness.tasks.ranking.training_data import TrainingData

USERS_PER_BLOCK = 512
FEWEST_SPARED = 4
"""A catalogue has to be this many times as large as the candidates, or all of it is scored."""


@dataclass(frozen=True)
class Shortlists:
    """Each user's own shortlist, and each group's best of the items that everyone has in one order."""

    ranker: Ranker
    training: TrainingData

    @torch.no_grad()
    def candidates_of(self, users: Tensor) -> Iterator[Candidates]:
        groups, users = self.training.item_groups, torch.as_tensor(users).long()
        codes = groups.codes if groups else np.zeros(self.training.n_items, dtype=np.int64)
        is_large = self.training.n_items > FEWEST_SPARED * LIST_LENGTH * (codes.max() + 1)
        if not is_large or (first := self._shortlist(users[:1].repeat(2))) is None:
            yield from self.ranker.candidates_of(users)
            return
        order = first.shared.argsort(descending=True, stable=True).numpy()
        by_group = [order[codes[order] == code] for code in np.unique(codes)]
        hidden = self.training.hidden
        lengths = np.diff(hidden.indptr)[users.numpy()]

        @torch.no_grad()
        def block(rows: np.ndarray) -> Candidates:
            depth = LIST_LENGTH + int(lengths[rows].max())
            common = torch.from_numpy(np.sort(np.concatenate([items[:depth] for items in by_group])))
            return self._candidates(users[rows], common, hidden[users[rows].numpy()])

        # Users with as many hidden items share a block, since each of those takes another column.
        blocks = np.array_split(lengths.argsort(stable=True), -(-len(users) // USERS_PER_BLOCK))
        with _single_threaded() as threads, ThreadPoolExecutor(threads) as pool:
            ahead: deque[Future[Candidates]] = deque()
            for rows in blocks:
                ahead.append(pool.submit(block, rows))
                if len(ahead) > threads:
                    yield ahead.popleft().result()
            yield from (each.result() for each in ahead)

    def _shortlist(self, users: Tensor) -> Shortlist | None:
        if hasattr(self.ranker.scorer, "shortlist"):
            return self.ranker.scorer.shortlist(users)
        scores = self.ranker.scores(users)
        if scores.stride(0) and len(users) > 1:
            return None
        return Shortlist(users[:, None][:, :0], scores[:, :0], scores[0], scores.new_zeros(len(users), 1))

    def _candidates(self, users: Tensor, common: Tensor, hidden: csr_array) -> Candidates:
        own = self._shortlist(users)
        assert own is not None
        # The last column takes what is written for the items that are not among the common ones.
        columns = torch.full((self.training.n_items,), len(common)).index_put_(
            (common,), torch.arange(len(common))
        )
        scores = own.offsets + own.shared[torch.cat([common, common[:1]])]
        scores.scatter_(1, columns[own.items], EXCLUDED)
        items = torch.cat([own.items, common.expand(len(users), -1)], dim=1)
        scores = torch.cat([own.scores, scores[:, :-1]], dim=1)
        is_hidden = hidden[np.arange(len(users)).repeat(items.shape[1]), items.numpy().ravel()]
        scores.masked_fill_(torch.from_numpy(is_hidden).view_as(items), EXCLUDED)
        keys = self.ranker.keys._replace(users=self.ranker.keys.users[users])
        return Candidates(users, items, scores, keys)


@contextmanager
def _single_threaded() -> Iterator[int]:
    """Each block's operations are too small to share. Gives the number of threads that torch had."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield threads
    finally:
        torch.set_num_threads(threads)
