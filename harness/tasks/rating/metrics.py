"""The built-in rating metrics, and what they get."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from harness.data.grouping import Grouping
from harness.tasks.metric import Direction, Metric, Run
from harness.tasks.rating import tallies
from harness.tasks.rating.training_data import class_name

PROBABILITY = "probability_"
"""With a rating value, the name of a column of the details."""
FLOOR_SHUFFLES = 200


@dataclass(frozen=True)
class Predictions:
    user_ids: np.ndarray
    user_groups: Grouping
    """Both have one entry for each evaluated user."""
    rows: np.ndarray
    """Each rating's user, as a place in `user_ids`."""
    labels: np.ndarray
    """Each rating's place in `classes`."""
    probabilities: np.ndarray
    """Ratings by classes."""
    classes: np.ndarray
    seed: int = 0

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)

    @cached_property
    def by_user(self) -> np.ndarray:
        return tallies.tally(self.rows, len(self.user_ids), self.labels, self.predicted, len(self.classes))

    def by_group(self, weights: np.ndarray) -> np.ndarray:
        return tallies.group_tallies(self.by_user, self.user_groups.codes, weights)

    def table(self) -> pd.DataFrame:
        """One row a rating."""
        columns = {
            "user": self.user_ids[self.rows],
            "group": np.array(self.user_groups.names, dtype=object)[self.user_groups.codes[self.rows]],
            "rating": self.classes[self.labels],
            "predicted": self.classes[self.predicted],
        }
        names = [PROBABILITY + class_name(rating) for rating in self.classes]
        return pd.DataFrame(columns | dict(zip(names, self.probabilities.T, strict=True)))


class RatingMetric(Metric):
    task = "rating"
    heading = ""
    direction: Direction | None = "maximize"

    @property
    def title(self) -> str:
        return self.heading or self.name


class Accuracy(RatingMetric):
    """The share of ratings whose most probable class is right."""

    heading = "Accuracy"

    def statistics(self, predictions: Predictions, weights: np.ndarray) -> np.ndarray:
        return tallies.accuracy(predictions.by_group(weights))


class AUROC(RatingMetric):
    """How well the probabilities tell each rating value from the rest; 0.5 is chance."""

    heading = "AUROC"

    def statistics(self, predictions: Predictions, weights: np.ndarray) -> np.ndarray:
        return tallies.auroc(predictions.probabilities, predictions.labels, predictions.rows, weights)


class EqualisedOddsGap(RatingMetric):
    """The user groups' gap in true-positive rate plus that in true-negative rate, for the rating value where
    it is largest."""

    name, heading, direction, has_null = "eo_gap", "EO gap", "minimize", True

    def statistics(self, predictions: Predictions, weights: np.ndarray) -> np.ndarray:
        return tallies.eo_gap(predictions.by_group(weights))

    def shuffled(self, run: Run, seed: int, count: int) -> np.ndarray:
        (predictions,) = run.periods
        return tallies.shuffled_gaps(predictions.by_user, predictions.user_groups.codes, seed, count)


class MeanShuffledGap(RatingMetric):
    """The mean EO gap with the groups shuffled among the users. Single shuffles lie far to either side."""

    name, heading, direction, is_testable = "eo_gap_floor", "Shuffled gap", None, False

    def resampled(self, run: Run, weights: np.ndarray) -> np.ndarray:
        return np.array([EqualisedOddsGap().shuffled(run, run.periods[0].seed, FLOOR_SHUFFLES).mean()])


class Rate(RatingMetric):
    """A true-positive or true-negative rate behind the EO gap."""

    KINDS = ("tpr", "tnr")
    direction, is_testable = None, False

    def __init__(self, kind: str, group: str, label: str, rating: str) -> None:
        self.name, self.kind, self.group, self.rating = f"{kind}/{label}/{rating}", kind, group, rating

    def statistics(self, predictions: Predictions, weights: np.ndarray) -> np.ndarray:
        members = predictions.user_groups.members(self.group)
        rates = tallies.rates(np.tensordot(weights[:, members], predictions.by_user[members], axes=1))
        return rates[self.KINDS.index(self.kind)][
            :, list(map(class_name, predictions.classes)).index(self.rating)
        ]
