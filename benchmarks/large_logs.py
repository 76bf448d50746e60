"""CPU time and peak memory of whole commands on generated logs of up to ten million events.

python benchmarks/large_logs.py FOLDER [RUN...]

A command reads a Parquet file, makes two fits that each rank the whole catalogue, and prints the table.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from harness.data.generator import generate_log

LOGS = {
    "tenth": (30_000, 100_000, 1_000_000),
    "whole": (300_000, 100_000, 10_000_000),
    "sparse": (300_000, 100_000, 3_000_000),
}
"""Users, items and events."""
STRICT, EPOCH = ["--set", "folds=1"], ["--set", "epochs=1", "--seeds", "1"]
RUNS = {
    **{
        name: ["--model", name, *STRICT] for name in ("popularity", "itemknn", "ease", "trend-ease+calibrate")
    },
    **{name: ["--model", name, *STRICT, *EPOCH] for name in ("lightgcn", "sasrec")},
    "paper": ["--model", "popularity", "--protocol", "paper"],
}


def write_log(path, size):
    events = generate_log(*size).events
    events.assign(time=pd.to_datetime(events["time"])).to_parquet(path)


def log_file(folder, name):
    """Generated once, in another process, because a child starts with its parent's peak."""
    if not (path := folder / f"{name}.parquet").exists():
        (writer := multiprocessing.Process(target=write_log, args=(path, LOGS[name]))).start()
        writer.join()
    return path


def measure(log, flags):
    """The CPU seconds and peak GB of the command, from reading the file to printing the table."""
    with tempfile.TemporaryDirectory() as out:
        command = [
            sys.executable,
            "-m",
            "harness",
            "run",
            "--in-process",
            "--dataset",
            log,
            "--out",
            out,
            *flags,
        ]
        with subprocess.Popen(
            command, stdout=sys.stderr, env=os.environ | {"OMP_NUM_THREADS": "1"}
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(flags)} failed on {log}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the generated logs are kept")
    parser.add_argument("runs", nargs="*", metavar="RUN", default=RUNS, help=f"any of {', '.join(RUNS)}")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.runs:
        logs = ["sparse"] if name == "paper" else ["tenth", "whole"]
        figures = [measure(log_file(options.folder, log), RUNS[name]) for log in logs]
        cells = [
            f"{log}: {seconds:.0f} s, {peak:.2f} GB"
            for log, (seconds, peak) in zip(logs, figures, strict=True)
        ]
        growth = (
            [f"{large / small:.1f} times" for small, large in zip(*figures, strict=True)]
            if figures[1:]
            else []
        )
        print(name, *cells, *growth, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
