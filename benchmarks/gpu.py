"""Check every built-in model on a GPU against the CPU, and time it on both. It needs no Ray and no download.

    python benchmarks/gpu.py [MODEL...] [--device cuda] [--epochs 10] [--events 100000] [--protocol live]

A GPU draws other random numbers than the CPU, so equal seeds do not give equal results. There are two checks.
Scoring: the CPU takes the weights that the GPU trained, and must give the same scores and metrics.
Training: the GPU's last losses must lie as near to the CPU's as those of other seeds do, within a margin.
That is three times the widest gap to another seed, plus 5% and 0.01. Metrics must agree within 0.01.
"""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from harness.data.generator import generate_log
from harness.kernels.allocator import keep_freed_memory
from harness.methods.lookup import find_method
from harness.methods.registry import BUILT_IN
from harness.plan.trial import Trial
from harness.results.environment import environment
from harness.run.assembly import assemble
from harness.run.fit import Fit, run_fit
from harness.run.machine import gpu_problem
from harness.tasks.base import Dataset

MODELS = [*BUILT_IN, "gcn+fair+quota", "lightgcn+calibrate", "ease+mmr"]
METRIC_TOLERANCE = 0.01
"""Rounding can swap two items with almost equal scores."""
OTHER_SEEDS = (1, 2, 3)
SEED_GAPS, LOSS_SHARE, LOSS_FLOOR = 3, 0.05, 0.01
"""A loss may differ by this many times the widest gap to another seed, plus a share of itself and a floor."""


class Mismatch(Exception):
    pass


def generated(task, events, protocol):
    log, settings = generate_log(events // 80, events // 50, events), dict(task.small_settings)
    if task.gives_lists and protocol != "paper":
        settings |= {"protocol": protocol, "folds": 1, "labeller": "slope"}
    prepared = task.prepare(log, task.settings_type(**settings))
    if (
        first := prepared.periods[0]
    ).test is None:  # One fit then chooses its epoch at once, and is replayed.
        at_once = task.prepare(log, task.settings_type(**settings | {"protocol": "strict"})).periods[0].valid
        prepared = replace(prepared, periods=(replace(first, valid=at_once, test=first.valid),))
    return Dataset("generated", prepared)


def fit(trial, device, weights=None):
    """The result, and the weights if it trained them."""
    done = run_fit(Fit((trial,), 0, weights=weights), device, threads=1)
    result = assemble(trial, {0: done.parts[0]}, Path.cwd())
    if result.record.failed:
        raise Mismatch(f"it failed on {device}:\n{result.record.traceback}")
    return result, done.weights


def check(name, dataset, device, epochs):
    """Seconds on the CPU and on the device: for an epoch, or for the whole fit if it does not train."""
    method = find_method(name)
    if method.trains:
        fit(Trial(dataset, method.with_settings({"epochs": 1})), device)  # Kernels are loaded on first use.
        method = method.with_settings({"epochs": epochs})
    trial = Trial(dataset, method)
    (there, weights), (here, _) = fit(trial, device), fit(trial, "cpu")
    scored = here
    if method.trains:
        scored, trained_again = fit(trial, "cpu", weights)
        if trained_again:
            raise Mismatch("the CPU gets other scores from the same weights")
        expected = last_losses(here)
        others = [last_losses(fit(Trial(dataset, method, seed), "cpu")[0]) for seed in OTHER_SEEDS]
        gaps = np.max([abs(each - expected) for each in others], axis=0)
        margins = SEED_GAPS * gaps + LOSS_SHARE * abs(expected) + LOSS_FLOOR
        require_close(last_losses(there), expected, margins)
    metrics = scored.record.metrics
    require_close(there.record.metrics, metrics, dict.fromkeys(metrics, METRIC_TOLERANCE))
    return [each.record.seconds["epoch" if method.trains else "total"] for each in (here, there)]


def last_losses(result):
    return result.curves.filter(like="train/").iloc[-1]


def require_close(values, expected, margins):
    for key, value in expected.items():
        if not abs(values[key] - value) <= margins[key]:
            raise Mismatch(f"{key} is {values[key]:.4g}, and {value:.4g} on the CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", help="all that are built in by default")
    parser.add_argument("--device", type=torch.device, default="cuda", help="`cpu` tries the script itself")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--events", type=int, default=100_000, help="in the generated log")
    parser.add_argument("--protocol", default="paper", help="of the ranking models")
    options = parser.parse_args()
    device, started, datasets, failures = options.device, time.perf_counter(), {}, 0
    if device.type == "cuda" and (problem := gpu_problem(device.index or 0)):
        parser.exit(2, f"Nothing was checked, because the GPU does not work: {problem}.\n")
    keep_freed_memory()
    title = torch.cuda.get_device_name(device) if device.type == "cuda" else device
    print(f"{title} against one thread of {environment()['processor']}, torch {torch.__version__}")
    print(f"Seconds an epoch, or a fit\n{'model':20}{'CPU':>9}{device.type:>9}{'speed-up':>10}")
    for name in (names := options.models or MODELS):
        if (task := find_method(name).task).name not in datasets:
            datasets[task.name] = generated(task, options.events, options.protocol)
        try:
            here, there = check(name, datasets[task.name], device, options.epochs)
            print(f"{name:20}{here:9.4f}{there:9.4f}{here / there:10.1f}", flush=True)
        except Mismatch as mismatch:
            print(f"{name:20}FAILED: {mismatch}", flush=True)
            failures += 1
    seconds = time.perf_counter() - started
    print(f"{len(names) - failures} of {len(names)} agree with the CPU, in {seconds:.0f} s")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
