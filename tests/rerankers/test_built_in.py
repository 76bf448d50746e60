from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from sklearn.metrics.pairwise import cosine_similarity

import harness
from harness.data.generator import demo_log
from harness.data.grouping import Grouping
from harness.methods.lookup import find_method
from harness.methods.registry import BUILT_IN_RERANKERS
from harness.rerankers import mmr
from harness.rerankers.calibrate_offsets import Pool, solve_offsets
from harness.results.scores import StoredRuns
from harness.tasks.ranking.evaluation import RankingEvaluator
from harness.tasks.ranking.lists import DISCOUNT
from harness.tasks.ranking.view import RankingView
from harness.tasks.registry import TASKS
from support import ROOT, ranking_data, run, run_here, small_data, small_log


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
    weights = np.tile(DISCOUNT[: places.shape[1]], len(places))
    return np.bincount(places.ravel(), weights, len(groups.names)) / weights.sum()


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
    assert shares(replace(period, training=training), "ease+calibrate", top_gap=1)[1] == pytest.approx(
        np.append(0, DISCOUNT.cumsum())[available].mean() / DISCOUNT[:20].sum(), abs=0.005
    )


def test_a_group_without_a_forecast_is_not_emptied(period):
    period = regrouped(period, 3, np.array([0.8, 0.2, 0]))
    own = shares(period, "ease")[2]
    assert shares(period, "ease+calibrate") == pytest.approx(
        [0.8 * (1 - own), 0.2 * (1 - own), own], abs=0.03
    )


def test_offsets_give_the_total_score_of_a_linear_programme():
    torch.manual_seed(0)
    values, groups = torch.randn(60, 9), torch.arange(3).repeat_interleave(3)
    pool = Pool(torch.arange(9).expand(60, -1), values, torch.ones(60, 9), groups, torch.arange(60), 3)
    target = torch.tensor([0.6, 0.3, 0.1])
    places = pool.places(solve_offsets(pool, 3, target, torch.zeros(9), spread=0, top_gap=1), 3)
    reached, weights = (pool.shares(places) / 60).double().numpy(), DISCOUNT[:3] / DISCOUNT[:3].sum()
    assert reached == pytest.approx(target, abs=0.005)
    # One variable for each user, item and place.
    of_place, of_item = np.kron(np.eye(60), np.tile(np.eye(3), 9)), np.kron(np.eye(540), np.ones(3))
    of_group = np.tile(np.kron(np.eye(3), np.tile(weights, 3)), 60)
    equal = {"A_eq": np.vstack([of_place, of_group[:2]]), "b_eq": [*[1] * 180, *(60 * reached[:2])]}
    optimum = linprog(-np.kron(values.flatten(), weights), of_item, np.ones(540), **equal)
    assert (values.gather(1, places).numpy() @ weights).sum() == pytest.approx(-optimum.fun, rel=0.005)


def test_the_top_five_are_calibrated_too_and_a_groups_items_keep_their_order(period):
    period = regrouped(period, 2, np.array([0.85, 0.15]))
    codes, own = period.training.item_groups.codes, lists(period, "ease")
    for top_gap in (0.0, 0.06):
        calibrated = lists(period, "ease+calibrate", top_gap=top_gap, spread=0)
        in_top = (codes[calibrated[:, :5]] == 0) @ DISCOUNT[:5] / DISCOUNT[:5].sum()
        assert in_top.mean() == pytest.approx(0.85, abs=top_gap + 0.025)
    for ours, theirs in zip(calibrated, own, strict=True):
        assert ours[codes[ours] == 0][:10].tolist() == theirs[codes[theirs] == 0][:10].tolist()


def test_spread_shows_more_items():
    data = ranking_data(demo_log(), "strict", folds=1)
    narrow, wide = (run("popularity+calibrate", data, spread=each).record.metrics for each in (0, 0.25))
    assert wide["full/unmet_20_t2h"] < narrow["full/unmet_20_t2h"]


@pytest.mark.parametrize("step", [None, 5])
def test_under_live_it_repays_what_a_wrong_forecast_left_owing(step):
    data = ranking_data(demo_log(), "live", folds=1, step=step)
    wrong = np.array([0.9, 0.05, 0.05])
    last = data.periods[1]
    last = replace(last, test=replace(last.test, stream=replace(last.test.stream, expected_demand=wrong)))
    data = replace(data, periods=(data.periods[0], last))
    plain, calibrated = (run(name, data).record.metrics for name in ("ease", "ease+calibrate"))
    assert calibrated["full/weighted_gap_20"] < 0.03 < 0.2 < plain["full/weighted_gap_20"]


@pytest.mark.parametrize("protocol", ["strict", "live"])
def test_every_reranker_metric_and_figure_takes_an_empty_group(tmp_path, protocol):
    events = small_log().events
    events = events.assign(time=np.random.default_rng(0).permutation(events["time"]))
    models = ["ease", *(f"ease+{name}" for name in BUILT_IN_RERANKERS), "trend-ease+calibrate"]
    suite = {"datasets": [events], "models": models, "protocol": protocol, "set": {"folds": 1}}
    work, _ = run_here(tmp_path, suite=suite)
    assert [skip.model for skip in work.plan.skipped] == ["ease+quota"]
    record = work.store.records()[0]
    assert record.facts.group_sizes["T2H"] == 0 and not harness.leaderboard(tmp_path)["failed"].any()
    lists = StoredRuns(work.store).run(record, "full/")
    for name in TASKS["ranking"].metric_names(record.facts):
        value = TASKS["ranking"].find_metric(name, record.facts).measure(lists)[0]
        assert np.isnan(value) == ("t2h" in name or name in ("rhr", "rnd")), name
    assert "There are no rising items" in harness.write_report(tmp_path).read_text()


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
