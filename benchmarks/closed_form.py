"""EASE's fit against the work that bounds it."""

import statistics

import numpy as np
from scipy.linalg.lapack import spotrf, spotri
from timing import cpu_seconds, overhead

from harness.data.loading import load_log
from harness.methods.lookup import find_method
from harness.tasks.ranking.preparation import prepare
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.view import RankingView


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
