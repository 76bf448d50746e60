import re

import pytest
import torch

from harness.results.commands import Claim
from harness.results.store import Store
from harness.run.driver import Driver
from harness.run.estimate import Estimator
from harness.run.fit import crashed, run_fit
from harness.run.launcher import Lost
from harness.run.machine import GIB, Gpu, Machine
from harness.run.manifests import record_start
from harness.run.placement import MachinePlacement
from harness.run.progress import Progress
from harness.run.runner import preview
from harness.run.scheduler import Scheduler
from support import plan_of, run_here, small_log, write_model

SMALL = {"dataset": small_log().events, "settings": {"epochs": 2, "labeller": "slope", "snapshots": 4}}


def driver_of(out, machine=None, **options):
    plan = plan_of(out=out, in_process=False, **SMALL | options)
    scheduler = Scheduler(plan.experiments, Store(out))
    scheduler.store.create()
    record_start(plan, scheduler)
    placement = MachinePlacement(plan.options, machine or Machine(4, 64 * GIB), plan.experiments)
    progress, claim = (
        Progress(scheduler, Estimator(plan, scheduler.store)),
        Claim(scheduler.store, out / "claim"),
    )
    return Driver(plan, scheduler, progress, print, claim, placement)


def test_it_takes_a_run_to_its_results_without_writing_anything(tmp_path):
    plan = plan_of(model=["mf", "mf+quota", "popularity"], seeds=2, **SMALL)
    scheduler, order = Scheduler(plan.experiments, Store(tmp_path / "runs")), []
    assert scheduler.trials_left().total() == 5
    while fit := next(scheduler.ready(), None):
        fit = scheduler.start(fit)
        order.append((fit.trials[0].method.name, len(fit.trials), fit.trials[0].seed))
        for result in scheduler.end_fit(fit, run_fit(fit).parts).values():
            scheduler.end_trial(result.record)
    # Four periods each, the two rows of mf in one fit, and every model before any second seed.
    assert order == [("mf", 2, 0)] * 4 + [("popularity", 1, 0)] * 4 + [("mf", 2, 1)] * 4
    assert scheduler.is_finished and scheduler.all_succeeded and len(scheduler.records) == 5
    assert not list(tmp_path.iterdir())


def test_the_trials_left_reach_zero_when_a_search_chooses_stored_repeats(tmp_path):
    run_here(tmp_path, model="mf", seeds=2, **SMALL)
    driver = driver_of(tmp_path, model="mf", seeds=2, tune=1)
    assert driver.scheduler.trials_left().total() == 3
    fit, _ = driver.next_fit()
    driver.fit_ended(fit, run_fit(fit))
    assert driver.scheduler.is_finished and not driver.scheduler.trials_left()


def test_a_lost_fit_has_three_attempts_and_one_that_timed_out_has_one(tmp_path):
    for lost, attempts in ((Lost("Killed"), 3), (Lost(timed_out=True), 1)):
        driver, count = driver_of(tmp_path, model="mf", seeds=1, trial_timeout=9), 0
        while choice := driver.next_fit():
            driver.fit_ended(choice[0], lost)
            count += 1
        assert count == attempts and [each.status for each in driver.store.records()] == ["crashed"]


def test_a_fit_that_runs_out_of_gpu_memory_gets_a_whole_gpu_before_it_fails(tmp_path):
    source = "class Greedy(Encoder):\n    def encode(self):\n        raise torch.OutOfMemoryError('CUDA')\n"
    machine = Machine(4, 64 * GIB, (Gpu(0, "0", 80 * GIB),))
    models = [f"{write_model(tmp_path, source)}:Greedy", "mf"]
    driver = driver_of(tmp_path, machine, model=models, seeds=1, dataset="demo")
    (greedy, shared), (other, _) = driver.next_fit(), driver.next_fit()
    driver.fit_ended(greedy, run_fit(greedy))
    assert shared.gpus < 0.1 and not driver.store.records()
    assert driver.next_fit() is None, "it waits until the GPU is empty"
    driver.fit_ended(other, crashed(other, "unrelated"))
    greedy, whole = driver.next_fit()
    driver.fit_ended(greedy, run_fit(greedy))
    assert (
        whole.gpus == 1 and driver.scheduler.records[greedy.trials[0].key].error == "OutOfMemoryError: CUDA"
    )


def test_a_row_whose_fits_ran_on_two_devices_says_so(tmp_path, cli):
    driver = driver_of(tmp_path, model="mf", seeds=1)
    while choice := driver.next_fit():
        result = run_fit(fit := choice[0])
        if fit.period == 2:
            result.parts[0].info.environment["device"] = "NVIDIA A100"
        driver.fit_ended(fit, result)
    assert "different devices: cpu and NVIDIA A100" in cli("leaderboard", "--out", tmp_path)


def test_a_fit_on_the_cpu_is_shown_no_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    source = (
        "class Asks(Model):\n    def scorer(self):\n        raise ValueError(torch.cuda.is_available())\n"
    )
    work, _ = run_here(
        tmp_path, dataset="demo", model=f"{write_model(tmp_path, source)}:Asks", seeds=1, protocol="paper"
    )
    assert work.store.records()[0].error == "ValueError: False" and torch.cuda.is_available()


def test_an_estimate_weighs_each_model_by_its_own_stored_time(tmp_path):
    options = SMALL | {"model": ["mf", "gcn"], "protocol": "paper", "out": tmp_path}
    assert "no estimate" in preview(plan_of(**options))[1]
    work, _ = run_here(seeds=1, **options)
    for record in work.store.records():
        work.store.rewrite(
            record.model_copy(update={"seconds": {"total": {"mf": 10, "gcn": 100}[record.model]}})
        )
    assert re.fullmatch(r"Estimate: 0:07:20 on 1 worker, and \d MB of disk\.", preview(plan_of(**options))[1])
    longer = options | {"model": "gcn", "settings": SMALL["settings"] | {"epochs": 20}, "seeds": 3}
    assert "0:50:00" in preview(plan_of(**longer))[1]
    assert "1 model yet to be timed" in preview(plan_of(**options | {"model": ["gcn", "gat"]}))[1]

    plan = plan_of(seeds=2, **options)
    estimate = Estimator(plan, work.store).of(Scheduler(plan.experiments, work.store).trials_left())

    def size():
        return sum(
            path.stat().st_size for name in ("results", "weights") for path in (tmp_path / name).rglob("*.*")
        )

    before = size()
    run_here(seeds=2, **options)
    assert estimate.disk == pytest.approx(size() - before, rel=0.05)
