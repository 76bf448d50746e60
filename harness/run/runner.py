"""Carry out a plan under Ray or in this process, or say what that would do."""

import logging
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from harness.messages import plural, slow_step
from harness.plan.experiment import Experiment
from harness.plan.options import Options
from harness.plan.plan import Plan
from harness.results.commands import Claim, claiming
from harness.run.address import describe_address, reach
from harness.run.driver import Driver, Listener
from harness.run.estimate import Estimator
from harness.run.in_process import run_in_process
from harness.run.machine import Machine, this_machine
from harness.run.manifests import command_record, record_start
from harness.run.placement import ClusterPlacement, MachinePlacement, Placement, require_room, uses_gpu
from harness.run.progress import Progress
from harness.run.scheduler import Scheduler

logger = logging.getLogger(__name__)


class PlannedTrial(NamedTuple):
    dataset: str
    protocol: str
    model: str
    trial: str
    state: str


def run_plan(plan: Plan, listener: Listener = lambda trial, report: None) -> Scheduler:
    """Run what the store lacks. Ray starts only if there is any. The scheduler then has every record."""
    scheduler, machine = _schedule(plan)
    plan.store.create()
    with claiming(plan.store, command_record(plan, scheduler)) as claim:
        if not all(plan.store.record(trial.key) for trial in scheduler.reused):  # `harness rm` came between.
            scheduler, machine = _schedule(plan)
            claim.state(command_record(plan, scheduler))
        record_start(plan, scheduler)
        if scheduler.is_finished:
            logger.info("All %d trials are already done.", len(scheduler.reused))
        else:
            _run(plan, scheduler, machine, listener, claim)
    return scheduler


def _run(plan: Plan, scheduler: Scheduler, machine: Machine | None, listener: Listener, claim: Claim) -> None:
    options, count = plan.options, scheduler.trials_left().total()
    done = len(scheduler.reused)
    logger.info("%d trials to run, %d already done. %s.", count, done, _where(options, machine))
    # A live bar would draw over a debugger's prompt.
    progress = Progress(scheduler, Estimator(plan, scheduler.store), live=not options.in_process)
    driver_with = partial(Driver, plan, scheduler, progress, listener, claim)
    if options.in_process and machine:
        with progress:
            run_in_process(driver_with(MachinePlacement(options, machine, plan.experiments)))
    else:
        _run_on_ray(plan, machine, driver_with)


def preview(plan: Plan) -> tuple[list[PlannedTrial], str | None]:
    """The trials with their states, and what stored results say of the cost. It writes nothing."""
    scheduler, machine = _schedule(plan)
    trials = [trial for each in plan.experiments for trial in _planned_trials(each, scheduler)]
    if scheduler.is_finished:
        return trials, None
    if address := plan.options.cluster_address:
        reach(address)
    if (estimate := Estimator(plan, scheduler.store).of(scheduler.trials_left())) is None:
        return trials, "There is no estimate of time and disk until this folder holds some of these trials."
    workers = machine.workers(plan.options) if machine else plan.options.workers or 1
    return trials, f"Estimate: {estimate.describe(workers)}."


def _schedule(plan: Plan) -> tuple[Scheduler, Machine | None]:
    """Refuses what cannot run. There is no machine where the fits go to a cluster."""
    options, store, machine = plan.options, plan.store, None
    store.require_writable()
    with slow_step("Looking for stored trials"):
        scheduler = Scheduler(plan.experiments, store)
    ray = sys.modules.get("ray")
    if options.in_process or not (options.cluster_address or (ray and ray.is_initialized())):
        wants_gpus = any(uses_gpu(trial.method, options) for trial in scheduler.trials_left())
        machine = this_machine(with_gpus=wants_gpus or bool(options.gpus_per_trial))
        require_room(options, machine, plan.experiments)
    return scheduler, machine


def _planned_trials(experiment: Experiment, scheduler: Scheduler) -> Iterator[PlannedTrial]:
    about = experiment.dataset.name, experiment.dataset.prepared.protocol, experiment.label
    if (search := scheduler.searches.get(experiment)) and not experiment.parent:
        for number in range(search.budget):
            state = "done" if number < len(search.record.candidates) else "to run"
            yield PlannedTrial(*about, f"search {number}", state)
    repeats = scheduler.repeats.get(experiment)
    for trial in experiment.repeats() if repeats is None else repeats:
        if repeats is None or (record := scheduler.records.get(trial.key)) is None:
            state = "to run"
        else:
            state = "failed" if record.failed else "done"
        yield PlannedTrial(*about, f"seed {trial.seed}", state)


def _where(options: Options, machine: Machine | None) -> str:
    if machine is None:
        address = options.cluster_address
        return f"Joining Ray at {describe_address(address)}" if address else "Using the running Ray"
    start = "Running them in this process" if options.in_process else "Starting Ray"
    return f"{start}, with {plural(len(machine.gpus), 'GPU')}" if machine.gpus else start


def _run_on_ray(plan: Plan, machine: Machine | None, driver_with: Callable[[Placement], Driver]) -> None:
    from harness.run.cluster import connect
    from harness.run.tuner import run_on_tune

    placement: MachinePlacement | ClusterPlacement
    with connect(plan.options.cluster_address, machine) as cluster:
        if machine:
            machine = machine._replace(memory=int(cluster.nodes[0]["memory"]))
            placement = MachinePlacement(plan.options, machine, plan.experiments)
        else:
            placement = ClusterPlacement(plan.options, cluster.nodes, plan.experiments)
            placement.describe(cluster.address, plan.experiments)
        driver = driver_with(placement)
        with driver.progress:
            run_on_tune(driver, cluster.scratch)
