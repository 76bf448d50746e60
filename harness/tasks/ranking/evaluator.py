"""The one evaluator of every ranking model."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from harness.data.groups import T2H
from harness.errors import Diverged
from harness.tasks.base import Evaluation
from harness.tasks.embeddings import embedding_tables
from harness.tasks.ranking.heldout import PADDING, HeldOut
from harness.tasks.ranking.metrics import LIST_LENGTH, score_lists
from harness.tasks.ranking.prepared import RankingData
from harness.tasks.ranking.scorer import Scorer
from harness.tasks.ranking.split import seeded_keys
from harness.tasks.ranking.toplists import EXCLUDED, merge_by_quota, top_lists

SCORES_PER_BLOCK = 4_000_000
TRACKED = ("ndcg_20", "hr_20", "rhr", "rnd")


class RankingEvaluator:
    reports_final_epoch = False

    def __init__(
        self, data: RankingData, device: torch.device, quota: bool = False, block_size: int | None = None
    ) -> None:
        self.data, self.device, self.quota = data, device, quota
        self.block_size = block_size or max(1, SCORES_PER_BLOCK // data.training.n_items)
        self.modes = ["sampled", "full"] if data.protocol == "paper" else ["full"]
        # Different seeds, because a user and an item may have the same id.
        self.user_keys = self._keys(data.user_ids, data.settings.split_seed + 2)
        self.item_keys = self._keys(data.item_ids, data.settings.split_seed + 3)

    def track(self, scorer: Scorer) -> dict[str, float]:
        metrics = self._evaluate(scorer, self.data.valid, [self.data.mode]).metrics
        return {name: value for name, value in metrics.items() if name.rpartition("/")[2] in TRACKED}

    def merit(self, tracked: dict[str, float]) -> float:
        return tracked[self.data.accuracy_metric]

    def validate(self, scorer: Scorer) -> dict[str, float]:
        return self._evaluate(scorer, self.data.valid, self.modes).metrics

    def test(self, scorer: Scorer) -> Evaluation:
        return self._evaluate(scorer, self.data.test, self.modes)

    def outputs(self, scorer: Scorer) -> dict[str, pd.DataFrame]:
        data = self.data
        lists = self.rank(scorer, data.test, ["full"])["full"]
        rows, places = np.nonzero(lists != PADDING)
        users, items = data.user_ids[data.test.users[rows]], data.item_ids[lists[rows, places]]
        outputs = {"lists": pd.DataFrame({"user": users, "item": items, "rank": places + 1})}
        # Parquet keeps this, so that an audit of the file uses the split that the lists were made for.
        outputs["lists"].attrs["split"] = data.settings.model_dump(mode="json")
        return outputs | embedding_tables(scorer.embeddings(), data.user_ids, data.item_ids)

    @torch.no_grad()
    def rank(self, scorer: Scorer, part: HeldOut, modes: list[str]) -> dict[str, np.ndarray]:
        """Each evaluated user's top list among `sampled` candidates or the `full` catalogue."""
        length = min(LIST_LENGTH, self.data.training.n_items)
        lists = {mode: np.full((len(part.users), length), PADDING, dtype=np.int32) for mode in modes}
        for start in range(0, len(part.users), self.block_size):
            rows = slice(start, start + self.block_size)
            users = self._tensor(part.users[rows])
            scores = self._scores(scorer, users)
            for mode in modes:
                top = self._top(*self._candidates(scores, part, rows, mode), users)
                lists[mode][rows, : top.shape[1]] = top.cpu().numpy()
        return lists

    def _evaluate(self, scorer: Scorer, part: HeldOut, modes: list[str]) -> Evaluation:
        scored = [
            score_lists(lists, part.targets, self.data.training.groups, f"{mode}/")
            for mode, lists in self.rank(scorer, part, modes).items()
        ]
        users = pd.DataFrame({"user": self.data.user_ids[part.users]})
        return Evaluation(
            {name: value for each in scored for name, value in each.metrics.items()},
            pd.concat([users, *(each.details for each in scored)], axis=1),
        )

    def _scores(self, scorer: Scorer, users: Tensor) -> Tensor:
        scores = scorer.block(users)
        expected = (len(users), self.data.training.n_items)
        if tuple(scores.shape) != expected:
            raise ValueError(f"block() must return users by items, {expected}, not {tuple(scores.shape)}")
        scores = scores if scores.is_floating_point() else scores.double()
        if not torch.stack(scores.aminmax()).isfinite().all():
            raise Diverged("the model gave a score that is not finite")
        return scores

    def _candidates(self, scores: Tensor, part: HeldOut, rows: slice, mode: str) -> tuple[Tensor, Tensor]:
        """The candidates' scores, and which items they are."""
        if mode == "sampled":
            assert part.candidates is not None
            items = self._tensor(part.candidates[rows])
            return scores.gather(1, items.clamp(min=0)).masked_fill_(items == PADDING, EXCLUDED), items
        masked = tuple(self._tensor(side) for side in part.masked[rows].nonzero())
        items = torch.arange(scores.shape[1], device=self.device).expand_as(scores)
        # Out of place, because the scores may be the model's own memory.
        return scores.index_put(masked, scores.new_tensor(EXCLUDED)), items

    def _top(self, scores: Tensor, items: Tensor, users: Tensor) -> Tensor:
        keys = (self.user_keys[users], self.item_keys)
        if not self.quota:
            return top_lists(scores, items, *keys, LIST_LENGTH)
        is_rising = np.asarray(self.data.training.groups == T2H)
        listed_rising = torch.tensor(is_rising, device=self.device)[items]
        rising, others = (
            top_lists(scores.masked_fill(hidden, EXCLUDED), items, *keys, LIST_LENGTH)
            for hidden in (~listed_rising, listed_rising)
        )
        return merge_by_quota(rising, others, float(is_rising.mean()))

    def _keys(self, ids: np.ndarray, seed: int) -> Tensor:
        return self._tensor(seeded_keys(pd.Series(ids), seed).view(np.int64))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.int64)).to(self.device)
