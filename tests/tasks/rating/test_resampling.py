import numpy as np
import pandas as pd
import pytest

from harness.data.generator import generate_log
from harness.tasks.base import split_scope
from harness.tasks.rating.preparation import prepare
from harness.tasks.rating.task import RatingSettings, RatingTask
from support import run

METRICS = ("accuracy", "auroc", "eo_gap")


def weighted_metric(details, facts, metric, weights):
    scope, name = split_scope(metric)
    return (
        RatingTask()
        .find_metric(name, facts)
        .resampled(RatingTask().run_from_details(details, scope, facts), weights)
    )


@pytest.fixture(scope="module", params=["gender", "region"])
def result(request):
    settings = RatingSettings(attribute=request.param, accuracy_floor=0.3)
    return run("ep", prepare(generate_log(60, 100, 1200), settings), epochs=25, lr=0.02)


@pytest.mark.parametrize("metric", [prefix + name for prefix in ("", "best/") for name in METRICS])
def test_weights_of_one_give_the_stored_metric(result, metric, tmp_path):
    result.details.to_parquet(tmp_path / "details.parquet")
    details = pd.read_parquet(tmp_path / "details.parquet")
    values = weighted_metric(details, result.record.facts, metric, np.ones((3, details["user"].nunique())))
    assert values.tolist() == [result.record.metrics[metric]] * 3


@pytest.mark.parametrize("metric", METRICS)
def test_weights_act_as_copies_of_users(result, metric):
    details, users = result.details, pd.Index(result.details["user"].unique())
    weights = np.random.default_rng(0).poisson(1, (3, len(users)))
    weights[2, users.isin(details.loc[details["group"] == details["group"][0], "user"])] = 0
    for row, value in zip(
        weights, weighted_metric(details, result.record.facts, metric, weights), strict=True
    ):
        copies = details.loc[details.index.repeat(row[users.get_indexer(details["user"])])]
        assert value == pytest.approx(
            weighted_metric(copies, result.record.facts, metric, np.ones((1, copies["user"].nunique())))[0]
        )
