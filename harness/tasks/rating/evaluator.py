"""The one evaluator of every rating model."""

from functools import cached_property

import numpy as np
import pandas as pd
import torch

from harness.errors import Diverged
from harness.tasks.base import Evaluation
from harness.tasks.embeddings import embedding_tables
from harness.tasks.rating import metrics
from harness.tasks.rating.prepared import RatingData, class_name, group_labels
from harness.tasks.rating.resampling import PROBABILITY
from harness.tasks.rating.scorer import Pairs, RatingScorer
from harness.tasks.rating.training_data import Ratings


class RatingEvaluator:
    reports_final_epoch = True

    def __init__(self, data: RatingData, device: torch.device) -> None:
        self.data, self.device = data, device

    def track(self, scorer: RatingScorer) -> dict[str, float]:
        probabilities = self._probabilities(scorer, self._valid_pairs)
        by_group = self._by_group(self.data.valid, probabilities.argmax(axis=1))
        return {"accuracy": float(metrics.accuracy(by_group)), "eo_gap": float(metrics.eo_gap(by_group))}

    def merit(self, tracked: dict[str, float]) -> float | None:
        """The fairest epoch above the accuracy floor is selected."""
        return -tracked["eo_gap"] if tracked["accuracy"] > (self.data.settings.accuracy_floor or 0) else None

    def validate(self, scorer: RatingScorer) -> dict[str, float]:
        return self._metrics(self.data.valid, self._probabilities(scorer, self._valid_pairs))

    def test(self, scorer: RatingScorer) -> Evaluation:
        probabilities = self._probabilities(scorer, self._test_pairs)
        return Evaluation(self._metrics(self.data.test, probabilities), self._details(probabilities))

    def outputs(self, scorer: RatingScorer) -> dict[str, pd.DataFrame]:
        data = self.data
        predictions = self._details(self._probabilities(scorer, self._test_pairs))
        predictions.insert(1, "item", data.item_ids[data.test.items])
        outputs = {"predictions": predictions}
        return outputs | embedding_tables(scorer.embeddings(), data.user_ids, data.item_ids)

    def _probabilities(self, scorer: RatingScorer, pairs: Pairs) -> np.ndarray:
        logits, expected = scorer.logits(pairs), (len(pairs), len(self.data.classes))
        if tuple(logits.shape) != expected:
            raise ValueError(f"logits() must return pairs by classes, {expected}, not {tuple(logits.shape)}")
        # The kernel rounds the last few pairs differently from the rest, which would break ties in float32.
        probabilities = logits.T.double().softmax(0).float().numpy(force=True).T
        if not np.isfinite(probabilities).all():
            raise Diverged("the model gave a score that is not finite")
        return probabilities

    def _by_group(self, part: Ratings, predictions: np.ndarray) -> np.ndarray:
        training = self.data.training
        groups = training.groups[part.users]
        return metrics.tally(groups, training.n_groups, part.labels, predictions, training.n_classes)

    def _metrics(self, part: Ratings, probabilities: np.ndarray) -> dict[str, float]:
        data, predictions = self.data, probabilities.argmax(axis=1)
        users, rows = np.unique(part.users, return_inverse=True)
        by_user = metrics.tally(rows, len(users), part.labels, predictions, len(data.classes))
        by_group = self._by_group(part, predictions)
        found = {
            "accuracy": float(metrics.accuracy(by_group)),
            "auroc": metrics.auroc(probabilities, part.labels, rows, np.ones((1, len(users)))).item(),
            "eo_gap": float(metrics.eo_gap(by_group)),
            "eo_gap_floor": metrics.eo_gap_floor(
                by_user, data.training.groups[users], data.settings.split_seed
            ),
        }
        labels = group_labels(data.group_names)
        for kind, rates in zip(("tpr", "tnr"), metrics.rates(by_group), strict=True):
            for group, label in np.argwhere(np.isfinite(rates)):
                found[f"{kind}/{labels[group]}/{class_name(data.classes[label])}"] = float(
                    rates[group, label]
                )
        return found

    def _details(self, probabilities: np.ndarray) -> pd.DataFrame:
        data, test = self.data, self.data.test
        columns = {
            "user": data.user_ids[test.users],
            "group": data.group_names[data.training.groups[test.users]],
            "rating": data.classes[test.labels],
            "predicted": data.classes[probabilities.argmax(axis=1)],
        }
        names = [PROBABILITY + class_name(rating) for rating in data.classes]
        return pd.DataFrame(columns | dict(zip(names, probabilities.T, strict=True)))

    @cached_property
    def _valid_pairs(self) -> Pairs:
        return self._pairs(self.data.valid)

    @cached_property
    def _test_pairs(self) -> Pairs:
        return self._pairs(self.data.test)

    def _pairs(self, part: Ratings) -> Pairs:
        users, items = (torch.tensor(side, device=self.device) for side in (part.users, part.items))
        return Pairs(users, items, self.data.training.n_users, self.data.training.n_items)
