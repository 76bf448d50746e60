"""Wall time and peak memory of `harness recommend` and `harness rerank`, with the gate's verdict on each.

python benchmarks/serving.py [LOG] [MODEL...]
"""

import subprocess
import sys
import tempfile
import time
from os import wait4
from pathlib import Path

import numpy as np
import pandas as pd

from harness.data.loading import load_log

CANDIDATE_ROWS, CANDIDATES = 10_000_000, 100


def harness(title, *arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "harness", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    print(f"{title}: {seconds:.1f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB, exit {status >> 8}", flush=True)


def write_candidates(log, path):
    """For the latest users, items drawn by their events of the last third, with random scores."""
    events, random = load_log(log).events.sort_values("time"), np.random.default_rng(0)
    users = events["user"][::-1].unique()[: CANDIDATE_ROWS // CANDIDATES]
    counts = events["item"][-len(events) // 3 :].value_counts()[:2000]
    keys = np.log(counts.to_numpy(np.float32))
    best = [
        (keys + random.gumbel(size=(len(block), len(keys)))).argpartition(-CANDIDATES)[:, -CANDIDATES:].copy()
        for block in np.array_split(np.arange(len(users)), 100)
    ]
    items = counts.index[np.concatenate(best).ravel()]
    table = {"user": users.repeat(CANDIDATES), "item": items, "score": random.random(len(items)).round(6)}
    pd.DataFrame(table).to_csv(path, index=False)
    return len(items)


if __name__ == "__main__":
    log, *models = sys.argv[1:] or ["globo-news"]
    with tempfile.TemporaryDirectory() as folder:
        lists, scores = Path(folder, "lists.csv"), Path(folder, "scores.csv")
        gate = (
            "  its audit",
            "audit",
            "--dataset",
            log,
            "--lists",
            lists,
            "--as-of",
            "end",
            "--max-gap",
            0.05,
        )
        for model in models or ("recent-popularity", "trend-ease+calibrate"):
            harness(f"recommend {model}", "recommend", "--dataset", log, "--model", model, "--to", lists)
            harness(*gate)
        rows = write_candidates(log, scores)
        harness(f"rerank {rows:,} rows", "rerank", "--dataset", log, "--lists", scores, "--to", lists)
        harness(*gate)
