import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from sklearn.metrics import ndcg_score, precision_score, recall_score, top_k_accuracy_score

from harness.data.groups import FAT, SFH, T2H
from harness.tasks.ranking.metrics import CUTOFFS, gini, score_lists
from harness.tasks.ranking.toplists import EXCLUDED, merge_by_quota, pair_keys, top_lists


def targets(rows, n_items):
    dense = np.zeros((len(rows), n_items), dtype=bool)
    for row, items in enumerate(rows):
        dense[row, items] = True
    return csr_array(dense)


def test_ndcg_is_cut_with_its_ideal_list():
    assert score_lists(np.array([[0, 1, 2]]), targets([[0, 1, 2]], 20), None).metrics["ndcg_1"] == 1
    one_hit = score_lists(np.array([[0, *range(5, 14)]]), targets([range(5)], 20), None).metrics
    assert one_hit["ndcg_10"] == pytest.approx(0.3392, abs=5e-5)
    assert (one_hit["hr_10"], one_hit["prec_10"]) == (0.2, 0.1)


@pytest.mark.parametrize("k", CUTOFFS)
def test_accuracy_agrees_with_scikit_learn(k):
    random = np.random.default_rng(k)
    scores = random.random((40, 150))
    relevant = random.random((40, 150)) < scores**4 * 0.3
    relevant[:, 0] = True
    lists = np.argsort(-scores, axis=1)[:, :100]
    shown = scores >= np.sort(scores, axis=1)[:, [-k]]
    metrics = score_lists(lists, csr_array(relevant), None).metrics
    assert metrics[f"ndcg_{k}"] == pytest.approx(ndcg_score(relevant, scores, k=k))
    assert metrics[f"hr_{k}"] == pytest.approx(recall_score(relevant, shown, average="samples"))
    assert metrics[f"prec_{k}"] == pytest.approx(precision_score(relevant, shown, average="samples"))
    single = random.integers(150, size=40)
    hit_rate = score_lists(lists, targets(single[:, None], 150), None).metrics[f"hr_{k}"]
    assert hit_rate == pytest.approx(top_k_accuracy_score(single, scores, k=k, labels=range(150)))


def test_fairness_by_hand():
    groups = np.array([T2H] * 5 + [SFH] * 5 + [FAT] * 10)
    # A list of six reaches only the cut-offs 1 and 5, where its T2H shares are 1 and 2/5; p is 1/4.
    metrics = score_lists(np.array([[0, 5, 10, 1, 11, 12]]), targets([[1, 2, 5]], 20), groups).metrics
    assert metrics["rhr"] == pytest.approx((0.75 + 0.15) / (0.75 * 2))
    weight = 1 / np.log2(6)
    assert metrics["rnd"] == pytest.approx((0.75 + 0.15 * weight) / (0.75 * (1 + weight)))
    assert metrics["t2h_gap_20"] == pytest.approx(2 / 6 - 0.25)
    assert (metrics["t2h_top1"], metrics["hr_20_t2h"], metrics["hr_20_sfh"]) == (1, 0.5, 1)
    assert "hr_20_fat" not in metrics
    assert (metrics["coverage_20"], metrics["exposure_20_fat"]) == (0.3, 0.5)


def test_gini_is_half_the_relative_mean_difference():
    exposure = np.random.default_rng(0).poisson(2, 50)
    assert gini(exposure) == pytest.approx(
        np.abs(exposure[:, None] - exposure).mean() / (2 * exposure.mean())
    )


@pytest.mark.parametrize(("levels", "length"), [(2, 10), (5, 10), (1000, 10), (3, 40), (1, 30)])
def test_top_lists_equal_a_full_sort_by_score_and_key(levels, length):
    torch.manual_seed(levels)
    scores = torch.randint(levels, (50, 30)).float().masked_fill(torch.rand(50, 30) < 0.4, EXCLUDED)
    user_keys, item_keys = torch.randint(2**62, (50,)), torch.randint(2**62, (30,))
    keys = pair_keys(user_keys[:, None], item_keys)
    lists = top_lists(scores, torch.arange(30).expand(50, -1), user_keys, item_keys, length)
    for row in range(50):
        allowed = [item for item in range(30) if scores[row, item] != EXCLUDED]
        expected = sorted(
            allowed, key=lambda item, row=row: (scores[row, item], keys[row, item]), reverse=True
        )
        assert lists[row].tolist() == (expected + [-1] * 30)[: min(length, 30)]


def test_quota_keeps_each_groups_order_and_fills_when_one_runs_out():
    rising = torch.tensor([[10, 11, 12, 13, 14, 15], [10, -1, -1, -1, -1, -1], [10, 11, 12, -1, -1, -1]])
    others = torch.tensor([[0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 4, 5], [0, -1, -1, -1, -1, -1]])
    # round(0.4 k) is 0, 1, 1, 2, 2, 2.
    assert merge_by_quota(rising, others, 0.4).tolist() == [
        [0, 10, 1, 11, 2, 3],
        [0, 10, 1, 2, 3, 4],
        [0, 10, 11, 12, -1, -1],
    ]
