"""Epochs of EvolveGCN and MPNN-LSTM on ml-100k, against the same models on PyTorch Geometric Temporal.

python benchmarks/speed.py temporal
"""

import torch
from timing import side_by_side, speed_up

from harness.data.loading import load_log
from harness.methods.lookup import find_method
from harness.tasks.ranking.preparation import prepare
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.view import RankingView

TARGET = 1.5
ROUNDS = 7


def build(name, backend, training):
    torch.manual_seed(0)
    return find_method(name, {"backend": backend}).build(RankingView(training))


def measure() -> list[dict]:
    torch.set_num_threads(1)
    training = prepare(load_log("ml-100k"), RankingSettings(protocol="paper")).periods[0].training
    rows = []
    for name in ("evolvegcn", "mpnn-lstm"):
        ours, theirs = (build(name, backend, training) for backend in ("native", "pyg-temporal"))
        times = side_by_side(ours.train_epoch, theirs.train_epoch, rounds=ROUNDS)
        rows.append(speed_up(f"{name} epoch, ml-100k", "PyTorch Geometric Temporal's layers", *times, TARGET))
    return rows
