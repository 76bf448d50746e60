"""From a scorer to top lists: the same masking, sampling and ties for every model and re-ranker."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from torch import Tensor

from harness.errors import Diverged
from harness.tasks.base import embedding_tables
from harness.tasks.ranking.heldout import FULL, LIST_LENGTH, PADDING, SAMPLED, HeldOut, Period, seeded_keys
from harness.tasks.ranking.reranker import EXCLUDED, Candidates, Reranker
from harness.tasks.ranking.scorer import Scorer
from harness.tasks.ranking.training_data import SCORES_PER_BLOCK

MOST_TRACKED_USERS = 25_000
GPU_SCORES_PER_BLOCK = 4 * SCORES_PER_BLOCK
"""Each block waits for the GPU several times, and on a shared one for every other fit's turn."""
PROBED_USERS, PROBED_ITEMS = 8, 64


class RankingEvaluator:
    def __init__(self, period: Period, device: torch.device, reranker: Reranker | None = None) -> None:
        self.period, self.training, self.device, self.reranker = period, period.training, device, reranker
        scores = SCORES_PER_BLOCK if torch.device(device).type == "cpu" else GPU_SCORES_PER_BLOCK
        self.block_size = max(1, scores // self.training.n_items)
        # Different seeds, because a user and an item may have the same id.
        self.user_keys = self._keys(self.training.user_ids, period.split_seed + 2)
        self.item_keys = self._keys(self.training.item_ids, period.split_seed + 3)
        self._is_fitted = False

    @torch.no_grad()
    def answer(self, scorer: Scorer, part: HeldOut, scopes: Sequence[str]) -> dict[str, np.ndarray]:
        """Each evaluated user's top list among `sampled/` candidates or the `full/` catalogue."""
        if self.reranker and not self._is_fitted:
            with torch.enable_grad():
                self.reranker.fit(partial(self._new_to, scorer))
            self._is_fitted = True
        is_validation = part is self.period.valid or part is self.tracked_part
        if scorer.after and not is_validation and (items := self._validation_items()) is not None:
            scorer = scorer.after(items)
        length = min(LIST_LENGTH, self.training.n_items)
        lists = {scope: np.full((len(part.users), length), PADDING, dtype=np.int32) for scope in scopes}
        for rows, scope, candidates in self._blocks(scorer, part, scopes):
            top = self._rerank(candidates) if self.reranker else candidates.top()
            lists[scope][rows, : min(top.shape[1], length)] = top[:, :length].cpu().numpy()
        return lists

    @cached_property
    def tracked_part(self) -> HeldOut | None:
        return self.period.valid and self.period.valid.sample(MOST_TRACKED_USERS)

    def unseen(self, users: np.ndarray, with_validation: bool = False) -> HeldOut:
        """A part to rank that hides these users' training items."""
        seen = self.training.off_limits
        if with_validation and (valid := self.period.valid):
            rows, items = valid.targets.nonzero()
            seen = seen + csr_array(
                (np.ones(len(rows), dtype=bool), (valid.users[rows], items)), shape=seen.shape
            )
        return HeldOut(users, seen[users], seen[users])

    def probe(self, scorer: Scorer) -> Tensor:
        users = self._tensor(np.linspace(0, self.training.n_users - 1, PROBED_USERS))
        return self._scores(scorer, users)[:, :: -(-self.training.n_items // PROBED_ITEMS)].double()

    def outputs(self, scorer: Scorer, answers: dict[str, np.ndarray]) -> dict[str, pd.DataFrame]:
        assert self.period.test is not None
        embeddings = embedding_tables(scorer.embeddings(), self.training.user_ids, self.training.item_ids)
        return {"lists": self.list_table(self.period.test.users, answers[FULL])} | embeddings

    def list_table(self, users: np.ndarray, lists: np.ndarray) -> pd.DataFrame:
        rows, places = np.nonzero(lists != PADDING)
        user_ids, item_ids = self.training.user_ids[users[rows]], self.training.item_ids[lists[rows, places]]
        return pd.DataFrame({"user": user_ids, "item": item_ids, "rank": places + 1})

    def _validation_items(self) -> Tensor | None:
        """Each user's, or -1. None unless they have at most one, since the order of several is not kept."""
        if (valid := self.period.valid) is None or valid.targets.nnz != len(valid.users):
            return None
        items = np.full(self.training.n_users, PADDING)
        items[valid.users] = valid.targets.indices
        return self._tensor(items)

    def _new_to(self, scorer: Scorer, users: Tensor) -> Iterator[Candidates]:
        part = self.unseen(torch.as_tensor(users).numpy(force=True))
        return (candidates for _, _, candidates in self._blocks(scorer, part, [FULL]))

    @torch.no_grad()
    def _blocks(
        self, scorer: Scorer, part: HeldOut, scopes: Sequence[str]
    ) -> Iterator[tuple[slice, str, Candidates]]:
        sampled = part.candidate_blocks(self.block_size) if SAMPLED in scopes else iter(())
        for start in range(0, len(part.users), self.block_size):
            rows = slice(start, start + self.block_size)
            users = self._tensor(part.users[rows])
            scores, keys = self._scores(scorer, users), (self.user_keys[users], self.item_keys)
            for scope in scopes:
                found = (
                    self._among(scores, next(sampled))
                    if scope == SAMPLED
                    else self._without(scores, part.masked[rows])
                )
                yield rows, scope, Candidates(users, *found, keys)

    def _scores(self, scorer: Scorer, users: Tensor) -> Tensor:
        scores = scorer.block(users)
        expected = (len(users), self.training.n_items)
        if tuple(scores.shape) != expected:
            raise ValueError(f"block() must return users by items, {expected}, not {tuple(scores.shape)}")
        scores = scores if scores.is_floating_point() else scores.double()
        if not (scores.sum().isfinite() or scores.isfinite().all()):  # The sum is quick, but can overflow.
            raise Diverged("the model gave a score that is not finite")
        return scores

    def _among(self, scores: Tensor, sampled: np.ndarray) -> tuple[Tensor, Tensor]:
        """Which items the candidates are, and their scores."""
        items = self._tensor(sampled)
        return items.clamp(min=0), scores.gather(1, items.clamp(min=0)).masked_fill_(
            items == PADDING, EXCLUDED
        )

    def _without(self, scores: Tensor, hidden: csr_array) -> tuple[Tensor, Tensor]:
        masked = tuple(self._tensor(side) for side in hidden.nonzero())
        items = torch.arange(scores.shape[1], device=self.device).expand_as(scores)
        # Out of place, because the scores may be the model's own memory.
        return items, scores.index_put(masked, scores.new_tensor(EXCLUDED))

    def _rerank(self, candidates: Candidates) -> Tensor:
        assert self.reranker is not None
        # A copy, because the re-ranker may write to the scores.
        rows, given = len(candidates.users), replace(candidates, scores=candidates.scores.clone())
        top = torch.as_tensor(self.reranker.rerank(candidates), device=self.device)
        if top.ndim != 2 or len(top) != rows or top.is_floating_point():
            raise ValueError(
                f"rerank() must return {rows} rows of item numbers, not {top.dtype} {tuple(top.shape)}"
            )
        top = top[:, :LIST_LENGTH].long()
        is_empty, ordered = top == PADDING, top.sort(dim=1).values
        if (~is_empty & (given.scores_of(top) == EXCLUDED)).any():
            raise ValueError("rerank() listed an item that is no candidate. Return items, not their columns")
        if ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != PADDING)).any():
            raise ValueError("rerank() listed an item twice for one user")
        if (is_empty[:, :-1] & ~is_empty[:, 1:]).any():
            raise ValueError("rerank() left an empty place before an item. Pad only the end of a list")
        return top

    def _keys(self, ids: np.ndarray, seed: int) -> Tensor:
        return self._tensor(seeded_keys(pd.Series(ids), seed).view(np.int64))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.int64)).to(self.device, non_blocking=True)
