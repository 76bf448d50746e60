from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from sklearn.metrics.pairwise import cosine_similarity

from harness.data.generator import demo_log
from harness.data.grouping import Grouping
from harness.methods.method import find_method
from harness.rerankers import mmr
from harness.rerankers.calibrate import solve_offsets
from harness.tasks.ranking.evaluation import RankingEvaluator
from harness.tasks.ranking.view import RankingView
from support import ROOT, ranking_data, run, small_data


@pytest.fixture(scope="module")
def period():
    return ranking_data(demo_log(), "strict").periods[0]


def regrouped(period, count, demand):
    groups = Grouping.of("item", np.arange(period.training.n_items) % count + 100)
    return replace(period, training=replace(period.training, item_groups=groups, expected_demand=demand))


def lists(period, name, **settings):
    method, view = find_method(name, settings), RankingView(period.training)
    torch.manual_seed(0)
    evaluator = RankingEvaluator(period, view.device, method.reranker and method.build_reranker(view))
    return evaluator.answer(method.build(view).scorer(), period.valid, ["full/"])["full/"]


def shares(period, name, **settings):
    groups = period.training.item_groups
    places = groups.codes[lists(period, name, **settings)[:, : settings.get("depth", 20)]]
    return np.bincount(places.ravel(), minlength=len(groups.names)) / places.size


@pytest.mark.parametrize("model", ["ease", "popularity", "itemknn", "random"])
@pytest.mark.parametrize("count", [2, 3, 12])
def test_calibration_meets_a_target_that_can_be_met(period, model, count):
    target = np.arange(1, count + 1) ** 2 / (np.arange(1, count + 1) ** 2).sum()
    reached = shares(regrouped(period, count, target), f"{model}+calibrate")
    assert (
        abs(reached - target).sum() / 2
        < 0.04
        < abs(shares(regrouped(period, count, target), model) - target).sum() / 2
    )


def test_strength_and_depth_set_the_target(period):
    period = regrouped(period, 2, np.array([0.9, 0.1]))
    halfway = (shares(period, "ease")[0] + 0.9) / 2
    assert shares(period, "ease+calibrate", strength=0.5)[0] == pytest.approx(halfway, abs=0.02)
    assert shares(period, "ease+calibrate", depth=5)[0] == pytest.approx(0.9, abs=0.02)


def test_a_group_that_is_too_small_for_its_demand_gets_all_that_it_can(period):
    codes = (np.arange(period.training.n_items) < 4).astype(int)
    training = replace(
        period.training, item_groups=Grouping.of("item", codes), expected_demand=np.array([0.3, 0.7])
    )
    available = 4 - period.valid.masked[:, :4].sum(axis=1)
    assert shares(replace(period, training=training), "ease+calibrate")[1] == pytest.approx(
        available.mean() / 20, abs=0.002
    )


def test_a_group_without_a_forecast_is_not_emptied(period):
    period = regrouped(period, 3, np.array([0.8, 0.2, 0]))
    own = shares(period, "ease")[2]
    assert shares(period, "ease+calibrate") == pytest.approx(
        [0.8 * (1 - own), 0.2 * (1 - own), own], abs=0.03
    )


def test_offsets_give_the_total_score_of_a_linear_programme():
    torch.manual_seed(0)
    best, target = torch.randn(50, 3, 4).sort(descending=True).values, torch.tensor([0.6, 0.3, 0.1])
    places = (best + solve_offsets(best, target)[:, None]).flatten(1).topk(4).indices
    of_user, of_group = np.kron(np.eye(50), np.ones(12)), np.tile(np.kron(np.eye(3), np.ones(4)), 50)
    optimum = linprog(
        -best.flatten().numpy(),
        A_eq=np.vstack([of_user, of_group]),
        b_eq=[4] * 50 + [120, 60, 20],
        bounds=(0, 1),
    )
    assert (places // 4).flatten().bincount().tolist() == [120, 60, 20]
    assert float(best.flatten(1).gather(1, places).sum()) == pytest.approx(-optimum.fun, rel=1e-5)


def test_the_calibrated_page_keeps_the_models_order(period):
    scores = (
        find_method("ease")
        .build(RankingView(period.training))
        .scorer()
        .block(torch.from_numpy(period.valid.users))
    )
    page = lists(period, "ease+calibrate")[:, :20]
    assert (np.diff(np.take_along_axis(scores.numpy(), page, axis=1)) <= 0).all()
    assert (page != lists(period, "ease")[:, :20]).any()


@pytest.mark.parametrize("dense_items", [0, 1000])
def test_mmr_is_the_greedy_rule(period, monkeypatch, dense_items):
    monkeypatch.setattr(mmr, "MOST_DENSE_ITEMS", dense_items)
    view = RankingView(period.training)
    scores = (
        find_method("ease").build(view).scorer().block(torch.from_numpy(period.valid.users)).double().numpy()
    )
    cosines = cosine_similarity(period.training.matrix.T.astype(float))
    for user, (pool, ours) in enumerate(
        zip(lists(period, "ease")[:5], lists(period, "ease+mmr", strength=0.7), strict=False)
    ):
        merit = dict(
            zip(
                pool,
                0.3 * (scores[user, pool] - scores[user, pool].min()) / np.ptp(scores[user, pool]),
                strict=True,
            )
        )
        chosen = []
        for _ in range(20):
            chosen.append(
                max(merit, key=lambda item: merit[item] - 0.7 * cosines[item, chosen].max(initial=0))
            )
            del merit[chosen[-1]]
        assert ours[:20].tolist() == chosen


def test_a_quota_of_half_strength_goes_halfway_at_every_cut_off():
    period = small_data().periods[0]
    protected = period.training.item_groups.members("T2H")
    own = protected[lists(period, "ease")[:, :30]].cumsum(axis=1)
    half = protected[lists(period, "ease+quota", strength=0.5)[:, :30]].cumsum(axis=1)
    assert abs(half - (own + protected.mean() * np.arange(1, 31)) / 2).max() <= 0.5


@pytest.mark.parametrize("reranker", ["calibrate", "mmr", "quota", f"{ROOT}/examples/boost.py:Boost"])
def test_at_strength_0_the_lists_are_the_models(reranker):
    assert run(f"itemknn+{reranker}", strength=0).record.metrics == run("itemknn").record.metrics


def test_a_reranker_without_a_strength_of_its_own_serves_that_share_of_the_users():
    period, boosted = small_data().periods[0], f"ease+{ROOT}/examples/boost.py:Boost"
    mixed = lists(period, boosted, strength=0.3)
    is_own, is_boosted = ((mixed == lists(period, name)).all(axis=1) for name in ("ease", boosted))
    assert (is_own ^ is_boosted).all() and is_boosted.mean() == pytest.approx(0.3, abs=0.1)
