"""The closed-form models and +calibrate, each against the work that bounds it. No test item is read."""

import statistics

import numpy as np
import torch
from scipy.linalg.lapack import spotrf, spotri
from timing import cpu_seconds, overhead

from harness.data.loading import load_log
from harness.methods.method import find_method
from harness.tasks.ranking.evaluation import RankingEvaluator
from harness.tasks.ranking.heldout import FULL
from harness.tasks.ranking.preparation import prepare
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.view import RankingView

ROUNDS = {"ml-100k": 9, "ml-1m-recent": 5, "online-retail": 5, "amazon-grocery": 1, "amazon-beauty": 1}


def seconds(period, name):
    """To fit, to rank the validation users, and to do so with +calibrate."""
    view, models = RankingView(period.training), []

    def rank(reranker):
        RankingEvaluator(period, torch.device("cpu"), reranker).answer(
            models[0].scorer(), period.valid, [FULL]
        )

    fit = cpu_seconds(lambda: models.append(find_method(name).build(view)))
    calibrate = find_method(f"{name}+calibrate").build_reranker(RankingView(period.training))
    return fit, cpu_seconds(lambda: rank(None)), cpu_seconds(lambda: rank(calibrate))


def ease_against_lapack():
    training = prepare(load_log("amazon-beauty"), RankingSettings(protocol="paper")).periods[0].training
    view, size = RankingView(training), training.n_items

    def lapack():
        # Dense, as a Gram matrix's factor is, and positive definite.
        matrix = np.full((size, size), 0.5, np.float32, order="F")
        np.fill_diagonal(matrix, 500)
        return cpu_seconds(lambda: spotri(spotrf(matrix, overwrite_a=True, clean=False)[0], overwrite_c=True))

    times = [(cpu_seconds(lambda: find_method("ease").build(view)), lapack()) for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    return [
        overhead(f"ease's fit, amazon-beauty, {size:,} items", "LAPACK's Cholesky inverse", ours, theirs, 1.3)
    ]


def measure():
    for log, rounds in ROUNDS.items():
        period = prepare(load_log(log), RankingSettings()).periods[0]
        times = [(*seconds(period, "ease"), *seconds(period, "trend-ease")) for _ in range(rounds)]
        ease_fit, ease_rank, _, fit, rank, calibrated = map(statistics.median, zip(*times, strict=True))
        yield overhead(f"trend-ease, fit and ranking, {log}", "ease", fit + rank, ease_fit + ease_rank, 2)
        yield overhead(f"trend-ease+calibrate, ranking, {log}", "ranking alone", calibrated, rank, 2)
