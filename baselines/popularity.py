"""Popularity: the same list for everyone, which a learned model has to beat."""

from torch import Tensor

from harness.model import Model, Scorer


class ItemScorer(Scorer):
    """One score an item, whoever the user is."""

    def __init__(self, scores: Tensor) -> None:
        self.scores = scores

    def block(self, users: Tensor) -> Tensor:
        return self.scores.expand(len(users), -1)


class Popularity(Model):
    """Items by their number of events."""

    deterministic = True

    def scorer(self) -> Scorer:
        return ItemScorer(self.view.item_counts.float())
