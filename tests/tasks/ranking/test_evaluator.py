import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
import torch

from harness.baselines.popularity import ItemScorer
from harness.data.generator import generate_log
from harness.data.loading import load_log
from harness.errors import Diverged
from harness.model import DotScorer, RankingView
from harness.rerankers.quota import Quota
from harness.tasks.ranking.evaluation import RankingEvaluator
from harness.tasks.ranking.ranker import Ranker
from support import ranking_data, run, small_data

CPU = torch.device("cpu")


def listed_for(data, scorer, part=None, reranker=None, block_size=None):
    evaluator = RankingEvaluator(data.periods[0], CPU, reranker)
    with patch.object(Ranker, "block_size", block_size or Ranker.block_size):
        return evaluator.answer(scorer, part or data.test, data.scopes)


def random_scorer(data):
    generator = torch.Generator().manual_seed(0)
    sizes = (data.training.n_users, data.training.n_items)
    # Small integers, so that there are ties and no rounding.
    return DotScorer(*(torch.randint(5, (size, 4), generator=generator).float() for size in sizes))


@pytest.mark.parametrize("quota", [False, True])
def test_block_sizes_agree(quota):
    data = small_data()
    reranker = Quota(Quota.Config(), RankingView(data.training)) if quota else None
    first, *others = (listed_for(data, random_scorer(data), None, reranker, size) for size in (1, 7, 1024))
    for other in others:
        np.testing.assert_equal(other, first)


def test_validation_masks_training_items_and_test_masks_validation_items_too():
    data = small_data()
    trained = set(zip(data.training.users, data.training.items, strict=True))
    validated = set(zip(data.valid.users, data.valid.targets.indices, strict=True))

    def listed(part):
        lists = listed_for(data, random_scorer(data), part)["full/"]
        return {(user, item) for user, items in zip(part.users, lists, strict=True) for item in items}

    assert not listed(data.valid) & trained and listed(data.valid) & validated
    assert not listed(data.test) & (trained | validated)


def test_a_constant_scorer_is_at_chance_and_ignores_id_order():
    data = ranking_data(generate_log(2000, 700, 20_000), negatives=199)
    lists = listed_for(data, ItemScorer(torch.zeros(data.training.n_items)))
    hits = lists["sampled/"][:, :20] == data.test.targets.indices[:, None]
    assert hits.any(axis=1).mean() == pytest.approx(0.1, abs=0.02)
    exposure = np.bincount(lists["full/"][:, :20].ravel())
    assert exposure.min() > 0 and abs(np.corrcoef(exposure, np.arange(len(exposure)))[0, 1]) < 0.12


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_a_score_that_is_not_finite_fails_the_run(value):
    scores = torch.zeros(small_data().training.n_items)
    scores[3] = value
    with pytest.raises(Diverged):
        listed_for(small_data(), ItemScorer(scores))


def test_full_ranking_of_a_large_catalogue_needs_little_memory():
    script = """
import resource, numpy as np, pandas as pd, torch
from harness.data.log import Log
from harness.model import DotScorer
from harness.tasks.ranking.evaluation import RankingEvaluator
from harness.tasks.ranking.preparation import prepare
from harness.tasks.ranking.settings import RankingSettings
pairs = np.arange(120_000)
events = pd.DataFrame({"user": (pairs % 20_000).astype(str), "item": (pairs % 50_000).astype(str)})
events = events.assign(part=np.where(pairs < 100_000, "train", "test"), time=pairs)
_, data = prepare(Log("large", events), RankingSettings()).periods
assert (len(data.test.users), data.training.n_items) == (20_000, 50_000)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
scorer = DotScorer(torch.randn(20_000, 4), torch.randn(50_000, 4))
RankingEvaluator(data, torch.device("cpu")).answer(scorer, data.test, ["full/"])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    extra = int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert extra * (1 if sys.platform == "darwin" else 1024) < 10**9


# From an independent NumPy implementation: evaluated users, then each metric with its tolerance.
@pytest.mark.parametrize(
    ("name", "protocol", "users", "expected"),
    [
        (
            "ml-100k",
            "paper",
            941,
            {"sampled/hr_20": (0.243, 0.025), "full/hr_20": (0.123, 0.017), "full/ndcg_20": (0.051, 0.007)},
        ),
        (
            "ml-1m-recent",
            "paper",
            1703,
            {"sampled/hr_20": (0.246, 0.012), "full/hr_20": (0.065, 0.009), "full/ndcg_20": (0.026, 0.004)},
        ),
    ],
)
def test_popularity_matches_the_reference_values(data_dir, name, protocol, users, expected):
    record = run("popularity", ranking_data(load_log(data_dir / name), protocol)).record
    assert record.facts.evaluated_users == pytest.approx(users, abs=2)
    for metric, (value, tolerance) in expected.items():
        assert record.metrics[metric] == pytest.approx(value, abs=tolerance)


def test_reference_rows_match_on_the_papers_own_graph(data_dir):
    data = ranking_data(load_log(data_dir / "fairdge-movielens"))
    for model, values in {
        "popularity": (0.285, 0.134, 0.299, 0.494),
        "ease": (0.397, 0.183, 0.367, 0.557),
        "ease+quota": (0.380, 0.172, 0.138, 0.368),
    }.items():
        metrics = run(model, data).record.metrics
        measured = [metrics[f"sampled/{name}"] for name in ("hr_20", "ndcg_20", "rhr", "rnd")]
        assert measured == pytest.approx(values, abs=0.001)
