"""What a machine offers, and which fit gets what. The GPUs here are only numbers."""

import os
from collections import Counter
from functools import cache

import pytest
import torch

import harness
import harness.model
from harness.data.generator import generate_log
from harness.errors import InputError
from harness.plan.options import Options
from harness.results.store import Store
from harness.run import machine
from harness.run.machine import GIB, Gpu, Machine, gpu_problem, this_machine
from harness.run.placement import ClusterPlacement, MachinePlacement, require_room
from harness.run.scheduler import Scheduler
from support import plan_of, small_log, write_model

CPU_NODE = {"CPU": 16, "memory": 64 * GIB}


@cache
def sized(gib, name="Sized", base=harness.model.Encoder):
    members = {"encode": None, "scorer": None, "memory": classmethod(lambda *_: int(gib * GIB))}
    return type(name, (base,), members)


def box(*free_gib, cores=16):
    return Machine(cores, 64 * GIB, tuple(Gpu(n, str(n), int(gib * GIB)) for n, gib in enumerate(free_gib)))


@cache
def large_events():
    """Enough for 16 fits to gain from sharing a GPU."""
    return generate_log(400, 500, 40_000).events


class Filled:
    """As many of these models' fits as there is room for."""

    def __init__(self, where, *models, seeds=40, **options):
        given = {"dataset": large_events(), "protocol": "paper", "in_process": False}
        plan = plan_of(model=list(models), seeds=seeds, **given | options)
        kind = MachinePlacement if isinstance(where, Machine) else ClusterPlacement
        self.scheduler = Scheduler(plan.experiments, Store(os.devnull))
        self.placement = kind(plan.options, where, plan.experiments)
        self.fill()

    def fill(self):
        while choice := self.placement.choose(self.scheduler.ready()):
            self.placement.reserve(self.scheduler.start(choice[0]), choice[1])

    @property
    def requests(self):
        return list(self.placement.reserved.values())

    @property
    def devices(self):
        return Counter(each.gpu.id if each.gpu else "cpu" for each in self.requests)


def test_defaults_fill_the_machine_without_exhausting_memory():
    assert [len(Filled(box(), sized(gib)).requests) for gib in (0.1, 15, 100)] == [16, 4, 1]
    assert len(Filled(box(), sized(0.1), cpus_per_trial=5).requests) == 3
    assert len(Filled(box(), sized(0.1), workers=2).requests) == 2


def test_every_gpu_is_used_before_one_is_shared():
    assert Filled(box(80, 80, 80, 80), "gcn", seeds=2).devices == {"0": 1, "1": 1}
    assert sorted(Filled(box(80, 80, 80, 80), "gcn", seeds=5).devices.values()) == [1, 1, 1, 2]
    filled = Filled(box(80, 80, 80, 80, cores=4), "gcn")
    filled.placement.release(
        next(fit for fit, each in filled.placement.reserved.items() if each.gpu.id == "2")
    )
    filled.fill()
    assert filled.devices == dict.fromkeys("0123", 1)


def test_a_share_is_sized_from_free_memory_and_one_gpu_serves_every_core():
    assert Filled(box(80), "gcn").devices == {"0": 16}
    # Each needs 1 + 2 * 2 GiB.
    assert Filled(box(4, 11, 21), sized(2)).devices == {"1": 2, "2": 4}
    assert Filled(box(4, 16), sized(20)).devices == {"1": 1}, "an estimate is generous"
    assert Filled(box(80, 80), "gcn", "mf", gpus_per_trial=0.4).devices == {"0": 2, "1": 2}
    assert Filled(box(80), "gcn", gpus_per_trial=0).devices == {"cpu": 16}


def test_cores_that_a_small_gpu_leaves_idle_take_whole_models():
    filled = Filled(box(4), "gcn", "mf", "lightgcn", "gat", "gcn+fair", "gcn+fair+quota", seeds=20)
    assert filled.devices == {"0": 3, "cpu": 13}
    kinds = {(fit.trials[0].method.name, bool(each.gpu)) for fit, each in filled.placement.reserved.items()}
    assert kinds == {("gcn", True), ("mf", True), ("lightgcn", True), ("gat", False)}


def test_small_data_stays_on_the_cores_unless_a_fit_has_its_gpu_almost_to_itself():
    small = {"dataset": small_log().events}
    assert Filled(box(80), "gcn", **small).devices == {"cpu": 16}
    assert Filled(box(80, 80), "gcn", seeds=2, **small).devices == {"0": 1, "1": 1}
    assert Filled(box(80), "gcn", gpus_per_trial=0.5, **small).devices == {"0": 2}
    assert Filled(box(80), sized(0.1), **small).devices == {"0": 16}, "an outside model's gain is unknown"
    rated = {"dataset": "demo", "settings": {"titles": False}}
    assert Filled(box(80, cores=4), "gcn", dataset="demo").devices == {"0": 4}
    assert Filled(box(80, cores=4), "sp-ad", **rated).devices == {"cpu": 4}


def test_models_that_gain_nothing_from_a_gpu_get_none():
    solved = ["ease", "itemknn", "tale", "trend-ease+calibrate", "popularity", "random"]
    for asked in (None, 1):
        assert Filled(box(80), *solved, gpus_per_trial=asked).devices == {"cpu": 16}
    outside = sized(0.1, base=harness.Model)
    assert Filled(box(80), outside).devices == {"cpu": 16}
    assert Filled(box(80), outside, gpus_per_trial=1).devices == {"0": 1}


def test_small_fits_ask_alike_and_a_large_one_does_not_hold_them_back():
    filled = Filled(box(), sized(40, "Large"), sized(0.1, "Tiny"), sized(1, "Small"))
    assert sorted(Counter(filled.requests).values()) == [1, 15]


@pytest.mark.parametrize(
    ("seeds", "gib", "share"), [(2, 0.1, 1), (4, 0.1, 1), (7, 0.1, 0.5), (40, 0.1, 0.25), (40, 3, 0.5)]
)
def test_on_a_cluster_a_share_is_too_large_for_ray_to_pile_fits_up(seeds, gib, share):
    filled = Filled([CPU_NODE | {"GPU": 4}], sized(gib), seeds=seeds)
    assert {each.bundle["GPU"] for each in filled.requests} == {share}


def test_a_cluster_without_workers_is_asked_for_what_a_trial_needs():
    filled = Filled([{"memory": GIB}], sized(20), gpus_per_trial=0.5, cpus_per_trial=4)
    assert [each.bundle for each in filled.requests] == [{"CPU": 4, "GPU": 0.5, "memory": 21 * GIB}] * 32


@pytest.mark.parametrize(
    ("gib", "options", "message"),
    [
        (1, {"cpus_per_trial": 17}, "No node has 17 CPUs"),
        (1, {"gpus_per_trial": 0.5}, "16 CPUs, 0 GPUs"),
        (1, {"gpus_per_trial": 2}, "one device"),
        (500, {}, "Sized on demo needs about 500.0 GiB"),
    ],
)
def test_a_request_that_this_machine_cannot_meet_is_refused(gib, options, message):
    with pytest.raises(InputError, match=message):
        plan = plan_of(dataset="demo", model=sized(gib), protocol="paper", **options)
        require_room(plan.options, box(), plan.experiments)


GROWING = """
class Growing(Encoder):
    search_space = {"lr": {"low": 0.01, "high": 0.1}, "width": {"choices": [8, 4096, 64]}}
    @classmethod
    def memory(cls, config, data):
        return config.width**4
    def encode(self):
        return self.ids
"""


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_search_is_judged_by_its_widest_settings(tmp_path, dry_run):
    options = {
        "dataset": "demo",
        "model": f"{write_model(tmp_path, GROWING)}:Growing",
        "out": tmp_path / "runs",
    }
    assert len(harness.run(**options, seeds=1, dry_run=True)) == 1
    with pytest.raises(InputError, match=r"Growing\[width=4096\] on demo needs about"):
        harness.run(**options, tune=2, dry_run=dry_run)
    assert not options["out"].exists()


@pytest.mark.parametrize(
    ("variables", "membership", "files", "expected"),
    [
        ({}, "0::/job", {"job/memory.max": "max", "job/cpu.max": "max 100000"}, (64, None)),
        ({"CPUS_ON_NODE": 8, "MEM_PER_NODE": 300}, "", {}, (8, 300)),
        ({"CPUS_ON_NODE": 8, "CPUS_PER_TASK": 2, "MEM_PER_CPU": 100}, "", {}, (2, 200)),
        ({"MEM_PER_NODE": 0}, "", {}, (64, None)),
        (
            {"MEM_PER_NODE": 300},
            "0::/job/step",
            {"job/memory.max": 100 * 2**20, "job/step/memory.max": "max", "job/cpu.max": "250000 100000"},
            (3, 100),
        ),
        (
            {},
            "4:memory:/job\n2:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": 100 * 2**20,
                "memory/other/memory.limit_in_bytes": 2**20,
                "cpu,cpuacct/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
                "cpu,cpuacct/job/cpu.cfs_quota_us": 400000,
                "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
            },
            (4, 100),
        ),
    ],
)
def test_a_job_gets_its_own_limits(tmp_path, monkeypatch, variables, membership, files, expected):
    for name in ("CPUS_ON_NODE", "CPUS_PER_TASK", "MEM_PER_NODE", "MEM_PER_CPU"):
        monkeypatch.setenv(f"SLURM_{name}", str(variables.get(name, "")))
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIPS", tmp_path / "membership")
    monkeypatch.setattr(machine.joblib, "cpu_count", lambda: 64)
    cores, megabytes = expected
    memory = megabytes * 2**20 if megabytes else machine.psutil.virtual_memory().total
    assert this_machine()[:2] == (cores, memory)


def test_the_address_comes_from_rays_variable_unless_a_flag_says_otherwise(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "theirs:1")
    given = [{}, {"address": "mine:1"}, {"address": "local"}, {"in_process": True}]
    assert [Options.of(each).cluster_address for each in given] == ["theirs:1", "mine:1", None, None]


@pytest.mark.skipif(torch.backends.cuda.is_built(), reason="needs a torch that no GPU can work with")
def test_a_gpu_that_does_not_work_is_explained_and_the_cpu_is_used(monkeypatch, caplog):
    # As on a real machine, the count comes from NVML and the failure only with the first use.
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    assert this_machine(with_gpus=True).gpus == ()
    assert "GPU 3 is not used, because it does not work: Torch not compiled with CUDA" in caplog.text


def test_a_v100_is_told_which_torch_it_needs(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla V100")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert "Tesla V100. Install torch's CUDA 12 build" in gpu_problem(0)
