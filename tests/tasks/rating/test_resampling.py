import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from harness.data.generator import generate_log
from harness.tasks.rating.prepared import prepare
from harness.tasks.rating.resampling import METRICS, weighted_metric
from harness.tasks.rating.settings import RatingSettings
from support import run


@pytest.fixture(scope="module", params=["gender", "region"])
def result(request):
    settings = RatingSettings(attribute=request.param, accuracy_floor=0.3)
    return run("ep", prepare(generate_log(60, 100, 1200), settings), epochs=25, lr=0.02)


@pytest.mark.parametrize("metric", [prefix + name for prefix in ("", "best/") for name in METRICS])
def test_weights_of_one_give_the_stored_metric(result, metric, tmp_path):
    result.details.to_parquet(tmp_path / "details.parquet")
    details = pd.read_parquet(tmp_path / "details.parquet")
    users = pd.Index([*details["user"].unique()[::-1], "not evaluated"])
    values = weighted_metric(details, metric, users, np.ones((3, len(users)), dtype=int))
    assert values.tolist() == [result.record.metrics[metric]] * 3


@pytest.mark.parametrize("metric", METRICS)
def test_weights_act_as_copies_of_users(result, metric):
    details, users = result.details, pd.Index(result.details["user"].unique())
    weights = np.random.default_rng(0).poisson(1, (3, len(users)))
    weights[2, users.isin(details.loc[details["group"] == details["group"][0], "user"])] = 0
    for row, value in zip(weights, weighted_metric(details, metric, users, weights), strict=True):
        copies = details.loc[details.index.repeat(row[users.get_indexer(details["user"])])]
        assert value == pytest.approx(weighted_metric(copies, metric, users, np.ones((1, len(users))))[0])


def test_misuse_is_refused(result):
    users = pd.Index(result.details["user"].unique())
    with pytest.raises(ValueError, match="Cannot resample"):
        weighted_metric(result.details, "eo_gap_floor", users, np.ones((1, len(users))))
    with pytest.raises(ValueError, match="every user"):
        weighted_metric(result.details, "accuracy", users[1:], np.ones((1, len(users) - 1)))


def test_statistics_and_settings_need_no_torch():
    modules = "harness.tasks.rating.resampling, harness.tasks.rating.settings"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True
    )
