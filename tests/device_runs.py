"""What test_devices.py runs in the process that has the simulated device."""

import runpy
from functools import cache
from unittest.mock import patch

import simulated_device
from simulated_device import DEVICE, simulating

import support
from harness.baselines import mpnn_lstm
from harness.data.generator import generate_log
from harness.kernels import gru as gru_kernel
from harness.layers import decoder
from harness.methods.lookup import find_method
from harness.models import fairdge
from harness.next_snapshot import NextSnapshotEncoder
from harness.plan.trial import Trial
from harness.run.assembly import run_trial
from harness.tasks.base import Dataset, ViewOptions


def start_process():
    simulated_device.register()
    # Limits as small against this graph as the real ones are against a large graph.
    decoder.GATHERED_VALUES, gru_kernel.KEPT_BYTES = 2**17, 2**21
    fairdge.KEPT_BYTES = gru_kernel.KEPT_BYTES


@cache
def prepared(task):
    """Dense enough that the CPU's way to draw negatives gives the same ones as the device's."""
    return support.prepared(task.name, generate_log(120, 300, 9000), **task.small_settings)


def run_on_both(name, settings):
    method = find_method(name, settings | ({"epochs": 2} if find_method(name).trains else {}))
    trial = Trial(Dataset("test", prepared(method.task)), method, repeat="identical", keep_outputs=True)
    with simulating():
        on_device = run_trial(trial, DEVICE)
    return run_trial(trial), on_device


def watch_later_epoch(name):
    """The device's traffic, and the model's estimate of its memory."""
    method = find_method(name)
    data = prepared(method.task).training
    with simulating() as traffic:
        view = method.task.make_view(data, ViewOptions(method.fair_settings), DEVICE)
        model = method.build(view).to(DEVICE)
        for _ in range(20 if isinstance(model, NextSnapshotEncoder) else 1):  # Each graph is built once.
            model.train_epoch()
        traffic.waits, traffic.host_work = [], []
        model.train_epoch()
    return traffic, method.model_class.memory(method.config, data)


def count_lstm_calls():
    """In one encoding on the CPU, and in one on the device."""
    method, calls = find_method("mpnn-lstm"), []
    with simulating(), patch.object(mpnn_lstm, "BLOCK_VALUES", 1):
        for device in ("cpu", DEVICE):
            view = method.task.make_view(prepared(method.task).training, ViewOptions(), device)
            model = method.build(view).to(device)
            model.network.lstm.register_forward_hook(lambda _, rows, __: calls.append(rows[0].is_cpu))
            model.encode()
    return calls.count(True), calls.count(False)


def benchmark_mismatch(name):
    """What benchmarks/gpu.py finds wrong with a model."""
    benchmark = runpy.run_path(str(support.ROOT / "benchmarks" / "gpu.py"))
    try:
        with simulating():
            benchmark["check"](name, Dataset("test", prepared(find_method(name).task)), DEVICE, epochs=2)
    except benchmark["Mismatch"] as mismatch:
        return str(mismatch)
    return "nothing"
