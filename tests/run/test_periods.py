"""The strict protocol's rolling periods."""

import numpy as np
import pandas as pd
import pytest

import harness
from harness.data.generator import demo_log
from harness.data.loading import load_log
from harness.results.scores import run_of
from harness.run.trainer import Weights
from harness.tasks.flat import array_hash, flatten
from support import make_log, ranking_data, run, run_here, small_log

QUICK = {"dataset": "demo", "seeds": 1, "settings": {"epochs": 12, "eval_every": 3, "lr": 0.3}}


@pytest.mark.parametrize(
    ("settings", "trained"),
    [({}, [60, 70, 80, 90]), ({"folds": 1}, [80, 90]), ({"folds": 2, "period_share": 0.15}, [55, 70, 85])],
)
def test_each_period_trains_on_everything_before_it(settings, trained):
    log = make_log([(f"u{time % 7}", f"i{time % 17}", time) for time in range(100)])
    periods = ranking_data(log, "strict", **settings).periods
    assert [sorted(period.training.times) for period in periods] == [list(range(count)) for count in trained]
    held = [(period.valid or period.test).targets.nnz for period in periods]
    assert held == np.diff([*trained, 100]).tolist()
    assert [period.test is None for period in periods] == [True] + [False] * (len(trained) - 1)
    for period in periods[1:]:
        assert (period.test.masked != period.training.matrix[period.test.users]).nnz == 0


def test_the_epochs_are_chosen_once_and_each_period_is_a_fresh_fit(tmp_path):
    work, (trial,) = run_here(tmp_path, model="mf", **QUICK)
    record = work.store.find(trial.key)
    assert record.selected_epoch < 12 and len(record.periods) == 3
    assert sorted((job.period, job.epochs) for job in work.fits) == [
        (0, None),
        *((n, record.selected_epoch) for n in (1, 2, 3)),
    ]
    board = harness.leaderboard(tmp_path, by_period=True, metric=["hr_20", "mrr_3"])
    assert board["full/hr_20"].tolist() == [period["full/hr_20"] for period in record.periods]
    assert board["period"].tolist() == [1, 2, 3] and board["full/mrr_3"].nunique() == 3


def test_the_periods_wait_side_by_side_and_a_finished_one_is_never_repeated(tmp_path):
    whole, (trial,) = run_here(tmp_path / "whole", model="mf", **QUICK)
    first, ran = run_here(tmp_path / "parts", limit=2, model="mf", **QUICK)
    assert not ran and not first.store.records()
    second, _ = run_here(tmp_path / "parts", model="mf", **QUICK)
    assert sorted(job.period for job in first.fits + second.fits) == [0, 1, 2, 3]
    resumed, expected = second.store.find(trial.key), whole.store.find(trial.key)
    assert (resumed.metrics, resumed.periods, resumed.validation) == (
        expected.metrics,
        expected.periods,
        expected.validation,
    )
    pd.testing.assert_frame_equal(second.store.curves(trial.key), whole.store.curves(trial.key))


def test_a_search_uses_the_validation_period_alone(tmp_path):
    work, _ = run_here(tmp_path, dataset="demo", model="mf", seeds=1, trials=2, settings={"epochs": 2})
    assert {job.period for job in work.fits if job.trials[0].stage == "search"} == {0}
    assert work.searches[0].record.objectives == ["full/ndcg_20", "full/weighted_gap_20"]


@pytest.mark.parametrize("changed", [1, 3])
def test_a_periods_events_change_nothing_that_was_chosen_or_trained_up_to_it(tmp_path, changed):
    events = demo_log().events.sort_values("time").reset_index(drop=True)
    start = len(events) * (6 + changed) // 10
    inside = events.index[start + 1 : start + len(events) // 10 - 1]
    other = events.copy()
    other.loc[inside[::2], "item"] = [f"new{number}" for number in range(len(inside[::2]))]
    found = []
    for name, each in (("a", events), ("b", other)):
        settings = {"epochs": 6, "eval_every": 2, "width": 8}
        work, ran = run_here(
            tmp_path / name, dataset=each, model="gcn+fair+quota", seeds=1, tune=2, settings=settings
        )
        trial = ran[-1]
        weights = [
            Weights.from_bytes(work.store.weights_file(trial.fit_key(n)).read_bytes()) for n in range(4)
        ]
        states = [
            array_hash({key: value.numpy() for key, value in each.states[""].items()}) for each in weights
        ]
        data = [array_hash(flatten(period.training)) for period in trial.dataset.prepared.periods]
        found.append((work.store.find(trial.key), states, data, work.searches[0].record.candidates))
    (first, *of_first), (second, *of_second) = found
    assert (first.settings, first.selected_epoch, first.validation) == (
        second.settings,
        second.selected_epoch,
        second.validation,
    )
    assert [each.values for each in of_first.pop()] == [each.values for each in of_second.pop()]
    for ours, theirs in zip(of_first, of_second, strict=True):
        assert [a == b for a, b in zip(ours, theirs, strict=True)] == [
            period <= changed for period in range(4)
        ]
    assert first.periods[: changed - 1] == second.periods[: changed - 1] and first.periods != second.periods


def test_a_log_without_rising_items_says_so_and_shows_the_other_groups(tmp_path, cli):
    events = small_log().events
    events = events.assign(time=np.random.default_rng(0).permutation(events["time"]))
    suite = {"datasets": [events], "models": ["popularity", "ease+quota"]}
    work, _ = run_here(tmp_path, suite=suite)
    assert "rising (T2H) has 0" in work.plan.skipped[0].reason
    printed = cli("leaderboard", "--out", tmp_path, "--by-period")
    assert (
        "There are no rising items" in printed and "Weighted gap@20" in printed and "Test period 3" in printed
    )


# From an independent NumPy implementation.
@pytest.mark.parametrize(
    ("name", "users", "sizes", "popularity", "ease"),
    [
        ("ml-100k", 164, [1428, 46, 163], 0.154, [0.189, 0.028, 0.197, 0.463]),
        ("ml-1m-recent", 714, [3055, 76, 347], 0.083, [0.099, 0.072, 0.087, 0.427]),
        ("online-retail", 1927, [2806, 468, 363], 0.040, [0.100, 0.069, 0.416, 0.520]),
        ("amazon-grocery", 6198, [7356, 345, 855], 0.003, None),
        ("amazon-beauty", 11507, [10202, 562, 1195], None, None),
    ],
)
def test_the_reference_values(data_dir, name, users, sizes, popularity, ease):
    data = ranking_data(load_log(data_dir / name), "strict", repeats="drop")
    assert data.facts.evaluated_users == users
    assert list(data.facts.group_sizes.values()) == pytest.approx(sizes, abs=2)
    if popularity:
        assert run("popularity", data).record.metrics["full/ndcg_20"] == pytest.approx(popularity, abs=0.003)
    if ease:
        result = run("ease", data)
        metrics, lists = (
            result.record.metrics,
            run_of(data.task, data.periods, result.answers, "test", "full/"),
        )
        for name in ("exposure_20_t2h", "demand_t2h"):  # The reference has these as means over users.
            metrics[f"full/{name}"] = np.nanmean(data.task.find_metric(name, data.facts).by_user(lists))
        names = ("ndcg_20", "exposure_20_t2h", "demand_t2h", "demand_gap_20")
        assert [metrics[f"full/{name}"] for name in names] == pytest.approx(ease, abs=0.0015)
