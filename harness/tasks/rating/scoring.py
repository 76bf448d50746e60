"""The rating metrics by name, and what a result keeps for them."""

import numpy as np
import pandas as pd

from harness.data.grouping import Grouping
from harness.tasks.base import Facts
from harness.tasks.metric import Metric, Run
from harness.tasks.rating.metrics import (
    AUROC,
    PROBABILITY,
    Accuracy,
    EqualisedOddsGap,
    MeanShuffledGap,
    Predictions,
    Rate,
)
from harness.tasks.rating.training_data import Period, Ratings

PERIOD, FEATURES, KEEPS_ANSWERS = Period, None, False


def find_metric(name: str, facts: Facts) -> Metric | None:
    return next((metric for metric in standard_metrics(facts) if metric.name == name), None)


def metric_names(facts: Facts) -> list[str]:
    return [metric.name for metric in example_metrics()]


def example_metrics() -> list[Metric]:
    return [Accuracy(), AUROC(), EqualisedOddsGap(), MeanShuffledGap()]


def standard_metrics(facts: Facts) -> list[Metric]:
    rates = [
        Rate(kind, group, label, rating)
        for kind in Rate.KINDS
        for group, label in facts["group_labels"].items()
        for rating in facts["classes"]
    ]
    return [*example_metrics(), *rates]


def tracked_metrics(facts: Facts) -> list[Metric]:
    return [Accuracy(), EqualisedOddsGap()]


def answers_of(period: Period, part: Ratings, answer: np.ndarray) -> Predictions:
    users, rows = part.raters
    groups = Grouping(side="user", names=period.group_names, codes=period.training.groups[users])
    return Predictions(
        period.user_ids[users], groups, rows, part.labels, answer, period.classes, period.split_seed
    )


def details(run: Run, scope: str, by_user: dict[str, np.ndarray]) -> pd.DataFrame:
    return run.periods[0].table().add_prefix(scope)


def run_from_details(details: pd.DataFrame, scope: str, facts: Facts) -> Run:
    rows, user_ids = pd.factorize(details[f"{scope}user"], sort=True)
    names = tuple(facts["group_labels"])
    codes = np.empty(len(user_ids), dtype=np.int64)
    codes[rows] = pd.Index(names).get_indexer(details[f"{scope}group"])
    classes = np.array(facts["classes"], dtype=float)
    labels = np.searchsorted(classes, details[f"{scope}rating"])
    probabilities = details[[scope + PROBABILITY + name for name in facts["classes"]]].to_numpy()
    groups = Grouping(side="user", names=names, codes=codes)
    return Run([Predictions(user_ids.to_numpy(), groups, rows, labels, probabilities, classes)])
