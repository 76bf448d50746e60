"""How large a difference between user groups would be if the groups meant nothing."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from harness.reporting.boards import Board
from harness.reporting.stats.draws import SHUFFLES as SHUFFLES
from harness.reporting.stats.draws import Draws
from harness.results.rows import Row
from harness.results.scores import StoredRuns
from harness.results.store import Store
from harness.tasks.base import split_scope
from harness.tasks.metric import Metric, Run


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
