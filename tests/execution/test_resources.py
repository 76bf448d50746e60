import pytest
import torch

from harness.errors import InputError
from harness.execution.gpus import local_gpus
from harness.execution.resources import GIB, Resources, allocate, local_node
from support import run_without_ray

CPU_NODE = {"CPU": 16, "memory": 64 * GIB}
GPU_NODE = CPU_NODE | {"GPU": 2}


def plan(nodes, gib=0.1, **options):
    allocation = allocate(
        Resources.parse({"address": "head:6379"} | options, "the run"), nodes, (int(gib * GIB), "big")
    )
    return allocation.request["GPU"], allocation.workers


def test_defaults_fill_the_machine_without_exhausting_memory():
    assert plan([CPU_NODE]) == (0, 16)
    assert plan([CPU_NODE], gib=15) == (0, 4)
    assert plan([CPU_NODE, CPU_NODE], cpus_per_trial=5) == (0, 6)
    assert plan([CPU_NODE], workers=3) == (0, 3)


def test_small_trials_share_a_gpu_and_large_ones_get_their_own():
    assert plan([GPU_NODE]) == (0.125, 16)
    assert plan([GPU_NODE], gib=3) == (0.5, 4)
    assert plan([GPU_NODE], gib=20) == (1, 2)
    assert plan([GPU_NODE], gpus_per_trial=0.4) == (0.4, 4)
    assert plan([GPU_NODE], gpus_per_trial=0) == (0, 16)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cpus_per_trial": 17}, "No node has 17 CPUs"),
        ({"gpus_per_trial": 0.5}, "16 CPUs and 0 GPUs"),
        ({"gpus_per_trial": 2}, "one device"),
        ({"gib": 500}, "big needs about 500 GiB"),
    ],
)
def test_a_request_that_no_node_can_meet_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        plan([CPU_NODE, CPU_NODE], **options)


def test_a_gpu_that_does_not_work_is_explained_and_the_cpu_is_used(tmp_path, monkeypatch, caplog):
    def old_driver():
        raise RuntimeError(
            "The NVIDIA driver on your system is too old (found version 11040).\nPlease update."
        )

    # As on a real machine, the count comes from NVML and the failure only with the first use.
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "_lazy_init", old_driver)
    local_gpus.cache_clear()
    try:
        work, _ = run_without_ray(tmp_path, dataset="demo", model="popularity")
        assert local_node()["GPU"] == 0
    finally:
        local_gpus.cache_clear()
    assert [record.status for record in work.store.records()] == ["finished"]
    assert (
        "Using the CPU, because the GPU does not work: The NVIDIA driver on your system is too old"
        in caplog.text
    )
