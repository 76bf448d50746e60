"""Whether the lists hold what their users went on to choose."""

from typing import ClassVar

import numpy as np

from harness.tasks.metric import Direction, Metric
from harness.tasks.ranking.lists import DISCOUNT, Lists


class AtCutoff(Metric):
    """`{k}` in a subclass's docstring stands for the cut-off."""

    family: ClassVar[str]
    abbreviation: ClassVar[str]
    direction: Direction | None = "maximize"

    def __init__(self, k: int) -> None:
        self.k = self.depth = k
        self.name = f"{self.family}_{k}"

    @property
    def title(self) -> str:
        return f"{self.abbreviation}@{self.k}"

    @property
    def explanation(self) -> str:
        return super().explanation.replace("{k}", str(self.k))


class HitRate(AtCutoff):
    """The share of a user's held-out items that are in their top {k}."""

    family, abbreviation = "hr", "HR"

    def per_user(self, lists: Lists) -> np.ndarray:
        return lists.found(self.k) / lists.held

    @property
    def stored_as(self) -> str:
        return f"hr_{self.k}"


class Recall(HitRate):
    """The share of a user's held-out items that are in their top {k}. The papers call it HR."""

    family, abbreviation = "recall", "Recall"


class Precision(AtCutoff):
    """The share of a user's top {k} that they went on to choose."""

    family, abbreviation = "prec", "PREC"

    def per_user(self, lists: Lists) -> np.ndarray:
        return lists.found(self.k) / self.k


class NDCG(AtCutoff):
    """Hits in the top {k}, each worth more the higher it stands, relative to the best possible list."""

    family, abbreviation = "ndcg", "NDCG"

    def per_user(self, lists: Lists) -> np.ndarray:
        return lists.gain(self.k) / DISCOUNT.cumsum()[np.minimum(lists.held, self.k) - 1]


class ReciprocalRank(AtCutoff):
    """One over the place of a user's first hit, or 0 without a hit in the top {k}."""

    family, abbreviation = "mrr", "MRR"

    def per_user(self, lists: Lists) -> np.ndarray:
        hits = lists.hits[:, : self.k]
        return hits.any(axis=1) / (hits.argmax(axis=1) + 1)
