"""CPU time until LightGCN reaches a hit rate on validation, ours against RecBole's. No test item is read."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch
from epochs import load, prepared, validate
from timing import speed_up

from harness.errors import InputError
from harness.kernels import allocator
from harness.methods.requests import find_method
from harness.tasks.ranking.evaluation import RankingEvaluator
from harness.tasks.ranking.view import RankingView
from harness.trials.epochs import evaluating

GOAL = 0.17
SEEDS = 3


def our_curve(data, seed):
    """CPU seconds so far and `full/hr_20` at each validation, over all the default epochs."""
    device = torch.device("cpu")
    torch.manual_seed(seed)
    model, evaluator = (
        find_method("lightgcn").build(RankingView(data.training)),
        RankingEvaluator(data, device),
    )
    started = time.process_time()
    for epoch in range(1, model.config.epochs + 1):
        model.train().train_epoch()
        if epoch % model.config.eval_every == 0:
            with evaluating(model, device) as scorer:
                hit_rate = validate(prepared("ml-100k"), evaluator, scorer)["full/hr_20"]
            yield time.process_time() - started, hit_rate


def recbole_curve(data, python):
    """The same, an epoch at a time, until RecBole reaches the goal."""
    rows, items = data.valid.targets.nonzero()
    valid = (data.valid.users[rows], items)
    # RecBole insists on a test file, and never reads it here.
    parts = {"train": (data.training.users, data.training.items), "valid": valid, "test": valid}
    same_allocator = {
        "MALLOC_MMAP_THRESHOLD_": str(allocator.LARGEST_REUSED),
        "MALLOC_TRIM_THRESHOLD_": str(allocator.MOST_KEPT),
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "split").mkdir()
        for part, (users, items) in parts.items():
            table = pd.DataFrame({"user_id:token": users, "item_id:token": items})
            table.to_csv(Path(folder, "split", f"split.{part}.inter"), sep="\t", index=False)
        command = [
            Path(python).absolute(),
            Path(__file__).absolute().with_name("recbole_lightgcn.py"),
            str(GOAL),
        ]
        subprocess.run(
            command, cwd=folder, env=os.environ | same_allocator | {"OMP_NUM_THREADS": "1"}, check=True
        )
        return json.loads(Path(folder, "curve.json").read_text())


def seconds_to_goal(curve):
    return next((seconds for seconds, hit_rate in curve if hit_rate >= GOAL), float("inf"))


def measure(python):
    if python is None or not Path(python).is_file():
        raise InputError("pass --recbole-python the path of a python that has RecBole; see docs/speed.md")
    data = load("ml-100k")
    theirs = recbole_curve(data, python)
    # The first optimiser imports much of torch, which RecBole's clock leaves out too.
    next(our_curve(data, 0))
    ours = statistics.median(seconds_to_goal(our_curve(data, seed)) for seed in range(SEEDS))
    work = f"lightgcn to validation full/hr_20 {GOAL}, ml-100k"
    row = speed_up(work, "RecBole's LightGCN", ours, seconds_to_goal(theirs), 20)
    return [row | {"note": f"RecBole ran {len(theirs)} epochs and ended at {theirs[-1][1]}"}]
