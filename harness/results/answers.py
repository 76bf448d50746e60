"""Rebuild what a stored trial answered, so that any metric can be computed without training."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from harness.results.record import Record, answer_name
from harness.results.store import Store
from harness.tasks.base import TASKS, TEST, Task
from harness.tasks.flat import unflatten
from harness.tasks.metric import Run


def run_of(
    task: Task, periods: Sequence[Any], answers: Mapping[str, np.ndarray], part: str, scope: str
) -> Run | None:
    """Over the periods that have this part; None if it was not answered in this scope."""
    names = {answer_name(number, part, scope): period for number, period in enumerate(periods)}
    found = [
        task.scoring.answers_of(period, getattr(period, part), answers[name])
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
            kind = TASKS[record.task].scoring.PERIOD
            self._periods[record.content] = [unflatten(kind, arrays, str(number)) for number in range(count)]
        return self._periods[record.content]

    def has_answers(self, record: Record) -> bool:
        """Whether a metric that the record lacks can be computed."""
        return record.content is not None or not TASKS[record.task].scoring.KEEPS_ANSWERS

    def run(self, record: Record, scope: str) -> Run | None:
        task = TASKS[record.task]
        if task.scoring.KEEPS_ANSWERS and record.content:
            return run_of(task, self.periods(record), self.store.answers(record.key), TEST, scope)
        details = self.store.details(record.key)
        is_there = any(name.startswith(scope) for name in details.columns)
        return task.scoring.run_from_details(details, scope, record.facts) if is_there else None
