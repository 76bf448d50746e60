"""Turn a board's stored values into samples that are paired over users."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from harness.reporting.boards import Board
from harness.reporting.stats.draws import Draws
from harness.reporting.stats.significance import Sample
from harness.results.record import Record
from harness.results.rows import Row
from harness.results.scores import StoredRuns
from harness.results.store import Store
from harness.tasks.base import split_scope
from harness.tasks.metric import Metric
from harness.tasks.selection import running


def read_samples(store: Store, board: Board, names: Sequence[str]) -> dict[str, dict[Row, Sample]]:
    """By metric and row. A row is missing where it lacks the metric or one of its files is damaged."""
    metrics = {name: metric for name in names if (metric := board.metric(name)).is_testable}
    samples: dict[str, dict[Row, Sample]] = {name: {} for name in metrics}
    columns = ["user", *(split_scope(name)[0] + metric.stored_as for name, metric in metrics.items())]
    stored, users = StoredRuns(store), None
    for row in board.rows if metrics else []:
        runs = [(each, store.details(each.key, columns), Draws(stored, each)) for each in row.finished]
        if not runs or any(details.empty for _, details, _ in runs):
            continue
        own_users = pd.Index(runs[0][1]["user"].unique())
        users = own_users if users is None else users
        # Another version of the code may have split the data differently.
        if not users.equals(own_users):
            continue
        for name, metric in metrics.items():
            if measured := [run for run in runs if name in run[0].metrics]:
                with running(metric, board.source_of(name)):
                    sample = _sample(measured, split_scope(name)[0], metric, len(users))
                samples[name] |= {row: sample} if sample else {}
    return samples


def _sample(
    runs: Sequence[tuple[Record, pd.DataFrame, Draws]], scope: str, metric: Metric, users: int
) -> Sample | None:
    lines = []
    for _, details, draws in runs:
        if scope + metric.stored_as in details and metric.is_per_user:
            lines.append(details[scope + metric.stored_as].to_numpy())
        elif (line := draws.sample(scope, metric, users)) is None:
            return None
        else:
            lines.append(line)
    if metric.is_per_user:
        return Sample.from_users(np.array(lines))
    values = np.array([record.metrics[scope + metric.name] for record, _, _ in runs])
    # A sample can miss every user of a small group.
    return Sample.from_resamples(values, np.where(np.isnan(lines), values[:, None], lines), users)
