"""`harness run` and `harness search`, from their options to their tables."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import pandas as pd

from harness.errors import InputError, explaining_full_disk
from harness.export.tracking.live import keep_in_sync
from harness.plan.options import Options, SearchOptions
from harness.plan.plan import Plan, make_plan
from harness.reporting.boards import Board, make_boards
from harness.reporting.leaderboard import rows_frame
from harness.reporting.on_request import most_telling, scoped_metric, with_metrics
from harness.results.rows import read_rows
from harness.run.runner import preview, run_plan
from harness.run.scheduler import Scheduler
from harness.run.search import Search
from harness.settings import Values

Call = TypeVar("Call", bound=Callable[..., pd.DataFrame])


def _with_keywords(kind: type[Options]) -> Callable[[Call], Call]:
    """Show the options in the call's signature, for `help()` and a notebook's completion."""

    def decorate(call: Call) -> Call:
        signature = inspect.signature(call)
        leading = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=about.get_default())
            for name, about in kind.model_fields.items()
            if name not in signature.parameters
        ]
        vars(call)["__signature__"] = signature.replace(parameters=[*leading, *keywords])
        return call

    return decorate


@_with_keywords(Options)
def run(suite: object = None, **options: Any) -> pd.DataFrame:
    """Run what is missing and return its leaderboard, or with `dry_run` the trials and their states."""
    plan = checked_plan(_parse(Options, {"suite": suite, **options}))
    if plan.options.dry_run:
        return pd.DataFrame(preview(plan)[0])
    scheduler = execute(plan)
    return rows_frame(scheduler.store, boards_of(plan, scheduler), plan.options.metric)


@_with_keywords(SearchOptions)
def search(
    model: object = None, dataset: object = None, trials: int | None = None, **options: Any
) -> pd.DataFrame:
    """Search, repeat the chosen settings over fresh seeds, and return the candidates."""
    plan = checked_plan(
        _parse(SearchOptions, {"model": model, "dataset": dataset, "trials": trials, **options})
    )
    if plan.options.dry_run:
        return pd.DataFrame(preview(plan)[0])
    return pd.concat(map(candidates_frame, execute(plan).distinct_searches), ignore_index=True)


def _parse(kind: type[Options], keywords: Values) -> Options:
    for name in keywords:
        if name not in kind.model_fields:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
    return kind.of(keywords)


def checked_plan(options: Options) -> Plan:
    """A misspelt metric too is refused before anything is trained."""
    plan = make_plan(options)
    splits = dict.fromkeys(experiment.dataset.prepared for experiment in plan.experiments)
    for request in plan.options.metric:
        problems = []
        for prepared in splits:
            try:
                scoped_metric(prepared.task, prepared.facts, request)
                break
            except InputError as problem:
                problems.append(problem)
        else:
            raise most_telling(problems)
    return plan


def execute(plan: Plan) -> Scheduler:
    """Run what is missing, with MLflow following."""
    store = plan.store
    with explaining_full_disk(store.folder), keep_in_sync(store, plan.options.name) as curves:
        return run_plan(plan, curves.report)


def boards_of(plan: Plan, scheduler: Scheduler) -> list[Board]:
    """The rows of a command's own trials, with any that are kept from older code."""
    rows = read_rows(scheduler.store, scheduler.records)
    own = {row.lineage for row in rows if any(record.key in scheduler.records for record in row.records)}
    boards = make_boards(row for row in rows if row.lineage in own)
    return with_metrics(scheduler.store, boards, plan.options.metric)


def candidates_frame(search: Search) -> pd.DataFrame:
    """One line a candidate, with its objectives on validation."""
    record, chosen = search.record, search.chosen()
    return pd.DataFrame(
        {"dataset": record.dataset, "model": record.model, "trial": each.number, "state": each.state}
        | dict(zip(record.objectives, each.values or [float("nan")] * len(record.objectives), strict=True))
        | each.settings
        | {"on_front": each.number in record.front, "chosen": each is chosen, "error": each.error}
        for each in record.candidates
    )
