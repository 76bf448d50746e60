"""Metrics that results do not hold, computed from their stored lists. Nothing is trained."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.errors import InputError, unknown_name
from harness.plugins.sources import Source
from harness.reporting.boards import Board, Requests, each_request
from harness.reporting.costs import COSTS, with_costs
from harness.results.record import Record
from harness.results.scores import StoredRuns
from harness.results.store import Store
from harness.tasks.base import SWING, Task, split_scope
from harness.tasks.facts import Facts
from harness.tasks.metric import Metric, Run, measure
from harness.tasks.selection import find_metric, is_own_metric, running


def with_metrics(store: Store, boards: Sequence[Board], requests: Requests) -> list[Board]:
    """Each request has to make sense for one of the boards."""
    runs, boards = StoredRuns(store), list(boards)
    for request in dict.fromkeys(each_request(requests)):
        problems = []
        for place, board in enumerate(boards):
            try:
                boards[place] = _with_metric(runs, board, request)
            except InputError as problem:
                problems.append(problem)
        if boards and len(problems) == len(boards):
            raise most_telling(problems)
    return boards


def most_telling(problems: list[InputError]) -> InputError:
    """Of the tasks' complaints about one request, that of the task for which it was most likely meant."""
    return max(
        problems,
        key=lambda each: ("Valid choices" not in str(each), "Did you mean" in str(each), len(str(each))),
    )


def scoped_metric(task: Task, facts: Facts, request: str | type) -> tuple[str, Metric, Source | None]:
    """The scope that the request names, if any, and the metric."""
    scope, name = "", request
    if isinstance(request, str) and request in COSTS:
        return scope, COSTS[request], None
    if isinstance(request, str) and not Path(request.rpartition(":")[0]).is_file():
        scope, name = split_scope(request)
    return scope, *find_metric(task, name, facts)


def _with_metric(runs: StoredRuns, board: Board, request: str | type) -> Board:
    if isinstance(request, str) and request in COSTS:
        return replace(board, rows=[with_costs(row, request) for row in board.rows])
    if not is_own_metric(request) and any(
        all(name in each.metrics for row in board.rows for each in row.finished)
        for name in board.resolve(request)
    ):
        return board
    scope, metric, source = scoped_metric(board.task, board.newest.facts, request)
    scope = scope or board.scope
    with running(metric, source):
        rows = [
            replace(row, records=[_measured(runs, each, scope, metric) for each in row.records])
            for row in board.rows
        ]
    own = board.own | ({metric.name: (metric, source)} if source else {})
    board = replace(board, rows=rows, asked=board.asked | {request: scope + metric.name}, own=own)
    if not board.resolve(request) and any(row.finished for row in rows):
        if damaged := sorted(runs.store.damaged):
            raise InputError(
                f"{metric.name} cannot be computed, because {damaged[0]} is damaged. Running its command "
                "again replaces it."
            )
        if any(runs.store.is_bundled(row.first.key) for row in rows):
            raise InputError(
                f"These results do not hold {metric.name}, and a bundle has no lists to compute it from. "
                "Rerun them as its README.md says."
            )
        if not any(runs.has_answers(row.first) for row in rows):
            raise InputError(
                f"These results were stored without their lists. Run them again to get {metric.name}."
            )
        raise unknown_name(
            "metric", scope + metric.name, {name.removeprefix(board.scope) for name in board.measured}
        )
    return board


def _measured(runs: StoredRuns, record: Record, scope: str, metric: Metric) -> Record:
    name, alias = scope + metric.name, scope + metric.stored_as
    if record.failed or name in record.metrics or SWING in scope:
        return record
    stored = [record.metrics, *record.periods]
    if alias in record.metrics:
        found = [{name: values[alias]} if alias in values else {} for values in stored]
    elif (
        runs.has_answers(record)
        and not runs.store.is_bundled(record.key)
        and metric.depth <= (record.depth or metric.depth)
        and (run := runs.run(record, scope))
    ):
        each_period = [Run([period]) for period in run.periods] if record.periods else []
        found = [measure([metric], each, scope).values for each in (run, *each_period)]
    else:
        return record
    metrics, *periods = (old | new for old, new in zip(stored, found, strict=True))
    return record.model_copy(update={"metrics": metrics, "periods": periods})
