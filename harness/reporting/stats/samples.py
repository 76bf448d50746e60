"""Draw from a board's stored values: samples that are paired over users, and shuffles of the user groups."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.messages import slow_step
from harness.reporting.boards import Board
from harness.reporting.stats.significance import Sample
from harness.results.record import Record
from harness.results.rows import Row
from harness.results.scores import StoredRuns
from harness.results.store import Store
from harness.tasks.base import split_scope
from harness.tasks.metric import Metric, Run
from harness.tasks.selection import running

RESAMPLES = 200
"""They estimate a variance, not a tail, so few are enough."""
SHUFFLES = 999
WEIGHTS_AT_ONCE = 2**23
logger = logging.getLogger(__name__)


class Draws:
    """Of one trial. Each is None where a file is damaged, or a bundle does not hold it."""

    def __init__(self, runs: StoredRuns, record: Record) -> None:
        self._run = cache(partial(runs.run, record))
        self._store, self._bundled = runs.store, runs.store.draws(record.key)
        self.drawn: dict[str, np.ndarray] = {}
        """All that was asked for, as a bundle stores it."""

    def sample(self, scope: str, metric: Metric, users: int) -> np.ndarray | None:
        """One value a user or, for a statistic, one a resample of the users."""
        draw = metric.by_user if metric.is_per_user else partial(_resampled, metric, users)
        return self._draw("sample", scope, metric, draw)

    def shuffled(self, scope: str, metric: Metric) -> np.ndarray | None:
        return self._draw("shuffled", scope, metric, lambda run: metric.shuffled(run, 0, SHUFFLES))

    def _draw(
        self, kind: str, scope: str, metric: Metric, draw: Callable[[Run], np.ndarray]
    ) -> np.ndarray | None:
        name = f"{kind}:{scope}{metric.stored_as}"
        if self._bundled is None:
            values = None if (run := self._run(scope)) is None else draw(run)
        elif (values := self._bundled.get(name)) is None and name not in self._store.lacking:
            self._store.lacking.add(name)
            logger.warning("Testing %s needs the data, which a bundle does not hold.", scope + metric.name)
        if values is not None:
            self.drawn[name] = values
        return values


def _resampled(metric: Metric, users: int, run: Run) -> np.ndarray:
    parts = np.array_split(_weights(users), min(RESAMPLES, 1 + RESAMPLES * users // WEIGHTS_AT_ONCE))
    return np.concatenate([metric.resampled(run, part.astype(float)) for part in parts])


@lru_cache(maxsize=1)
def _weights(users: int) -> np.ndarray:
    """How often each user is drawn, by sample. The fixed seed pairs models and makes reports repeat."""
    random, chances = np.random.default_rng(0), np.full(users, 1 / users)
    return np.array([random.multinomial(users, chances).astype(np.uint8) for _ in range(RESAMPLES)])


@slow_step("Testing the differences")
def read_samples(store: Store, board: Board, names: Sequence[str]) -> dict[str, dict[Row, Sample]]:
    """By metric and row. A row is missing where it lacks the metric or one of its files is damaged."""
    metrics = {name: metric for name in names if (metric := board.metric(name)).is_testable}
    samples: dict[str, dict[Row, Sample]] = {name: {} for name in metrics}
    columns = ["user", *(split_scope(name)[0] + metric.stored_as for name, metric in metrics.items())]
    stored, users = StoredRuns(store), None
    by_row = {
        row: [(each, store.details(each.key, columns)) for each in row.finished]
        for row in (board.rows if metrics else [])
    }
    by_row = {row: runs for row, runs in by_row.items() if runs and not any(run[1].empty for run in runs)}
    # Values by user pair the rows exactly, so they are taken wherever every run has them.
    by_user = {name for name in metrics if all(name in run[1] for runs in by_row.values() for run in runs)}
    for row, details in by_row.items():
        runs = [(each, table, Draws(stored, each)) for each, table in details]
        own_users = pd.Index(runs[0][1]["user"].unique())
        users = own_users if users is None else users
        # Another version of the code may have split the data differently.
        if not users.equals(own_users):
            continue
        for name, metric in metrics.items():
            if measured := [run for run in runs if name in run[0].metrics]:
                with running(metric, board.source_of(name)):
                    is_by_user = metric.is_per_user or name in by_user
                    sample = _sample(measured, split_scope(name)[0], metric, len(users), is_by_user)
                samples[name] |= {row: sample} if sample else {}
    return samples


def _sample(
    runs: Sequence[tuple[Record, pd.DataFrame, Draws]],
    scope: str,
    metric: Metric,
    users: int,
    is_by_user: bool,
) -> Sample | None:
    lines = []
    for _, details, draws in runs:
        if scope + metric.stored_as in details and is_by_user:
            lines.append(details[scope + metric.stored_as].to_numpy())
        elif (line := draws.sample(scope, metric, users)) is None:
            return None
        else:
            lines.append(line)
    if is_by_user:
        return Sample.from_users(np.array(lines))
    values = np.array([record.metrics[scope + metric.name] for record, _, _ in runs])
    # A sample can miss every user of a small group.
    return Sample.from_resamples(values, np.where(np.isnan(lines), values[:, None], lines), users)


class Null(NamedTuple):
    mean: float
    low: float
    high: float
    """95% of the shuffles lie between these."""
    p_value: float


def permutation_null(metric: Metric, runs: Sequence[Run], observed: float) -> Null:
    """Of the mean over the runs. They all get the same shuffles, since they share their users."""
    return _null([metric.shuffled(run, 0, SHUFFLES) for run in runs], observed)


def _null(by_run: Sequence[np.ndarray], observed: float) -> Null:
    shuffled = np.mean(by_run, axis=0)
    low, high = np.quantile(shuffled, [0.025, 0.975])
    p_value = (1 + (shuffled >= observed - 1e-12).sum()) / (1 + SHUFFLES)
    return Null(float(shuffled.mean()), float(low), float(high), float(p_value))


@slow_step("Shuffling the user groups")
def read_nulls(store: Store, board: Board, names: Iterable[str]) -> dict[str, dict[Row, Null]]:
    """By metric and row, for those of the metrics that compare user groups."""
    stored, nulls = StoredRuns(store), {}
    for name in names:
        if (metric := board.metric(name)).has_null:
            nulls[name] = by_row = dict[Row, Null]()
            for row in board.having(name):
                measured = (each for each in row.finished if name in each.metrics)
                lines = [Draws(stored, each).shuffled(split_scope(name)[0], metric) for each in measured]
                if len(found := [line for line in lines if line is not None]) == len(lines):
                    by_row[row] = _null(found, row.metrics[name].mean)
    return nulls
