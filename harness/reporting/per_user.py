"""The values behind one row's test metrics, for each of its users."""

from pathlib import Path

import pandas as pd

from harness.errors import InputError
from harness.reporting.boards import Requests
from harness.reporting.filters import one_row
from harness.reporting.on_request import scoped_metric
from harness.results.record import Record
from harness.results.scores import StoredRuns
from harness.results.store import Store
from harness.settings import as_list
from harness.tasks.metric import MeanOverAnswers
from harness.tasks.registry import TASKS
from harness.tasks.selection import running


def per_user(
    model: str,
    out: Path | str = "runs",
    *,
    dataset: str | None = None,
    protocol: str | None = None,
    metric: Requests = None,
) -> pd.DataFrame:
    """One line a user and seed, with every metric that is stored by user, or those of `metric`."""
    store = Store(out)
    row, runs, tables = one_row(store, model, dataset, protocol), StoredRuns(store), []
    if store.is_bundled(row.first.key):
        raise InputError("A bundle does not hold the users' ids. Rerun its trials as its README.md says.")
    for record in row.finished:
        details = store.details(record.key)
        if not details.empty:
            table = _computed(runs, record, metric) if metric else record.layout.by_user(details)
            tables.append(pd.concat([pd.Series(record.seed, table.index, name="seed"), table], axis=1))
    if len(tables) < len(row.finished):
        raise InputError(f"A file of {row.model} is damaged. Running its command again replaces it.")
    frame = pd.concat(tables, ignore_index=True)
    return frame[["user", *frame.columns.drop("user")]]


def _computed(runs: StoredRuns, record: Record, requests: Requests) -> pd.DataFrame:
    columns = {}
    for request in as_list(requests):
        scope, metric, source = scoped_metric(TASKS[record.task], record.facts, request)
        scope = scope or record.layout.scope
        if not (metric.is_per_user or isinstance(metric, MeanOverAnswers)):
            raise InputError(f"{metric.name} describes all the users together, and has no value for one.")
        is_there = runs.has_answers(record) and metric.depth <= (record.depth or metric.depth)
        if (run := runs.run(record, scope) if is_there else None) is None:
            raise InputError(
                f"{record.model} has no stored lists from which to compute {scope}{metric.name}."
            )
        with running(metric, source):
            columns[scope + metric.name] = pd.Series(metric.by_user(run), run.users.astype(str))
    return pd.DataFrame(columns).rename_axis("user").reset_index()
