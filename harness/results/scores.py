"""From answers to the metrics that every result stores."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from harness.results.answers import run_of
from harness.results.record import Result
from harness.tasks.base import BEST, TASKS, TEST, Prepared
from harness.tasks.metric import Run, measure


def add_test(result: Result, prepared: Prepared, answers: Mapping[str, np.ndarray]) -> None:
    record = result.record
    record.metrics, record.periods, result.details = score(prepared, answers, TEST, record.depth)
    if TASKS[prepared.task].scoring.KEEPS_ANSWERS:
        result.answers = {name: answer for name, answer in answers.items() if f":{TEST}:" in name}


def score(
    prepared: Prepared, answers: Mapping[str, np.ndarray], part: str, depth: int | None = None
) -> tuple[dict[str, float], list[dict[str, float]], pd.DataFrame]:
    """The standard metrics, the same for each period if there are several, and the values behind them."""
    task = TASKS[prepared.task]
    metrics = [
        each for each in task.scoring.standard_metrics(prepared.facts) if each.depth <= (depth or each.depth)
    ]
    values: dict[str, float] = {}
    periods: dict[int, dict[str, float]] = {}
    tables = []
    for scope in (prefix + scope for prefix in ("", BEST) for scope in prepared.scopes):
        if run := run_of(task, prepared.periods, answers, part, scope):
            found = measure(metrics, run, scope)
            values |= found.values
            tables.append(task.scoring.details(run, scope, found.by_user))
            for number, period in enumerate(run.periods if len(run.periods) > 1 else ()):
                periods.setdefault(number, {}).update(measure(metrics, Run([period]), scope).values)
    details = pd.concat(tables, axis=1)
    return values, list(periods.values()), details.loc[:, ~details.columns.duplicated()]
