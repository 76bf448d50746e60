"""Turn a board's stored per-user values into samples that are paired over users."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from harness.reporting.boards import Board
from harness.reporting.stats.significance import Sample
from harness.results.record import Record
from harness.results.rows import Row
from harness.results.store import Store
from harness.tasks.ranking.heldout import PADDING
from harness.tasks.ranking.metrics import gini

RESAMPLES = 200
"""They estimate a variance, not a tail, so few are enough."""

_GROUP_HIT_RATE = re.compile(r"(\w+/)hr_(\d+)_(fat|t2h|sfh)")
_OF_ALL_LISTS = re.compile(r"(\w+/)(coverage|gini)_(\d+)")
_RATING = re.compile(r"(best/)?(accuracy|auroc|eo_gap)")


def is_testable(board: Board, metric: str) -> bool:
    """Swings and permutation floors have no values by user."""
    return bool(_RATING.fullmatch(metric)) if board.is_rating else not metric.startswith("swing/")


def read_samples(store: Store, board: Board, metrics: Sequence[str]) -> dict[str, dict[Row, Sample]]:
    """By metric and row. A row is missing where it lacks the metric or one of its files is damaged."""
    samples: dict[str, dict[Row, Sample]] = {metric: {} for metric in metrics if is_testable(board, metric)}
    sources = sorted({column for metric in samples for column in _source_columns(metric)})
    users = None
    for row in board.rows if samples else []:
        columns = None if board.is_rating else ["user", *sources]
        runs = [(record, store.details(record.key, columns)) for record in row.finished]
        if not runs or any(details.empty for _, details in runs):
            continue
        own_users = pd.Index(runs[0][1]["user"].unique())
        users = own_users if users is None else users
        # Another version of the code may have split the data differently.
        if not users.equals(own_users):
            continue
        for metric, by_row in samples.items():
            if measured := [run for run in runs if metric in run[0].metrics]:
                by_row[row] = _sample(measured, metric, users)
    return samples


def _source_columns(metric: str) -> list[str]:
    if match := _GROUP_HIT_RATE.fullmatch(metric):
        prefix, cutoff, group = match.groups()
        return [f"{prefix}hits_{cutoff}_{group}", f"{prefix}held_{group}"]
    if match := _OF_ALL_LISTS.fullmatch(metric):
        return [f"{match[1]}top_{match[3]}"]
    return [metric]


def _sample(runs: list[tuple[Record, pd.DataFrame]], metric: str, users: pd.Index) -> Sample:
    if runs[0][0].task == "ranking" and _source_columns(metric) == [metric]:
        return Sample.from_users(np.array([details[metric].to_numpy() for _, details in runs]))
    weights = _bootstrap_weights(len(users))
    resampled = np.array([_recompute(record, details, metric, users, weights) for record, details in runs])
    values = np.array([record.metrics[metric] for record, _ in runs])
    # A sample can miss every user of a small group.
    return Sample.from_resamples(
        values, np.where(np.isnan(resampled), values[:, None], resampled), len(users)
    )


@lru_cache(maxsize=1)
def _bootstrap_weights(users: int) -> np.ndarray:
    """How often each user is drawn, by sample. The fixed seed pairs models and makes reports repeat."""
    return np.random.default_rng(0).multinomial(users, np.full(users, 1 / users), RESAMPLES).astype(float)


def _recompute(
    record: Record, details: pd.DataFrame, metric: str, users: pd.Index, weights: np.ndarray
) -> np.ndarray:
    if record.task == "rating":
        from harness.tasks.rating.resampling import weighted_metric

        return weighted_metric(details, metric, users, weights)
    columns = [details[column].to_numpy() for column in _source_columns(metric)]
    if _GROUP_HIT_RATE.fullmatch(metric):
        hits, held = (weights @ column for column in columns)
        return hits / np.where(held > 0, held, np.nan)
    lists = np.stack(list(columns[0]))
    listed = lists != PADDING
    entries = (np.ones(listed.sum()), (listed.nonzero()[0], lists[listed]))
    exposures = weights @ csr_array(entries, shape=(len(users), record.facts["items"]))
    if "/gini_" in metric:
        return np.array([gini(exposure) for exposure in exposures])
    return (exposures > 0).mean(axis=1)
