"""What a board's rows are tested on: samples that are paired over users, and what chance would give."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.messages import slow_step
from harness.plugins.hashing import digest
from harness.reporting.boards import Board
from harness.reporting.stats.draws import SHUFFLES, Draws
from harness.reporting.stats.significance import Sample
from harness.results.cache import RowCache
from harness.results.rows import Row
from harness.results.scores import StoredRuns
from harness.results.store import Store
from harness.tasks.base import split_scope
from harness.tasks.metric import Metric, Run
from harness.tasks.selection import running


class Null(NamedTuple):
    mean: float
    low: float
    high: float
    """95% of the shuffles lie between these."""
    p_value: float


class _RowValues:
    """Of one row's finished trials. Their files are read only for what the folder's cache lacks."""

    def __init__(self, runs: StoredRuns, board: Board, row: Row, names: Sequence[str]) -> None:
        self.runs, self.board, self.records = runs, board, row.finished
        self.columns = {name: split_scope(name)[0] + board.metric(name).stored_as for name in names}
        self.cache = RowCache(runs.store, row)

    @cached_property
    def details(self) -> list[pd.DataFrame]:
        return [self.runs.store.details(each.key, ["user", *self.columns.values()]) for each in self.records]

    @cached_property
    def draws(self) -> list[Draws]:
        return [Draws(self.runs, each) for each in self.records]

    @cached_property
    def users(self) -> tuple[int, int] | None:
        """Their number and a hash of their ids. None if a file is damaged."""

        def read() -> np.ndarray | None:
            if any(table.empty for table in self.details):
                return None
            ids = self.details[0]["user"].unique().tolist()
            return np.array([len(ids), int(digest(ids), 16)], dtype=np.uint64)

        found = self.cache.get("users", read)
        return None if found is None else (int(found[0]), int(found[1]))

    def has_by_user(self, name: str) -> bool:
        def read() -> np.ndarray:
            return np.array(all(name in table for table in self.details))

        return bool(self.cache.get(f"has {name}", read))

    def sample(self, name: str, is_by_user: bool, period: int | None) -> Sample | None:
        draw, source = partial(self._draw, name, is_by_user, period), self.board.source_of(name)
        with running(self.board.metric(name), source):
            packed = draw() if source else self.cache.get(f"sample {name} {is_by_user} {period}", draw)
        return None if packed is None else Sample.unpack(packed)

    def shuffled(self, name: str) -> np.ndarray | None:
        """The mean over the runs. They all get the same shuffles, since they share their users."""

        def draw() -> np.ndarray | None:
            measured = (
                draws for each, draws in zip(self.records, self.draws, strict=True) if name in each.metrics
            )
            lines = [draws.shuffled(split_scope(name)[0], self.board.metric(name)) for draws in measured]
            return None if any(line is None for line in lines) else np.mean(np.array(lines), axis=0)

        return draw() if self.board.source_of(name) else self.cache.get(f"shuffled {name}", draw)

    def _draw(self, name: str, is_by_user: bool, period: int | None) -> np.ndarray | None:
        scope, metric, values, lines = split_scope(name)[0], self.board.metric(name), [], []
        for record, details, draws in zip(self.records, self.details, self.draws, strict=True):
            if name not in (measured := record.metrics if period is None else record.periods[period]):
                continue
            if period is not None:
                line = draws.period_sample(scope, metric, period)
            elif is_by_user and self.columns[name] in details:
                line = details[self.columns[name]].to_numpy()
            else:
                line = draws.sample(scope, metric)
            if line is None:
                return None
            values.append(measured[name])
            lines.append(line)
        if not (lines and self.users):
            return None
        if is_by_user:
            return Sample.from_users(np.array(lines)).pack()
        users = self.users[0] if period is None else self.records[0].facts.periods[period].evaluated_users
        runs = np.array(values)
        # A sample can miss every user of a small group.
        return Sample.from_resamples(runs, np.where(np.isnan(lines), runs[:, None], lines), users).pack()


@slow_step("Testing the differences")
def read_samples(store: Store, board: Board, names: Sequence[str]) -> dict[str, dict[Row, Sample]]:
    """By metric and row. A row is missing where it lacks the metric or one of its files is damaged."""
    names = [name for name in names if board.metric(name).is_testable]
    samples: dict[str, dict[Row, Sample]] = {name: {} for name in names}
    runs = StoredRuns(store)
    by_row = {row: _RowValues(runs, board, row, names) for row in board.rows if names and row.finished}
    by_row = {row: values for row, values in by_row.items() if values.users}
    # Values by user pair the rows exactly, so they are taken wherever every run has them.
    by_user = {name for name in names if all([values.has_by_user(name) for values in by_row.values()])}
    by_user |= {name for name in names if board.metric(name).is_per_user}
    users = next((values.users for values in by_row.values()), None)
    by_period = [name for name in board.panels()[0].metrics if name in names]
    for row in list(by_row):
        values = by_row.pop(row)  # So that only one row's lists are in memory.
        if values.users == users:  # Another version of the code may have split the data differently.
            for name in names:
                if sample := values.sample(name, board.period is None and name in by_user, board.period):
                    samples[name][row] = sample
            if store.keeps_cache and values.cache.new and not store.is_bundled(row.first.key):
                _draw_periods(values, by_period)
        values.cache.save()
    return samples


def _draw_periods(values: _RowValues, names: Sequence[str]) -> None:
    """For the report, while the lists are in memory."""
    for period in range(len(values.records[0].periods)):
        for name in names:
            values.sample(name, False, period)


def permutation_null(metric: Metric, runs: Sequence[Run], observed: float) -> Null:
    """Of the mean over the runs."""
    return _null(np.mean([metric.shuffled(run, 0, SHUFFLES) for run in runs], axis=0), observed)


def _null(shuffled: np.ndarray, observed: float) -> Null:
    low, high = np.quantile(shuffled, [0.025, 0.975])
    p_value = (1 + (shuffled >= observed - 1e-12).sum()) / (1 + SHUFFLES)
    return Null(float(shuffled.mean()), float(low), float(high), float(p_value))


@slow_step("Shuffling the user groups")
def read_nulls(store: Store, board: Board, names: Iterable[str]) -> dict[str, dict[Row, Null]]:
    """By metric and row, for those of the metrics that compare user groups."""
    runs = StoredRuns(store)
    nulls: dict[str, dict[Row, Null]] = {name: {} for name in names if board.metric(name).has_null}
    for row in board.rows if nulls else []:
        values = _RowValues(runs, board, row, [])
        for name in nulls:
            if name in row.metrics and (shuffled := values.shuffled(name)) is not None:
                nulls[name][row] = _null(shuffled, row.metrics[name].mean)
        values.cache.save()
    return nulls
