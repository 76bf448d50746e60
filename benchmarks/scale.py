"""Epoch time and peak memory of every neural model, on generated graphs up to the size of GoodReads.

python benchmarks/scale.py [MODEL...]

In a fresh process each model trains for five epochs and ranks the whole catalogue. The time is the median of
the last three, and the peak includes about 0.4 GB of libraries.
"""

import argparse
import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import torch
from timing import side_by_side

from harness.data.generator import generate_log
from harness.kernels.allocator import keep_freed_memory
from harness.methods.lookup import find_method
from harness.methods.registry import BUILT_IN
from harness.run.training import evaluating
from harness.tasks.ranking.evaluation import RankingEvaluator
from harness.tasks.ranking.preparation import prepare
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.view import RankingView

USERS, ITEMS, EDGES, SNAPSHOTS = 16_701, 20_823, 1_084_781, 15
DIVISORS = (10, 3, 1)
ROUNDS = 3
LIMIT_GB = 4


def generate(divisor):
    """Two events a user are held out, so they come on top of the training edges."""
    users = USERS // divisor
    log = generate_log(users, ITEMS // divisor, EDGES // divisor + 2 * users)
    return prepare(log, RankingSettings(protocol="paper", snapshots=SNAPSHOTS)).periods[0]


def train_and_rank(name, data):
    """An epoch's CPU seconds, and the process's peak GB after ranking the full catalogue."""
    torch.set_num_threads(1)
    keep_freed_memory()
    torch.manual_seed(0)
    model, device = find_method(name).build(RankingView(data.training)), torch.device("cpu")
    (seconds,) = side_by_side(model.train_epoch, rounds=ROUNDS)
    with evaluating(model, device) as scorer:
        RankingEvaluator(data, device).answer(scorer, data.valid, ["full/"])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak / 1e9


def main():
    neural = [name for name in BUILT_IN if (method := find_method(name)).task.gives_lists and method.trains]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", default=neural)
    names = parser.parse_args().models

    # Each run is forked from a server that has only imported torch, so it has a peak of its own.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["__main__", "torch._dynamo"])
    graphs = [generate(divisor) for divisor in DIVISORS]
    for data in graphs:
        print(f"{data.training.n_vertices:,} vertices, {data.training.n_edges:,} edges")
    print("model, then seconds an epoch and peak GB on each graph, then the growth of the time", flush=True)
    too_large = []
    for name in names:
        figures = []
        for data in graphs:
            with ProcessPoolExecutor(1, mp_context=context) as process:
                figures.append(process.submit(train_and_rank, name, data).result())
        cells = (f"{seconds:8.3f} s {peak:5.2f} GB" for seconds, peak in figures)
        print(f"{name:18}", *cells, f"{figures[-1][0] / figures[0][0]:6.1f}", flush=True)
        if figures[-1][1] > LIMIT_GB:
            too_large.append(name)
    print(f"Over {LIMIT_GB} GB: {', '.join(too_large) or 'none'}")
    return 1 if too_large else 0


if __name__ == "__main__":
    sys.exit(main())
