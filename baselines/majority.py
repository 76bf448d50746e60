"""The commonest rating for everyone: perfectly fair, and the accuracy that a learned model has to beat."""

import torch
from torch import Tensor

from harness.model import Model
from harness.tasks.rating.view import Pairs, RatingScorer


class ConstantScorer(RatingScorer):
    def __init__(self, row: Tensor) -> None:
        self.row = row

    def logits(self, pairs: Pairs) -> Tensor:
        return self.row.expand(len(pairs), -1)


class Majority(Model):
    """Predicts the training set's distribution of ratings for every pair."""

    task = "rating"
    deterministic = True

    def scorer(self) -> RatingScorer:
        return ConstantScorer(torch.bincount(self.view.labels, minlength=self.view.n_classes).log())
