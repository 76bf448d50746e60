"""Carry out a plan: searches, repeats, the suite's record and MLflow."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness.errors import InputError
from harness.execution import search_files
from harness.execution.backlog import Backlog, Job, reusable
from harness.execution.objectives import require_prunable, resolve_objectives
from harness.execution.progress import Kind, Progress, kind_of
from harness.execution.resources import Resources, allocate, local_node
from harness.execution.search import Search, SearchSettings
from harness.results.manifests import Plot, Selection, SuiteRecord
from harness.results.record import Record
from harness.results.rows import Row, read_rows
from harness.results.store import Store
from harness.suites.plan import Plan, PlannedRow, varied_label
from harness.suites.spaces import load_space
from harness.tasks.directions import Direction
from harness.tracking.sync import keep_in_sync
from harness.trials.trial import Trial

logger = logging.getLogger(__name__)


@dataclass
class Outcome:
    store: Store
    searches: list[Search]
    records: dict[str, Record] = field(default_factory=dict)

    @property
    def all_finished(self) -> bool:
        candidates = (each for search in self.searches for each in search.record.candidates)
        return not any(record.failed for record in self.records.values()) and all(
            each.state != "failed" for each in candidates
        )

    def rows(self) -> list[Row]:
        """The leaderboard rows that this command's trials belong to."""
        return [row for row in read_rows(self.store) if any(each.key in self.records for each in row.records)]


def tuning_searches(plan: Plan) -> dict[int, Search]:
    """For `--tune`: each tunable row's search for accuracy, by the row's place in the plan."""
    searches = {}
    for index, row in enumerate(plan.rows if plan.suite.tune else []):
        if space := load_space(row.method, row.entry.space, row.fixed | row.method.trade_off):
            objectives: dict[str, Direction] = {row.dataset.prepared.accuracy_metric: "maximize"}
            searches[index] = Search(row, space, objectives, SearchSettings(trials=plan.suite.tune))
    return searches


def open_searches(
    plan: Plan, settings: SearchSettings, objectives: Sequence[str], file: Path | None
) -> dict[int, Search]:
    """For `harness search`, which may also explore the weights that trade accuracy for fairness."""
    searches = {}
    for index, row in enumerate(plan.rows):
        directed = resolve_objectives(objectives, row.dataset, row.method.task)
        if settings.prune:
            require_prunable(directed, row.dataset)
        own_file = file or row.entry.space
        guards_fairness = "minimize" in directed.values()
        held = set() if guards_fairness or own_file else row.method.trade_off
        if not (space := load_space(row.method, own_file, row.fixed | held)):
            raise InputError(
                f"{row.method.name} has no setting left to search. Set fewer, or pass --space FILE."
            )
        searches[index] = Search(row, space, directed, settings)
    return searches


def execute(plan: Plan, searches: dict[int, Search], store: Store, resources: Resources) -> Outcome:
    """Run what the store lacks. Ray starts only if something is missing."""
    if not resources.address:
        allocate(resources, [local_node()], _largest(plan))
    store.create()
    for each in plan.skipped:
        logger.warning("Skipping %s on %s: %s.", each.model, each.dataset, each.reason)
    store.add_to_suite(SuiteRecord(name=plan.suite.name, skipped=plan.skipped))
    backlog = make_backlog(plan, searches, store)
    with keep_in_sync(store):
        if backlog.is_finished:
            logger.info("All %d trials are already done.", backlog.reused)
        else:
            _run(plan, searches, backlog, resources)
    return Outcome(store, list(searches.values()), backlog.ended)


def make_backlog(plan: Plan, searches: dict[int, Search], store: Store) -> Backlog:
    return Backlog(
        store, [_job(plan, row, searches.get(index), store) for index, row in enumerate(plan.rows)]
    )


def preview(plan: Plan, searches: dict[int, Search], store: Store) -> list[dict[str, str]]:
    """The trials and their states, without writing anything. A search is replayed as far as it is stored."""
    lines = []
    for index, row in enumerate(plan.rows):
        label = varied_label(row.method, row.varied)
        about = {"dataset": row.dataset.name, "protocol": row.dataset.prepared.protocol, "model": label}
        trials: list[Trial] | None = plan.repeats(row)
        if search := searches.get(index):
            trials = _replay(plan, search, store)
            done = len(search.record.candidates)
            for number in range(search.settings.trials):
                lines.append(
                    about | {"trial": f"search {number}", "state": "done" if number < done else "to run"}
                )
        for place, seed in enumerate(plan.suite.seed_list):
            record = reusable(store, trials[place]) if trials else None
            state = "to run" if record is None else "failed" if record.failed else "done"
            lines.append(about | {"trial": f"seed {seed}", "state": state})
    return lines


def _replay(plan: Plan, search: Search, store: Store) -> list[Trial] | None:
    batches = search.batches(store)
    try:
        trials = next(batches)
        while len(records := [each for trial in trials if (each := reusable(store, trial))]) == len(trials):
            trials = batches.send(records)
    except StopIteration:
        if chosen := search.chosen():
            return plan.repeats(search.row, search.method(chosen.settings))
    return None


def _job(plan: Plan, row: PlannedRow, search: Search | None, store: Store) -> Job:
    trials = plan.repeats(row)
    if search is not None:
        store.add_to_suite(SuiteRecord(name=plan.suite.name, searches=[search.record.id]))
        yield from _search_and_save(search, store)
        trials = _select(plan, search, store)
        search_files.save_study(store, search)
        if not trials:
            logger.warning("Every search trial of %s on %s failed.", row.method.name, row.dataset.name)
            return
    keys = [trial.key for trial in trials]
    plots = [Plot(kind=row.entry.plot, setting=_swept(row), keys=keys)] if row.entry.plot else []
    store.add_to_suite(SuiteRecord(name=plan.suite.name, keys=keys, plots=plots))
    yield trials


def _select(plan: Plan, search: Search, store: Store) -> list[Trial]:
    """Record a finished search's choice and return its repeats, of which there are none if all failed."""
    if (chosen := search.chosen()) is None:
        return []
    trials = plan.repeats(search.row, search.method(chosen.settings))
    keys = [trial.key for trial in trials]
    search.record.selections = [Selection(budget=search.settings.trials, number=chosen.number, keys=keys)]
    search_files.save_search(store, search)
    search_files.save_best(store, search, chosen, plan.suite)
    return trials


def _swept(row: PlannedRow) -> str | None:
    return next(iter(row.varied), None) if row.entry.plot in ("sweep", "time") else None


def _search_and_save(search: Search, store: Store) -> Job:
    batches = search.batches(store)
    trials: list[Trial] | None = next(batches)
    while trials is not None:
        records = yield trials
        try:
            trials = batches.send(records)
        except StopIteration:
            trials = None
        search_files.save_search(store, search)


def _run(plan: Plan, searches: dict[int, Search], backlog: Backlog, resources: Resources) -> None:
    from harness.execution.cluster import connect
    from harness.execution.tuner import run_on_ray

    count_left = partial(count_missing, plan, searches, backlog)
    where = f"Joining Ray at {resources.address}" if resources.address else "Starting Ray"
    logger.info("%d trials to run, %d already done. %s.", count_left().total(), backlog.reused, where)
    datasets = list(dict.fromkeys(row.dataset for row in plan.rows))
    with connect(resources.address) as nodes:
        allocation = allocate(resources, nodes, _largest(plan))
        with Progress(count_left, allocation.workers) as progress:
            run_on_ray(backlog, datasets, allocation, progress)


def count_missing(plan: Plan, searches: dict[int, Search], backlog: Backlog) -> Counter[Kind]:
    """At most this many. The store may hold the trials that a search has yet to propose or choose."""
    missing = +backlog.unended
    for search in searches.values():
        if left := search.settings.trials - len(search.record.candidates):
            unasked = max(0, left - search.settings.batch_size) * search.settings.trial_seeds
            missing[kind_of(Trial(search.row.dataset, search.row.method))] += unasked + len(
                plan.suite.seed_list
            )
    return missing


def _largest(plan: Plan) -> tuple[int, str]:
    return max(
        (
            row.method.model_class.memory(row.method.config, row.dataset.prepared.training),
            f"{row.method.name} on {row.dataset.name}",
        )
        for row in plan.rows
    )
