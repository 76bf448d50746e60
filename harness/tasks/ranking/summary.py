"""Describe a split for `harness data show`."""

from typing import Any

import numpy as np

from harness.data.groups import FAT, SFH, T2H, threshold_groups
from harness.data.log import Log
from harness.data.snapshots import degree_series
from harness.tasks.ranking.prepared import prepare
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.training_data import TrainingData


def describe_split(log: Log, settings: RankingSettings) -> dict[str, Any]:
    """The split's facts, and under `trends` the statistics of FairDGE's Table 1."""
    data = prepare(log, settings)
    return {
        "protocol": data.protocol,
        "windows": data.settings.windows,
        "labeller": "given" if log.groups else settings.labeller,
        **data.facts,
        "theta": settings.theta,
        "trends": _trends(data.training, settings.theta),
    }


def _trends(training: TrainingData, theta: int) -> dict[str, dict[str, float]]:
    if training.windows is None:
        return {}
    series = degree_series(training.items, training.windows, training.n_items, training.n_snapshots)
    groups = threshold_groups(series, theta)
    stays = series.min(axis=1) >= theta
    members = {"FaT": groups == FAT, "T2H": groups == T2H, "H2T": (groups == SFH) & ~stays, "FaH": stays}
    return {name: _trend(series[mask], training.n_items) for name, mask in members.items()}


def _trend(series: np.ndarray, n_items: int) -> dict[str, float]:
    statistics = {"items": len(series), "share": len(series) / n_items}
    if len(series):
        for name, degrees in (("first", series[:, 0]), ("last", series[:, -1])):
            statistics |= {f"{name}_mean": float(degrees.mean()), f"{name}_std": float(degrees.std())}
    return statistics
