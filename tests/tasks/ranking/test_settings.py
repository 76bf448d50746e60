"""Repeats, periods of one duration, the page size, the order of ties, and ready-made splits."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.data.loading import load_log
from harness.data.spec import ReadSettings
from harness.errors import InputError
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.view import RankingView
from support import ranking_data, run, run_here, small_log


def log_of(rows, **reading):
    return load_log(
        pd.DataFrame(rows, columns=["user", "item", "time"]), ReadSettings(time_format="days", **reading)
    )


def shop(repeats):
    """100 events, a day apart. The last ones repeat the first."""
    pairs = [(f"u{number % 7}", f"i{number % 15}") for number in range(100 - repeats)]
    return [(user, item, day) for day, (user, item) in enumerate([*pairs, *pairs[:repeats]])]


@pytest.mark.parametrize(("repeats", "rule"), [(9, "drop"), (10, "keep")])
def test_auto_keeps_repeats_from_a_tenth_on_and_a_duplicate_is_none(repeats, rule):
    log = log_of(shop(repeats) * 2)
    assert log.n_repeats == repeats and log.with_repeats().rows == log.rows == 200
    assert ranking_data(log, "strict", folds=1).settings["repeats"] == rule
    assert ranking_data(log, "paper").facts.keeps_repeats is False


def test_kept_repeats_are_events_and_targets_and_an_edge_only_once():
    rows = [("a", "x", 0), ("a", "x", 1), ("a", "y", 2), ("b", "z", 3), ("a", "x", 4), ("b", "y", 5)]
    rows += [("b", "x", 6), ("b", "y", 7), ("a", "x", 8), ("a", "x", 9), ("a", "z", 10), ("c", "x", 11)]
    data = ranking_data(log_of(rows), "strict", folds=1, period=4, snapshots=2)
    view = RankingView(data.periods[1].training)
    assert view.events.items.tolist() == [0, 0, 1, 2, 0, 1, 0, 1] and view.item_counts.tolist() == [4, 3, 1]
    assert (view.edges.users.tolist(), view.edges.items.tolist()) == ([0, 0, 1, 1, 1], [0, 1, 0, 1, 2])
    assert [graph.degree.tolist() for graph in view.snapshots] == [[2, 1, 1, 1, 1], [1, 2, 2, 1, 0]]
    assert sum(len(batch.users) for batch in view.batches(3)) == 8
    # The list is x, y, z. User a takes x twice and z, and user c is new.
    metrics = run("popularity", data).record.metrics
    assert data.facts.unscored == {"new users": 1} and data.facts.scored_share == 0.75
    assert metrics["full/ndcg_20"] == pytest.approx(1.5 / (1 + 1 / np.log2(3)))
    assert (metrics["full/ndcg_20_repeat"], metrics["full/ndcg_20_first"]) == (1, 0.5)
    assert metrics["full/event_mrr"] == pytest.approx((1 + 1 + 1 / 3 + 0) / 4)


def test_the_core_keeps_the_repeats_of_its_own_pairs():
    rows = [(user, item, 0) for user in "ab" for item in "xy"] + [("a", "x", 1), ("c", "x", 0), ("c", "x", 1)]
    assert log_of(rows, k_core=2).repeats.events["user"].tolist() == ["a"]


def test_each_rule_has_a_table_that_says_it_and_its_scored_share(tmp_path, cli):
    path = tmp_path / "shop.csv"
    pd.DataFrame(shop(15), columns=["user", "item", "day"]).assign(time=lambda log: 10**9 + log["day"]).drop(
        columns="day"
    ).to_csv(path, index=False)
    for repeats in ("auto", "keep", "drop"):
        run_here(
            tmp_path / "runs", dataset=path, model="popularity", settings={"repeats": repeats, "folds": 1}
        )
    text = " ".join(cli("leaderboard", "--out", tmp_path / "runs").split())
    assert "strict protocol, repeats kept" in text and "Scored: all 10 test events." in text
    assert "Scored: 38% of the 24 test events. The rest: repeats 62%." in text and "NDCG@20 repeat" in text
    entries = json.loads(cli("leaderboard", "--out", tmp_path / "runs", "--format", "json"))
    assert sorted(each["scored_share"] for each in entries) == [9 / 24, 1]


def test_a_stored_result_of_format_2_dropped_its_repeats(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "results" / "format-2", tmp_path / "runs")
    assert harness.leaderboard(tmp_path / "runs", protocol="strict")["scored_share"].between(0.5, 1).all()
    metrics = harness.leaderboard(tmp_path / "runs", protocol="strict", metric="weighted_gap_20")
    assert metrics["full/weighted_gap_20"].between(0, 1, "neither").all()


def test_periods_of_one_duration_end_the_log_and_show_their_dates():
    data = ranking_data(log_of(shop(0)), "strict", period="1w", folds=2)
    assert data.settings["period"] == "7d" and "period_share" not in data.settings
    notes = run("popularity", data).record.layout.notes()
    assert "Test periods of 7d (UTC): 1970-03-28 to 1970-04-03; 1970-04-04 to 1970-04-10." in notes


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        *(({"step": bad}, "number of events") for bad in (0, -5, 1.5, "soon", "5m", "1ms", "9" * 30, True)),
        ({"period": "7 fortnights"}, "number of events"),
        ({"period": "300000d"}, "200 years"),
        ({"period": "40d"}, "nothing to train on"),
        ({"period": 500}, "nothing to train on"),
        ({"period": "1s"}, "longer period"),
        ({"period": "7d", "period_share": 0.1}, "Keep one"),
        ({"step": "1s"}, "past the limit of 100,000"),
        ({"k": 10**9}, "less than or equal to 100"),
        ({"k": 16}, "more than the 15 items"),
        ({"protocol": "strict", "step": 5}, "needs --protocol live"),
        ({"protocol": "paper", "repeats": "keep"}, "always drops"),
        ({"reads_validation": True}, "needs --protocol paper"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        parsed = RankingSettings.parse({"protocol": "live"} | settings, "the data")
        ranking_data(
            log_of(shop(0)), **parsed.model_dump(exclude_defaults=True) | {"protocol": parsed.protocol}
        )


def test_the_table_the_epoch_and_calibration_follow_k():
    data = ranking_data(small_log(), "strict", k=7, folds=1, labeller="slope")
    result = run("mf", data, epochs=6, eval_every=1)
    assert result.record.layout.panels([])[0].metrics == [
        f"full/{name}" for name in ("hr_7", "ndcg_7", "weighted_gap_7", "weighted_gap_7_t2h")
    ]
    assert result.record.selected_epoch == result.curves.set_index("epoch")["valid/full/ndcg_7"].idxmax()
    default, seven, twenty = (
        run("ease+calibrate", data, depth=each).record.metrics for each in (None, 7, 20)
    )
    assert default == seven != twenty


def test_ties_by_rows_follow_the_file_and_its_order_is_in_the_fingerprint():
    rows = [(user, item, 0) for user in "abcdef" for item in np.roll(list("uvwxyz"), ord(user))]
    forward, backward = (ranking_data(log_of(each), ties="rows") for each in (rows, rows[::-1]))
    for data, given in ((forward, rows[5::6]), (backward, rows[::6])):
        assert data.training.item_ids[data.test.targets.indices].tolist() == [row[1] for row in given]
    assert forward.fingerprint != backward.fingerprint
    assert ranking_data(log_of(rows)).fingerprint == ranking_data(log_of(rows[::-1])).fingerprint


def test_reading_the_validation_item_reaches_every_model_and_no_choice():
    for name, settings in (("ease", {}), ("gcn", {"epochs": 2}), ("popularity", {})):
        blind, reading = (
            run(name, ranking_data(small_log(), reads_validation=each), **settings).record
            for each in (False, True)
        )
        assert blind.validation == reading.validation and blind.metrics != reading.metrics
        assert blind.facts.unscored == reading.facts.unscored


def test_a_ready_made_splits_final_fit_trains_on_valid_or_the_table_says_why_not(tmp_path):
    events = small_log().events.sort_values("time")
    for name, rows in (("train", slice(2000)), ("valid", slice(2000, 2200)), ("test", slice(2200, None))):
        events[rows].to_csv(tmp_path / f"{name}.csv", index=False)
    strict, paper = (ranking_data(load_log(tmp_path), each) for each in ("strict", "paper"))
    assert [period.training.n_events for period in strict.periods] == [2000, 2200]
    assert strict.settings["refit"] is True and paper.training.n_events == 2000
    for data, note in (
        (strict, "trained on its training and validation"),
        (paper, "No model trains on its val"),
    ):
        assert note in " ".join(run("popularity", data).record.layout.notes())
