"""Recompute a stored run's metrics under resamples of its users. It does not import torch."""

import numpy as np
import pandas as pd

from harness.tasks.rating import metrics

METRICS = ("accuracy", "auroc", "eo_gap")
PROBABILITY = "probability_"
"""With a rating value, the name of a column of the details."""


def weighted_metric(details: pd.DataFrame, metric: str, users: pd.Index, weights: np.ndarray) -> np.ndarray:
    """The metric under each row of `weights`, which says how many times each of `users` was drawn.

    `details` has one row a test rating. `metric` is one of `METRICS`, or the same after `best/`.
    Weights of one give the stored metric. AUROC is NaN for a resample that holds a single class.
    """
    name = metric.removeprefix("best/")
    prefix = metric.removesuffix(name)
    if name not in METRICS:
        raise ValueError(f"Cannot resample {metric!r}, only {', '.join(METRICS)}")
    weights = np.asarray(weights, dtype=np.float64)
    if weights.ndim != 2 or weights.shape[1] != len(users):
        raise ValueError(f"weights must be resamples by {len(users)} users, not {weights.shape}")
    rows = users.get_indexer(pd.Index(details[f"{prefix}user"]))
    if (rows < 0).any():
        raise ValueError("users must include every user of the details")

    columns = [column for column in details.columns if column.startswith(prefix + PROBABILITY)]
    classes = pd.Index([float(column.removeprefix(prefix + PROBABILITY)) for column in columns])
    labels = classes.get_indexer(pd.Index(details[f"{prefix}rating"]))
    if name == "auroc":
        return metrics.auroc(details[columns].to_numpy(), labels, rows, weights)

    predictions = classes.get_indexer(pd.Index(details[f"{prefix}predicted"]))
    by_user = metrics.tally(rows, len(users), labels, predictions, len(classes))
    groups = np.zeros(len(users), dtype=np.int64)
    groups[rows] = pd.factorize(details[f"{prefix}group"])[0]
    by_group = metrics.group_tallies(by_user, groups, weights)
    return metrics.accuracy(by_group) if name == "accuracy" else metrics.eo_gap(by_group)
