"""From a scorer to each held-out rating's probabilities."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from harness.errors import Diverged
from harness.tasks.base import embedding_tables
from harness.tasks.rating.task import RatingTask
from harness.tasks.rating.training_data import Period, Ratings
from harness.tasks.rating.view import Pairs, RatingScorer

PROBED_RATINGS = 100


class RatingEvaluator:
    def __init__(self, period: Period, device: torch.device) -> None:
        self.period, self.device, self.tracked_part = period, device, period.valid

    def answer(self, scorer: RatingScorer, part: Ratings, scopes: Sequence[str]) -> dict[str, np.ndarray]:
        pairs = self._valid_pairs if part is self.period.valid else self._pairs(part)
        logits, expected = scorer.logits(pairs), (len(pairs), len(self.period.classes))
        if tuple(logits.shape) != expected:
            raise ValueError(f"logits() must return pairs by classes, {expected}, not {tuple(logits.shape)}")
        # The kernel rounds the last few pairs differently from the rest, which would break ties in float32.
        probabilities = logits.T.double().softmax(0).float().numpy(force=True).T
        if not np.isfinite(probabilities).all():
            raise Diverged("the model gave a score that is not finite")
        return {"": probabilities}

    def probe(self, scorer: RatingScorer) -> torch.Tensor:
        return torch.tensor(self.answer(scorer, self.period.valid, [""])[""][:PROBED_RATINGS]).double()

    def outputs(self, scorer: RatingScorer, answers: dict[str, np.ndarray]) -> dict[str, pd.DataFrame]:
        period = self.period
        predictions = RatingTask().answers_of(period, period.test, answers[""]).table()
        predictions.insert(1, "item", period.item_ids[period.test.items])
        return {"predictions": predictions} | self.embeddings(scorer)

    def embeddings(self, scorer: RatingScorer) -> dict[str, pd.DataFrame]:
        return embedding_tables(scorer.embeddings(), self.period.user_ids, self.period.item_ids)

    @cached_property
    def _valid_pairs(self) -> Pairs:
        return self._pairs(self.period.valid)

    def _pairs(self, part: Ratings) -> Pairs:
        users, items = (torch.tensor(side, device=self.device) for side in (part.users, part.items))
        return Pairs(users, items, self.period.training.n_users, self.period.training.n_items)
