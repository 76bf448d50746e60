"""From scores to top lists at one moment: the same masking, sampling and ties for every method."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from harness.errors import Diverged
from harness.kernels.top import top_k
from harness.tasks.ranking.heldout import LIST_LENGTH, PADDING
from harness.tasks.ranking.reranker import EXCLUDED, Candidates, Reranker, TieKeys, top_lists
from harness.tasks.ranking.scorer import Scorer
from harness.tasks.ranking.training_data import SCORES_PER_BLOCK

GPU_SCORES_PER_BLOCK = 4 * SCORES_PER_BLOCK
"""Each block waits for the GPU several times, and on a shared one for every other fit's turn."""
Hidden = tuple[np.ndarray, np.ndarray]
"""The rows and items of the pairs that must not be listed."""


@dataclass(frozen=True)
class Ranker:
    """A re-ranker can reach it, so it holds nothing of the held-out events."""

    scorer: Scorer
    keys: TieKeys
    """With a key for every user."""
    hidden_from: Callable[[np.ndarray], Hidden]
    reranker: Reranker | None = None

    @property
    def n_items(self) -> int:
        return len(self.keys.items)

    @property
    def block_size(self) -> int:
        return max(1, (SCORES_PER_BLOCK if self.keys.items.is_cpu else GPU_SCORES_PER_BLOCK) // self.n_items)

    def fit_reranker(self) -> None:
        if self.reranker:
            with torch.enable_grad():
                self.reranker.fit(self.candidates_of)

    @torch.no_grad()
    def candidates_of(self, users: Tensor) -> Iterator[Candidates]:
        for block in torch.as_tensor(users, device=self.keys.items.device).long().split(self.block_size):
            scores, hidden = self.scores(block), self.hidden_from(block.numpy(force=True))
            yield Candidates(block, *self._without(scores, hidden), self._keys(self.keys.users[block]))

    def scores(self, users: Tensor) -> Tensor:
        scores, expected = self.scorer.block(users), (len(users), self.n_items)
        if tuple(scores.shape) != expected:
            raise ValueError(f"block() must return users by items, {expected}, not {tuple(scores.shape)}")
        distinct = scores[:1] if scores.stride(0) == 0 else scores
        distinct = distinct if distinct.is_floating_point() else distinct.double()
        if not (
            distinct.sum().isfinite() or distinct.isfinite().all()
        ):  # The sum is quick, but can overflow.
            raise Diverged("the model gave a score that is not finite")
        return distinct.expand(expected)

    def full(self, users: Tensor, user_keys: Tensor, scores: Tensor, hidden: Hidden) -> Tensor:
        """Lists from the whole catalogue."""
        if self.reranker is None and len(scores) > 1 and scores.stride(0) == 0:
            return self._from_shared_scores(scores[0], self._keys(user_keys), hidden)
        return finished_lists(
            Candidates(users, *self._without(scores, hidden), self._keys(user_keys)), self.reranker
        )

    def sampled(self, users: Tensor, user_keys: Tensor, scores: Tensor, candidates: np.ndarray) -> Tensor:
        items = self.tensor(candidates)
        scores = scores.gather(1, items.clamp(min=0)).masked_fill_(items == PADDING, EXCLUDED)
        return finished_lists(
            Candidates(users, items.clamp(min=0), scores, self._keys(user_keys)), self.reranker
        )

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.int64)).to(self.keys.items.device, non_blocking=True)

    def _keys(self, user_keys: Tensor) -> TieKeys:
        return TieKeys(user_keys, self.keys.items, self.keys.counts)

    def _without(self, scores: Tensor, hidden: Hidden) -> tuple[Tensor, Tensor]:
        """Which items the candidates are, and their scores."""
        items = torch.arange(scores.shape[1], device=scores.device).expand_as(scores)
        # A copy, because the scores may be the model's own memory.
        scores = scores.clone(memory_format=torch.contiguous_format)
        if len(hidden[0]):
            scores.index_put_(tuple(map(self.tensor, hidden)), scores.new_tensor(EXCLUDED))
        return items, scores

    def _from_shared_scores(self, scores: Tensor, keys: TieKeys, hidden: Hidden) -> Tensor:
        """Where everyone has the same scores, only the best few items can reach anyone's list."""
        rows, items = hidden
        depth = min(LIST_LENGTH + np.bincount(rows, minlength=1).max(), len(scores))
        is_near = scores >= top_k(scores[None], depth)[0][0, -1]
        near, is_near = is_near.nonzero().flatten(), is_near.cpu()
        matters = is_near.numpy()[items]
        columns = np.searchsorted(near.numpy(force=True), items[matters])
        _, scores = self._without(scores[near].expand(len(keys.users), -1), (rows[matters], columns))
        return top_lists(scores, near.expand_as(scores), keys, LIST_LENGTH)


def finished_lists(candidates: Candidates, reranker: Reranker | None, length: int = LIST_LENGTH) -> Tensor:
    """The model's own, or the re-ranker's if they keep its contract."""
    if reranker is None:
        return candidates.top(length=length)
    # A copy, because the re-ranker may write to the scores.
    rows, given = len(candidates.users), replace(candidates, scores=candidates.scores.clone())
    top = torch.as_tensor(reranker.rerank(candidates), device=given.scores.device)
    if top.ndim != 2 or len(top) != rows or top.is_floating_point():
        raise ValueError(
            f"rerank() must return {rows} rows of item numbers, not {top.dtype} {tuple(top.shape)}"
        )
    top = top[:, :length].long()
    is_empty, ordered = top == PADDING, top.sort(dim=1).values
    if (~is_empty & (given.scores_of(top) == EXCLUDED)).any():
        raise ValueError("rerank() listed an item that is no candidate. Return items, not their columns")
    if ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != PADDING)).any():
        raise ValueError("rerank() listed an item twice for one user")
    if (is_empty[:, :-1] & ~is_empty[:, 1:]).any():
        raise ValueError("rerank() left an empty place before an item. Pad only the end of a list")
    return top
