"""The accuracy and the variety of top lists."""

from typing import ClassVar

import numpy as np

from harness.tasks.metric import Direction, Metric, Run, mean_of_known, share
from harness.tasks.ranking.heldout import LIST_LENGTH
from harness.tasks.ranking.lists import DISCOUNT, Lists

CELLS_PER_BLOCK = 4_000_000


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
        return share(lists.found(self.k), lists.held)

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


class EventReciprocalRank(Metric):
    """The mean over all the test events of one over the item's place in the user's list. An event counts 0
    past the top 100, or where it cannot be ranked."""

    name, direction, depth = "event_mrr", "maximize", LIST_LENGTH

    @property
    def title(self) -> str:
        return "Event MRR"

    def statistics(self, lists: Lists, weights: np.ndarray) -> np.ndarray:
        return share(*self._sums(lists, weights))

    def resampled(self, run: Run, weights: np.ndarray) -> np.ndarray:
        """The periods' events are pooled."""
        sums = [self._sums(each, weights[:, rows]) for each, rows in zip(run.periods, run.rows, strict=True)]
        return share(*np.sum(sums, axis=0))

    def _sums(self, lists: Lists, weights: np.ndarray) -> np.ndarray:
        """Of the reciprocal ranks, and of the events."""
        if lists.event_counts is None:
            return np.zeros((2, len(weights)))
        events, unranked = lists.event_counts
        earned = events.astype(float)
        earned.data *= np.nan_to_num(share(1, lists.ranks))
        total = (weights @ events.sum(axis=1)) * (1 + unranked / events.sum())
        return np.array([weights @ earned.sum(axis=1), total])


class OfTargets(Metric):
    """An accuracy metric for the first-time targets alone, or for the repeated ones."""

    KINDS: ClassVar = {"first": "that are new to their user", "repeat": "that their user has chosen before"}

    def __init__(self, metric: AtCutoff, kind: str) -> None:
        self.metric, self.kind, self.name = metric, kind, f"{metric.name}_{kind}"
        self.direction, self.depth = metric.direction, metric.depth

    @property
    def title(self) -> str:
        return f"{self.metric.title} {self.kind}"

    @property
    def explanation(self) -> str:
        return f"{self.metric.title} of the same lists, for the held-out items {self.KINDS[self.kind]}."

    def per_user(self, lists: Lists) -> np.ndarray:
        own = lists.with_targets(first_time=self.kind == "first")
        return np.where(own.held > 0, self.metric.per_user(own), np.nan)


class Coverage(AtCutoff):
    """The share of the catalogue that is in anyone's top {k}."""

    family, abbreviation = "coverage", "Coverage"

    def statistic(self, lists: Lists, weights: np.ndarray) -> float:
        return float((weights @ lists.shown(self.k) > 0).mean())


class Gini(AtCutoff):
    """How unevenly the places in the top {k} are spread over the catalogue, from 0 to nearly 1."""

    family, abbreviation, direction = "gini", "Gini", "minimize"

    def statistic(self, lists: Lists, weights: np.ndarray) -> float:
        exposure, size = np.sort(weights @ lists.shown(self.k)), lists.n_items
        return float((2 * np.arange(1, size + 1) - size - 1) @ exposure / (size * max(exposure.sum(), 1)))


class Novelty(AtCutoff):
    """How rare the items in the top {k} are: the mean of −log₂ of the share of users who have them."""

    family, abbreviation = "novelty", "Novelty"

    def per_user(self, lists: Lists) -> np.ndarray:
        # With one set of vertices, a candidate may be nobody's yet.
        popularity = lists.popularity.clip(min=1 / lists.training_matrix.shape[0])
        return mean_of_known(lists.look_up(-np.log2(popularity), self.k).T)


class Diversity(AtCutoff):
    """One minus the mean cosine between the items in a top {k}, by the training users who have them."""

    family, abbreviation = "diversity", "Diversity"

    def per_user(self, lists: Lists) -> np.ndarray:
        shown = lists.shown(self.k)
        listed = np.unique(shown.indices)
        shown, by_item = shown[:, listed], lists.training_matrix.T.tocsr()[listed].astype(float)
        degrees = by_item.sum(axis=1)
        unit = by_item.multiply(1 / np.sqrt(degrees.clip(min=1))[:, None]).tocsr()
        places = lists.items[:, : self.k]
        places = np.where(places >= 0, np.searchsorted(listed, places), len(listed))
        cosines, by_column = np.zeros(len(places)), shown.tocsc()
        size = max(1, CELLS_PER_BLOCK // max(len(listed), 1))
        for start in range(0, len(listed), size):
            # The added column answers for empty places.
            block = np.pad((unit[start : start + size] @ unit.T).toarray(), ((0, 0), (0, 1)))
            users, items = by_column[:, start : start + size].nonzero()
            for column in places.T:
                cosines += np.bincount(users, block[items, column[users]], len(places))
        counts, with_themselves = np.diff(shown.indptr), shown @ np.sign(degrees)
        return 1 - share(cosines - with_themselves, counts * (counts - 1))
