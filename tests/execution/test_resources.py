import pytest

from harness.errors import InputError
from harness.execution.resources import GIB, Resources, allocate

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
