"""CPU time until a model reaches a score on validation, ours against a library's. No test item is read.

RecTools' clock covers training alone. Ours and RecBole's cover validation too.
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch
from epochs import load, prepared, validate
from timing import speed_up

from harness.errors import InputError
from harness.kernels import allocator
from harness.methods.lookup import find_method
from harness.run.training import evaluating
from harness.tasks.ranking.evaluation import RankingEvaluator
from harness.tasks.ranking.view import RankingView

SEEDS = 3


@dataclass(frozen=True)
class Race:
    model: str
    dataset: str
    metric: str
    goal: float
    library: str
    at_least: int

    def our_curve(self, seed):
        """CPU seconds so far and the metric at each validation."""
        device, data = torch.device("cpu"), load(self.dataset)
        torch.manual_seed(seed)
        model, evaluator = (
            find_method(self.model).build(RankingView(data.training)),
            RankingEvaluator(data, device),
        )
        started = time.process_time()
        for epoch in range(1, model.config.epochs + 1):
            model.train().train_epoch()
            if epoch % model.config.eval_every == 0:
                with evaluating(model, device) as scorer:
                    value = validate(prepared(self.dataset), evaluator, scorer)[self.metric]
                yield time.process_time() - started, value

    def their_curve(self, python):
        """The same, an epoch at a time, from the library's script in its own environment."""
        data = load(self.dataset)
        rows, items = data.valid.targets.nonzero()
        order = data.training.in_time_order
        parts = {
            "train": (data.training.users[order], data.training.items[order]),
            "valid": (data.valid.users[rows], items),
        }
        same_allocator = {
            "MALLOC_MMAP_THRESHOLD_": str(allocator.LARGEST_REUSED),
            "MALLOC_TRIM_THRESHOLD_": str(allocator.MOST_KEPT),
        }
        script = Path(__file__).absolute().with_name(f"{self.library.lower()}_{self.model}.py")
        command = [
            Path(python).absolute(),
            script,
            str(self.goal),
            json.dumps(find_method(self.model).settings),
        ]
        with tempfile.TemporaryDirectory() as folder:
            for part, (users, items) in parts.items():
                pd.DataFrame({"user_id": users, "item_id": items}).to_csv(
                    Path(folder, f"{part}.csv"), index=False
                )
            subprocess.run(
                command, cwd=folder, env=os.environ | same_allocator | {"OMP_NUM_THREADS": "1"}, check=True
            )
            return json.loads(Path(folder, "curve.json").read_text())

    def seconds_to_goal(self, curve):
        return next((seconds for seconds, value in curve if value >= self.goal), float("inf"))

    def __call__(self, python):
        if python is None or not Path(python).is_file():
            flag = f"--{self.library.lower()}-python"
            raise InputError(f"pass {flag} the path of a python that has {self.library}; see speed.py")
        theirs = self.their_curve(python)
        # The first optimiser imports much of torch, which the library's clock leaves out too.
        next(self.our_curve(0))
        ours = statistics.median(self.seconds_to_goal(self.our_curve(seed)) for seed in range(SEEDS))
        work = f"{self.model} to validation {self.metric} {self.goal}, {self.dataset}"
        row = speed_up(work, self.library, ours, self.seconds_to_goal(theirs), self.at_least)
        return [row | {"note": f"{self.library} ran {len(theirs)} epochs and ended at {theirs[-1][1]}"}]


lightgcn = Race("lightgcn", "ml-100k", "full/hr_20", 0.17, "RecBole", 20)
sasrec = Race("sasrec", "amazon-beauty", "full/ndcg_10", 0.023, "RecTools", 3)
