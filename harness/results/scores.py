"""From a trial's answers to its metrics, when it ends or from its stored lists without training."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from harness.results.record import Record, Result, answer_name
from harness.results.store import Store
from harness.tasks.base import BEST, TEST, Prepared, Task
from harness.tasks.flat import unflatten
from harness.tasks.metric import Run, measure
from harness.tasks.registry import TASKS


def run_of(
    task: Task, periods: Sequence[Any], answers: Mapping[str, np.ndarray], part: str, scope: str
) -> Run | None:
    """Over the periods that have this part; None if it was not answered in this scope."""
    names = {answer_name(number, part, scope): period for number, period in enumerate(periods)}
    found = [
        task.answers_of(period, getattr(period, part), answers[name])
        for name, period in names.items()
        if name in answers
    ]
    return Run(found) if found else None


class StoredRuns:
    """Reads each prepared data set once."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._periods: dict[str, list[Any]] = {}

    def periods(self, record: Record) -> list[Any]:
        """None are stored in format 1."""
        if record.content is None:
            return []
        if record.content not in self._periods:
            arrays = self.store.read_arrays(self.store.data_file(record.content))
            count = len({name.partition(".")[0] for name in arrays})
            kind = TASKS[record.task].period_type
            self._periods[record.content] = [unflatten(kind, arrays, str(number)) for number in range(count)]
        return self._periods[record.content]

    def has_answers(self, record: Record) -> bool:
        """Whether a metric that the record lacks can be computed."""
        return record.content is not None or not TASKS[record.task].gives_lists

    def run(self, record: Record, scope: str) -> Run | None:
        task = TASKS[record.task]
        if task.gives_lists and record.content:
            return run_of(task, self.periods(record), self.store.answers(record.key), TEST, scope)
        details = self.store.details(record.key)
        is_there = any(name.startswith(scope) for name in details.columns)
        return task.run_from_details(details, scope, record.facts) if is_there else None


def add_test(result: Result, prepared: Prepared, answers: Mapping[str, np.ndarray]) -> None:
    record = result.record
    record.metrics, record.periods, result.details = score(prepared, answers, TEST, record.depth)
    if prepared.task.gives_lists:
        result.answers = {name: answer for name, answer in answers.items() if f":{TEST}:" in name}


def score(
    prepared: Prepared, answers: Mapping[str, np.ndarray], part: str, depth: int | None = None
) -> tuple[dict[str, float], list[dict[str, float]], pd.DataFrame]:
    """The standard metrics, the same for each period if there are several, and the values behind them."""
    task = prepared.task
    metrics = [each for each in task.standard_metrics(prepared.facts) if each.depth <= (depth or each.depth)]
    values: dict[str, float] = {}
    periods: dict[int, dict[str, float]] = {}
    tables = []
    for scope in (prefix + scope for prefix in ("", BEST) for scope in prepared.scopes):
        if run := run_of(task, prepared.periods, answers, part, scope):
            found = measure(metrics, run, scope)
            values |= found.values
            tables.append(task.details(run, scope, found.by_user))
            for number, period in enumerate(run.periods if len(run.periods) > 1 else ()):
                periods.setdefault(number, {}).update(measure(metrics, Run([period]), scope).values)
    details = pd.concat(tables, axis=1)
    return values, list(periods.values()), details.loc[:, ~details.columns.duplicated()]
