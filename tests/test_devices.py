"""The code that a GPU would run, on a simulated device. It shows nothing about CUDA's kernels or speed."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from operator import attrgetter

import pandas as pd
import pytest
import torch
from device_runs import benchmark_mismatch, count_lstm_calls, run_on_both, start_process, watch_later_epoch

from harness.methods.lookup import find_method
from harness.methods.registry import BUILT_IN
from harness.plugins.process_state import restoring_process
from harness.run.placement import GPU_HEADROOM
from support import write_model

TRAINED = [name for name in BUILT_IN if find_method(name).trains]
SETTINGS = {name: {} for name in BUILT_IN} | {
    "gcn+fair+quota": {},
    "lightgcn+fair+calibrate": {"loss": "bpr"},
    "ease+mmr": {},
    "fairdge+quota": {"sliding_windows": 2, "fair_groups": "degree"},
    # Distances ignore its biases, so their gradients are rounding errors, which Adam turns into whole steps.
    "fairvgnn": {"decoder": "dot"},
}


@pytest.fixture(scope="module")
def elsewhere():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start_process) as process:
        yield lambda function, *arguments: process.submit(function, *arguments).result()


@pytest.mark.parametrize("name", SETTINGS)
def test_a_trial_gives_the_results_of_the_cpu(elsewhere, name):
    on_cpu, on_device = elsewhere(run_on_both, name, SETTINGS[name])
    assert on_device.record.status == "finished", on_device.record.traceback
    assert on_device.record.metrics == pytest.approx(on_cpu.record.metrics, abs=0.01)
    losses = [result.curves.filter(like="train/") for result in (on_cpu, on_device)]
    pd.testing.assert_frame_equal(*losses, rtol=1e-4, atol=1e-6)
    assert on_device.outputs.keys() == on_cpu.outputs.keys()


# TGN looks up each batch's neighbours on the host.
@pytest.mark.parametrize("name", [*(name for name in TRAINED if name != "tgn"), "gcn+fair"])
def test_an_epoch_stays_on_the_device_and_within_its_share(elsewhere, name):
    traffic, estimate = elsewhere(watch_later_epoch, name)
    assert (traffic.waits, traffic.host_work) == ([], [])
    assert 0 < traffic.peak_bytes <= GPU_HEADROOM * estimate


def careless_model(folder, embeddings):
    source = f"class Careless(Encoder):\n    def encode(self):\n        return {embeddings}\n"
    return f"{write_model(folder, source)}:Careless"


def test_the_simulation_refuses_a_host_tensor(elsewhere, tmp_path):
    on_cpu, on_device = elsewhere(run_on_both, careless_model(tmp_path, "self.ids + torch.ones(64)"), {})
    assert on_cpu.record.status == "finished" and "two devices" in on_device.record.error


@pytest.mark.parametrize(
    ("embeddings", "noted"),
    [
        ("self.ids / self.ids.max().item()", "waits"),
        ("self.ids / self.ids[self.ids > 0].mean()", "waits"),
        ("self.ids + torch.rand(64).to(self.ids.device)", "host_work"),
    ],
)
def test_the_simulation_notes_what_would_be_slow(elsewhere, tmp_path, embeddings, noted):
    traffic, _ = elsewhere(watch_later_epoch, careless_model(tmp_path, embeddings))
    assert getattr(traffic, noted)


def test_mpnn_lstm_splits_its_vertices_only_for_a_cpus_cache(elsewhere):
    on_cpu, on_device = elsewhere(count_lstm_calls)
    assert on_cpu > 1 and on_device == 1


@pytest.mark.parametrize(
    ("embeddings", "found"),
    [
        ("self.ids", "nothing"),
        ("self.ids + torch.ones(64)", "two devices"),
        ("self.ids if self.ids.is_cpu else self.ids + 1", "other scores"),
        ("self.ids + (9 if self.training and not self.ids.is_cpu else 0)", "train/loss is"),
    ],
)
def test_the_gpu_benchmark_finds_a_model_that_differs(elsewhere, tmp_path, embeddings, found):
    assert found in elsewhere(benchmark_mismatch, careless_model(tmp_path, embeddings))


@pytest.mark.parametrize(
    "owner", ["backends", "backends.cuda.matmul", "backends.cudnn", "backends.cudnn.rnn"]
)
def test_a_fit_starts_without_tf32_whatever_an_earlier_one_chose(owner):
    def with_tf32():
        kernels = (torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn)
        return [each.fp32_precision == "tf32" for each in kernels]

    callers = with_tf32()
    for _ in range(2):
        with restoring_process(defaults=True):
            assert not any(with_tf32())
            attrgetter(owner)(torch).fp32_precision = "tf32"
            assert any(with_tf32())
    assert with_tf32() == callers
