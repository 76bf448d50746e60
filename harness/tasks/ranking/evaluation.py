"""Make the lists of a held-out part: at once, or step by step while the model observes a stream."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from harness.tasks.base import embedding_tables
from harness.tasks.ranking.heldout import (
    FULL,
    LIST_LENGTH,
    PADDING,
    SAMPLED,
    HeldOut,
    Period,
    Stream,
    seeded_keys,
)
from harness.tasks.ranking.ranker import Hidden, Ranker
from harness.tasks.ranking.replay import Replay
from harness.tasks.ranking.reranker import Reranker, TieKeys
from harness.tasks.ranking.scorer import Scorer
from harness.tasks.ranking.training_data import Features, TrainingData
from harness.tasks.ranking.view import RankingView

MOST_TRACKED_LISTS = 25_000
MOST_TRACKED_STEPS = 100
"""In choosing an epoch, unless the scorer has `tracked_steps` of its own."""
PROBED_USERS, PROBED_ITEMS = 8, 64


class RankingEvaluator:
    def __init__(
        self,
        period: Period,
        device: torch.device,
        reranker: Reranker | None = None,
        features: Features | None = None,
    ) -> None:
        self.period, self.training, self.device = period, period.training, torch.device(device)
        self.reranker, self.features = reranker, features
        self._is_fitted = False

    @torch.no_grad()
    def answer(self, scorer: Scorer, part: HeldOut, scopes: Sequence[str]) -> dict[str, np.ndarray]:
        """Each row's top list among `sampled/` candidates or the `full/` catalogue."""
        length = min(LIST_LENGTH, part.targets.shape[1])
        lists = {scope: np.full((len(part.users), length), PADDING, dtype=np.int32) for scope in scopes}
        user_keys = self._keys_of(part.stream).users[self._tensor(part.users)]
        for ranker, first, end in self._steps(scorer, part) if part.stream else self._at_once(scorer, part):
            size = ranker.block_size
            sampled = part.candidate_blocks(size) if SAMPLED in scopes else iter(())
            for start in range(first, end, size):
                rows = slice(start, min(start + size, end))
                # The view's last user stands for those who are new.
                users = np.minimum(part.users[rows], len(ranker.keys.users) - 1)
                block = ranker.tensor(users)
                scores, keys = ranker.scores(block), user_keys[rows].clone()
                for scope in scopes:
                    if scope == SAMPLED:
                        top = ranker.sampled(block, keys, scores, next(sampled))
                    else:
                        hidden = (
                            ranker.hidden_from(users) if part.masked is None else part.masked[rows].nonzero()
                        )
                        top = ranker.full(block, keys, scores, hidden)
                    lists[scope][rows, : min(top.shape[1], length)] = top[:, :length].cpu().numpy()
        return lists

    @cached_property
    def tracked_part(self) -> HeldOut | None:
        """A copy even where it has every list, since it is replayed in fewer steps."""
        return self.period.valid and replace(self.period.valid.sample(MOST_TRACKED_LISTS))

    def probe(self, scorer: Scorer) -> Tensor:
        users = self._tensor(np.linspace(0, self.training.n_users - 1, PROBED_USERS))
        return self.ranker(scorer).scores(users)[:, :: -(-self.training.n_items // PROBED_ITEMS)].double()

    def embeddings(self, scorer: Scorer) -> dict[str, pd.DataFrame]:
        assert self.period.test is not None
        training, vectors = self.training, scorer.embeddings()
        if vectors and self.period.test.stream:  # A scorer that observes has later vertices too.
            vectors = vectors[0][: training.n_users], vectors[1][: training.n_items]
        return embedding_tables(vectors, training.user_ids, training.item_ids)

    def outputs(self, scorer: Scorer, answers: dict[str, np.ndarray]) -> dict[str, pd.DataFrame]:
        assert self.period.test is not None
        return {"lists": self.list_table(self.period.test, answers[FULL])} | self.embeddings(scorer)

    def list_table(self, part: HeldOut, lists: np.ndarray) -> pd.DataFrame:
        rows, places = np.nonzero(lists != PADDING)
        items = (part.stream or self.training).item_ids[lists[rows, places]]
        table = pd.DataFrame({"user": part.user_ids(self.training)[rows], "item": items, "rank": places + 1})
        if part.stream and self.training.is_live and part.stream.times is not None:
            assert part.observed is not None
            table.insert(0, "step", np.unique(part.observed, return_inverse=True)[1][rows] + 1)
            table.insert(1, "time", pd.to_datetime(part.stream.times[part.observed[rows]], utc=True))
        return table

    def _at_once(self, scorer: Scorer, part: HeldOut) -> Iterator[tuple[Ranker, int, int]]:
        ranker = self.ranker(scorer)
        if not self._is_fitted:
            ranker.fit_reranker()
            self._is_fitted = True
        yield ranker, 0, len(part.users)

    def _steps(self, scorer: Any, part: HeldOut) -> Iterator[tuple[Ranker, int, int]]:
        """A ranker for each step, with the rows that are its own."""
        stream, observed = part.stream, part.observed
        assert stream is not None and observed is not None
        replay = Replay(self.training, stream, self.device, self.features)
        firsts = np.unique(observed, return_index=True)[1]
        if part is self.tracked_part:
            most = getattr(scorer, "tracked_steps", MOST_TRACKED_STEPS)
            firsts = np.unique(firsts[np.arange(most) * len(firsts) // most])
        all_keys = self._keys_of(stream)
        user_keys = item_keys = all_keys.users[:0]
        for first, end in pairwise([*firsts.tolist(), len(observed)]):
            events, view = replay.advance(int(observed[first])), replay.view()
            if len(user_keys) != view.n_users:
                user_keys = _padded(all_keys.users[: replay.n_users], view.n_users)
            if len(item_keys) != view.n_items:
                item_keys = _padded(all_keys.items[: replay.n_items], view.n_items)
            keys = TieKeys(user_keys, item_keys, view.item_counts.clone() if view.is_live else None)
            ranker = Ranker(scorer, keys, partial(_hidden_in_view, view, replay.n_items), self.reranker)
            if self.reranker:
                self.reranker.observe(events, replay.view())
            scorer.observe(events, view)
            ranker.fit_reranker()
            yield ranker, first, end

    def ranker(self, scorer: Scorer) -> Ranker:
        """As the training data leaves it."""
        return Ranker(scorer, self._tie_keys, partial(_hidden_in_training, self.training), self.reranker)

    @cached_property
    def _tie_keys(self) -> TieKeys:
        return tie_keys(self.training, self.period.split_seed, self.device)

    def _keys_of(self, stream: Stream | None) -> TieKeys:
        return tie_keys(stream, self.period.split_seed, self.device) if stream else self._tie_keys

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.int64)).to(self.device, non_blocking=True)


def tie_keys(known: TrainingData | Stream, seed: int, device: torch.device | str = "cpu") -> TieKeys:
    # Different seeds, because a user and an item may have the same id.
    users, items = (
        seeded_keys(pd.Series(known.user_ids), seed + 2),
        seeded_keys(pd.Series(known.item_ids), seed + 3),
    )
    return TieKeys(*(torch.from_numpy(keys.astype(np.int64)).to(device) for keys in (users, items)))


def _hidden_in_training(training: TrainingData, users: np.ndarray) -> Hidden:
    return training.hidden[users].nonzero()


def _hidden_in_view(view: RankingView, n_candidates: int, users: np.ndarray) -> Hidden:
    rows, items = (users[:0], users[:0]) if view.keeps_repeats else view.histories.of(users)[:2]
    if view.first_item:
        return rows, items
    # With one vertex set, neither they themselves nor the view's newcomer.
    everyone, newcomers = np.arange(len(users)), np.arange(n_candidates, view.n_items)
    rows = np.concatenate([rows, everyone, everyone.repeat(len(newcomers))])
    return rows, np.concatenate([items, users, np.tile(newcomers, len(users))])


def _padded(keys: Tensor, size: int) -> Tensor:
    """A copy, which shares no memory with the keys of later vertices."""
    return torch.cat([keys, keys.new_zeros(size - len(keys))])
