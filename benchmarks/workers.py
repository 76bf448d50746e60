"""How well trials scale over workers, and what the harness adds to their own time.

    python benchmarks/workers.py [--trials 40] [--seconds 10]

It runs the same GCN trials on ml-100k with one worker and with two, so it needs two idle cores.
"""

import argparse
import subprocess
import sys
import tempfile
import time

from harness.plan.options import Options
from harness.plan.plan import make_plan
from harness.plan.trial import Trial
from harness.results.store import Store
from harness.run.assembly import run_trial


def epochs_for(seconds: float) -> int:
    import torch

    torch.set_num_threads(1)
    settings = {"epochs": 100, "patience": 0}
    (row,) = make_plan(
        Options(dataset="ml-100k", model="gcn", settings=settings, protocol="paper")
    ).experiments
    run_trial(Trial(row.dataset, row.method.with_settings({"epochs": 1})))
    record = run_trial(Trial(row.dataset, row.method, stage="search")).record
    return round(100 * seconds / record.seconds["total"])


def measure(workers: int, trials: int, epochs: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        command = [
            sys.executable,
            "-m",
            "harness",
            "run",
            "--dataset=ml-100k",
            "--protocol=paper",
            "--model=gcn",
        ]
        command += [f"--seeds={trials}", f"--set=epochs={epochs}", "--set=patience=0", f"--workers={workers}"]
        started = time.time()
        subprocess.run([*command, f"--out={out}"], check=True, capture_output=True)
        ended = time.time()
        records = Store(out).records()
    first = min(record.started_at for record in records)
    return {
        "command": ended - started,
        "start-up": first - started,
        "trials": sum(record.seconds["total"] for record in records),
        "after start-up": ended - first,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    epochs = epochs_for(arguments.seconds)
    runs = {workers: measure(workers, arguments.trials, epochs) for workers in (1, 2)}
    for workers, seconds in runs.items():
        added = seconds["after start-up"] / (seconds["trials"] / workers) - 1
        times = ", ".join(f"{name} {value:.1f} s" for name, value in seconds.items())
        print(f"{workers} workers: {times}; the harness adds {added:.1%} (target: under 10%)")
    for part in ("after start-up", "command"):
        print(f"Two workers, {part}: {runs[1][part] / runs[2][part]:.2f} times as fast (target: 1.8)")


if __name__ == "__main__":
    main()
