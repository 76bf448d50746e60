"""Carry out a plan: its searches and its repeats, in Ray or in this process."""

import logging
from collections import Counter
from dataclasses import dataclass

from harness.execution.address import named, reach
from harness.execution.backlog import Backlog, reusable
from harness.execution.in_process import run_in_process
from harness.execution.machine import local_node
from harness.execution.placement import Need, Placement, describe, require_room
from harness.execution.progress import Progress
from harness.execution.resources import Resources
from harness.execution.row_run import RowRun
from harness.execution.search import Search
from harness.plugins.sources import InMemory
from harness.results.dataset import Dataset
from harness.results.manifests import SuiteRecord
from harness.results.record import Record
from harness.results.rows import Row, read_rows
from harness.results.store import Store
from harness.results.versions import configuration_of
from harness.suites.plan import Plan, varied_label
from harness.tasks.flat import flatten
from harness.trials.trial import Trial

logger = logging.getLogger(__name__)


@dataclass
class Outcome:
    store: Store
    searches: list[Search]
    records: dict[str, Record]

    @property
    def all_finished(self) -> bool:
        candidates = (each for search in self.searches for each in search.record.candidates)
        return not any(record.failed for record in self.records.values()) and all(
            each.state != "failed" for each in candidates
        )

    def rows(self) -> list[Row]:
        """The leaderboard rows of this command's trials, with any that are kept from older code."""
        rows = read_rows(self.store, self.records)
        own = [row for row in rows if any(record.key in self.records for record in row.records)]
        lineages = {row.lineage for row in own}
        return [row for row in rows if row.lineage in lineages]


def open_backlog(plan: Plan, store: Store, resources: Resources) -> Backlog:
    """Refuses what cannot fit before it writes anything."""
    _require_possible(plan, store, resources)
    store.create()
    for each in plan.skipped:
        logger.warning("Skipping %s on %s: %s.", each.model, each.dataset, each.reason)
    store.add_to_suite(SuiteRecord(name=plan.suite.name, skipped=plan.skipped))
    for dataset in dict.fromkeys(row.dataset for row in plan.rows):
        save_dataset(store, dataset)
    return Backlog(store, [RowRun(plan, row, store) for row in plan.rows])


def save_dataset(store: Store, dataset: Dataset) -> None:
    store.save_data(dataset.prepared.content, dataset.prepared.arrays())
    if dataset.features_hash:
        store.save_data(dataset.features_hash, flatten(dataset.features))


def work_off(plan: Plan, backlog: Backlog, resources: Resources) -> Outcome:
    """Ray starts only if something is missing."""
    if backlog.is_finished:
        logger.info("All %d trials are already done.", backlog.reused)
    else:
        _run(plan, backlog, resources)
    in_memory = [
        backlog.ended[trial.key]
        for row in backlog.rows
        for trial in row.batch
        if any(isinstance(source, InMemory) for source in trial.sources.values())
    ]
    backlog.store.add_asked({configuration_of(record): record.code_hash for record in in_memory})
    searches = {row.search.record.id: row.search for row in backlog.rows if row.search}
    return Outcome(backlog.store, list(searches.values()), backlog.ended)


def preview(plan: Plan, store: Store, resources: Resources) -> list[dict[str, str]]:
    """The trials and their states, without writing anything. A search is replayed as far as it is stored."""
    _require_possible(plan, store, resources)
    lines = []
    for row in plan.rows:
        label = varied_label(row.entry, row.method, row.varied)
        about = {"dataset": row.dataset.name, "protocol": row.dataset.prepared.protocol, "model": label}
        trials, is_known = plan.repeats(row), True
        if search := (run := RowRun(plan, row, store)).search:
            chosen = _replay(run, search)
            trials, is_known = chosen or trials, bool(chosen)
            for number in range(0 if row.root else search.settings.trials):
                state = "done" if number < len(search.record.candidates) else "to run"
                lines.append(about | {"trial": f"search {number}", "state": state})
        for trial in trials:
            record = reusable(store, trial) if is_known else None
            state = "to run" if record is None else "failed" if record.failed else "done"
            lines.append(about | {"trial": f"seed {trial.seed}", "state": state})
    if resources.address and any(line["state"] == "to run" for line in lines):
        reach(resources.address)
    return lines


def _require_possible(plan: Plan, store: Store, resources: Resources) -> None:
    if resources.is_local:
        require_room(resources, local_node(), list(map(Need.of_row, plan.rows)))
    store.require_writable()


def _replay(run: RowRun, search: Search) -> list[Trial]:
    """The repeats of its choice; none unless the whole search is stored."""
    while search.candidates_left:
        records = {trial.key: reusable(search.store, trial) for trial in search.ask()}
        if not all(records.values()):
            return []
        search.tell({key: record for key, record in records.items() if record})
    return [trial for trials in run.repeats(search).values() for trial in trials]


def _run(plan: Plan, backlog: Backlog, resources: Resources) -> None:
    needs, is_local = list(map(Need.of_row, plan.rows)), resources.is_local
    where = f"Joining Ray at {named(resources.address)}" if resources.address else "Using the running Ray"
    where = "Starting Ray" if is_local else where
    where = "Running them in this process" if resources.in_process else where
    logger.info("%d trials to run, %d already done. %s.", backlog.count_left().total(), backlog.reused, where)
    # A live bar would draw over a debugger's prompt.
    progress = Progress(backlog.count_left, live=not resources.in_process)
    backlog.on_end = progress.ended
    if resources.in_process:
        with progress:
            run_in_process(backlog, Placement(resources, [local_node()], needs, is_local), progress)
        return

    from harness.execution.cluster import connect
    from harness.execution.tuner import run_on_ray

    shared = dict.fromkeys(each for row in plan.rows for each in (row.dataset, *row.method.sources.values()))
    with connect(resources.address) as cluster:
        placement = Placement(resources, cluster.nodes, needs, is_local)
        if not is_local:
            _describe_cluster(cluster.address, placement, needs)
        with progress:
            run_on_ray(backlog, list(shared), placement, progress, cluster.scratch)


def _describe_cluster(address: str, placement: Placement, needs: list[Need]) -> None:
    logger.info("The cluster at %s has %s.", address, describe(placement.nodes))
    requests = [placement.request(need) for need in needs]
    for request, count in Counter(requests).items():
        if not placement.slots(request):
            name = needs[requests.index(request)].name + f" and {count - 1} more" * (count > 1)
            logger.warning("No node has %s for %s yet. Waiting for one to join.", request, name)
