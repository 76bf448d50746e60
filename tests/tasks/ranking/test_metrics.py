import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist
from scipy.stats import permutation_test
from sklearn.metrics import ndcg_score, precision_score, recall_score, top_k_accuracy_score

from harness.data.grouping import Grouping
from harness.data.labellers import HEAD, RISING, TAIL, TRENDS
from harness.errors import InputError
from harness.reporting.stats.samples import permutation_null
from harness.rerankers.quota import interleave
from harness.tasks.facts import RankingFacts
from harness.tasks.metric import Run
from harness.tasks.ranking import list_metrics
from harness.tasks.ranking.heldout import UNKNOWN, HeldOut
from harness.tasks.ranking.lists import Lists
from harness.tasks.ranking.reranker import EXCLUDED, TieKeys, pair_keys, top_lists
from harness.tasks.ranking.task import RankingTask
from harness.tasks.ranking.training_data import TrainingData


def targets(rows, n_items):
    dense = np.zeros((len(rows), n_items), dtype=bool)
    for row, items in enumerate(rows):
        dense[row, items] = True
    return csr_array(dense)


def lists_of(items, held, groups=None, history=None, users=None, user_groups=None):
    n_users, n_items = held.shape
    history = np.ones((n_users, n_items)) if history is None else history
    rows, columns = history.nonzero()
    training = TrainingData(
        user_ids=np.array(users or [f"u{user:03}" for user in range(len(history))], dtype=object),
        item_ids=np.arange(n_items),
        users=rows,
        items=columns,
        in_time_order=np.arange(len(rows)),
        head=np.zeros(n_items, bool),
        item_groups=groups if groups is None or isinstance(groups, Grouping) else TRENDS.with_members(groups),
        user_groups=user_groups,
    )
    return Lists(np.array(items), training, HeldOut(np.arange(n_users), held, held, None))


class Measured:
    """Any metric by name, of one run."""

    def __init__(self, *periods):
        self.run, last = Run(periods), periods[-1]
        groups = {
            key: getattr(last, key) and getattr(last, key).without_members()
            for key in ("item_groups", "user_groups")
        }
        self.facts = RankingFacts.model_construct(**groups)

    def __getitem__(self, name):
        return RankingTask().find_metric(name, self.facts).measure(self.run)[0]


def measured(*arguments, **options):
    return Measured(lists_of(*arguments, **options))


def test_ndcg_is_cut_with_its_ideal_list():
    assert measured(np.array([[0, 1, 2]]), targets([[0, 1, 2]], 20))["ndcg_1"] == 1
    one_hit = measured(np.array([[0, *range(5, 14)]]), targets([range(5)], 20))
    assert one_hit["ndcg_10"] == pytest.approx(0.3392, abs=5e-5)
    assert (one_hit["hr_10"], one_hit["prec_10"]) == (0.2, 0.1)


@pytest.mark.parametrize("k", [1, 2, 5, 7, 10, 20, 33, 50, 99, 100])
def test_accuracy_agrees_with_scikit_learn(k):
    random = np.random.default_rng(k)
    scores = random.random((40, 150))
    relevant = random.random((40, 150)) < scores**4 * 0.3
    relevant[:, 0] = True
    lists = np.argsort(-scores, axis=1)[:, :100]
    shown = scores >= np.sort(scores, axis=1)[:, [-k]]
    metrics = measured(lists, csr_array(relevant))
    assert metrics[f"ndcg_{k}"] == pytest.approx(ndcg_score(relevant, scores, k=k))
    assert metrics[f"hr_{k}"] == pytest.approx(recall_score(relevant, shown, average="samples"))
    assert metrics[f"recall_{k}"] == metrics[f"hr_{k}"]
    assert metrics[f"prec_{k}"] == pytest.approx(precision_score(relevant, shown, average="samples"))
    single = random.integers(150, size=40)
    hit_rate = measured(lists, targets(single[:, None], 150))[f"hr_{k}"]
    assert hit_rate == pytest.approx(top_k_accuracy_score(single, scores, k=k, labels=range(150)))


def test_reciprocal_rank_counts_the_first_hit_within_the_cut_off():
    metrics = measured([[9, 8, 1, 2], [1, 9, 8, 7], [9, 8, 7, 1]], targets([[1, 2], [1], [1]], 10))
    assert metrics["mrr_3"] == pytest.approx((1 / 3 + 1 + 0) / 3)


def test_an_unknown_item_takes_a_place_and_belongs_to_no_group():
    metrics = measured([[UNKNOWN, 0]], targets([[0]], 10), np.array([RISING] * 5 + [TAIL] * 5))
    assert (metrics["prec_1"], metrics["mrr_20"], metrics["exposure_20_t2h"], metrics["exposure_20_fat"]) == (
        0,
        0.5,
        0.5,
        0,
    )


def test_novelty_and_diversity_follow_the_training_events(monkeypatch):
    monkeypatch.setattr(list_metrics, "CELLS_PER_BLOCK", 100)
    random = np.random.default_rng(0)
    history = random.random((30, 40)) < 0.3
    lists = np.array([random.permutation(40)[:8] for _ in range(30)])
    lists[0, 3:], lists[1, 1:] = -1, -1
    metrics, shown = (
        measured(lists, targets([[0]] * 30, 40), history=history),
        [row[row >= 0][:6] for row in lists],
    )
    assert metrics["novelty_6"] == pytest.approx(
        np.mean([-np.log2(history.mean(axis=0)[row]).mean() for row in shown])
    )
    distances = [pdist(history.T[row].astype(float), "cosine").mean() for row in shown if len(row) > 1]
    assert metrics["diversity_6"] == pytest.approx(np.mean(distances))


def test_a_user_counts_once_over_periods_and_every_gap_once_a_period():
    groups = np.array([RISING] * 5 + [TAIL] * 5)
    # The first period starves rising items by 1/2, and the second floods them by 1.
    first = lists_of([[5], [5]], targets([[0], [5]], 10), groups, users=["a", "b"])
    second = lists_of([[0]], targets([[5]], 10), groups, users=["b"])
    metrics = Measured(first, second)
    assert metrics["hr_20"] == (0 + (1 + 0) / 2) / 2
    assert metrics["gap_20_t2h"] == (-1 / 2 + 1) / 2
    assert metrics["demand_gap_20"] == (1 / 2 + 1) / 2


def test_weighted_exposure_and_unmet_demand_by_hand():
    groups, second = np.array([RISING] * 5 + [TAIL] * 5), 1 / np.log2(3)
    # The first list has a rising item on top, and the second has it below. Rising items 0 and 1 are wanted.
    metrics = Measured(lists_of([[0, 5], [5, 0]], targets([[0], [1, 6]], 10), groups, users=["a", "b"]))
    lone = Measured(lists_of([[5, 0]], targets([[0]], 10), groups, users=["a"]))
    assert lone["weighted_exposure_20_t2h"] == pytest.approx(second / (1 + second))
    assert lone["weighted_gap_20"] == lone["unmet_20_t2h"] == pytest.approx(1 / (1 + second))
    assert metrics["weighted_gap_20_t2h"] == pytest.approx(1 / 2 - 3 / 4)
    assert metrics["unmet_20_t2h"] == pytest.approx((0 + 1 / 2) / (1 + 1 / 2))


def test_a_group_that_is_too_small_drops_out_of_that_period_only():
    first = lists_of([[0]], targets([[0]], 15), np.array([RISING] * 4 + [HEAD] * 5 + [TAIL] * 6))
    second = lists_of([[0, 14]], targets([[14]], 15), np.array([RISING] * 5 + [HEAD] * 5 + [TAIL] * 5))
    assert Measured(first, second)["exposure_20_t2h"] == 0.5 and np.isnan(Measured(first)["exposure_20_t2h"])
    assert Measured(first, second)["exposure_20_fat"] == 0.25


def test_the_user_gap_and_its_shuffles_agree_with_scipy():
    random = np.random.default_rng(0)
    is_woman, hit = np.arange(200) < 60, random.random(200) < np.where(np.arange(200) < 60, 0.35, 0.5)
    groups = Grouping.of("user", np.where(is_woman, "F", "M"))
    metrics = measured(np.where(hit, 0, 1)[:, None], targets([[0]] * 200, 5), user_groups=groups)
    assert (metrics["hr_20_users_f"], metrics["hr_20_users_m"]) == (
        hit[is_woman].mean(),
        hit[~is_woman].mean(),
    )
    expected = permutation_test(
        (hit[is_woman], hit[~is_woman]),
        lambda a, b: abs(a.mean() - b.mean()),
        alternative="greater",
        random_state=0,
    )
    assert metrics["user_gap_hr_20"] == pytest.approx(expected.statistic)
    null = permutation_null(
        RankingTask().find_metric("user_gap_hr_20", metrics.facts), [metrics.run], metrics["user_gap_hr_20"]
    )
    assert null.p_value == pytest.approx(expected.pvalue, abs=0.03)
    assert null.high == pytest.approx(np.quantile(expected.null_distribution, 0.975), abs=0.025)


def test_a_cut_off_past_the_lists_is_refused():
    with pytest.raises(InputError, match="1 to 100, not 101"):
        RankingTask().find_metric("ndcg_101", RankingFacts.model_construct())


def test_fairness_by_hand():
    groups = np.array([RISING] * 5 + [HEAD] * 5 + [TAIL] * 10)
    # A list of six reaches only the cut-offs 1 and 5, where its T2H shares are 1 and 2/5; p is 1/4.
    metrics = measured(np.array([[0, 5, 10, 1, 11, 12]]), targets([[1, 2, 5]], 20), groups)
    assert metrics["rhr"] == pytest.approx((0.75 + 0.15) / (0.75 * 2))
    weight = 1 / np.log2(6)
    assert metrics["rnd"] == pytest.approx((0.75 + 0.15 * weight) / (0.75 * (1 + weight)))
    assert metrics["t2h_gap_20"] == pytest.approx(2 / 6 - 0.25)
    assert (metrics["t2h_top1"], metrics["hr_20_t2h"], metrics["hr_20_sfh"]) == (1, 0.5, 1)
    assert np.isnan(metrics["hr_20_fat"])
    assert metrics["demand_t2h"] == pytest.approx(2 / 3) and metrics["gap_20_t2h"] == pytest.approx(
        2 / 6 - 2 / 3
    )
    assert metrics["gap_20_rising"] == metrics["gap_20_t2h"]
    assert metrics["demand_gap_20"] == pytest.approx((1 / 3 + 1 / 6 + 1 / 2) / 2)
    assert (metrics["coverage_20"], metrics["exposure_20_fat"]) == (0.3, 0.5)


def test_gini_is_half_the_relative_mean_difference():
    items = np.random.default_rng(0).integers(50, size=100)
    exposure = np.bincount(items, minlength=50)
    assert measured(items[:, None], targets([[0]] * 100, 50))["gini_20"] == pytest.approx(
        np.abs(exposure[:, None] - exposure).mean() / (2 * exposure.mean())
    )


@pytest.mark.parametrize("most_events", [1, 3])
@pytest.mark.parametrize(("levels", "length"), [(2, 10), (5, 10), (1000, 10), (3, 40), (1, 30)])
def test_top_lists_equal_a_full_sort_by_score_count_and_key(levels, length, most_events):
    torch.manual_seed(levels)
    scores = torch.randint(levels, (50, 30)).float().masked_fill(torch.rand(50, 30) < 0.4, EXCLUDED)
    user_keys, item_keys = torch.randint(2**62, (50,)), torch.randint(2**62, (30,))
    keys = pair_keys(user_keys[:, None], item_keys)
    counts = torch.randint(most_events, (30,))
    ties = TieKeys(user_keys, item_keys, counts if counts.any() else None)
    lists = top_lists(scores, torch.arange(30).expand(50, -1), ties, length)
    for row in range(50):
        allowed = [item for item in range(30) if scores[row, item] != EXCLUDED]
        expected = sorted(
            allowed,
            key=lambda item, row=row: (scores[row, item], counts[item], keys[row, item]),
            reverse=True,
        )
        assert lists[row].tolist() == (expected + [-1] * 30)[: min(length, 30)]


def test_quota_keeps_each_groups_order_and_fills_when_one_runs_out():
    rising = torch.tensor([[10, 11, 12, 13, 14, 15], [10, -1, -1, -1, -1, -1], [10, 11, 12, -1, -1, -1]])
    others = torch.tensor([[0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 4, 5], [0, -1, -1, -1, -1, -1]])
    # round(0.4 k) is 0, 1, 1, 2, 2, 2.
    assert interleave(rising, others, 0.4 * torch.arange(1, 7).expand(3, -1)).tolist() == [
        [0, 10, 1, 11, 2, 3],
        [0, 10, 1, 2, 3, 4],
        [0, 10, 11, 12, -1, -1],
    ]
