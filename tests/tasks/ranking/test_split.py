from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from harness.data.generator import generate_log
from harness.data.log import Log
from harness.data.snapshots import equal_count_windows, equal_length_windows
from harness.errors import ImpossiblePairing, InputError
from harness.methods.lookup import find_method
from harness.tasks.ranking.preparation import describe_split
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.split import cut_events, order_events
from support import make_log, ranking_data, run, small_data


def split_events(log, settings):
    events = log.events.iloc[order_events(log, settings)].reset_index(drop=True)
    first, *_ = cuts = cut_events(log.name, events, settings.resolved(log))
    return events.assign(part=np.select([first.valid, cuts[-1].test], ["valid", "test"], "train"))


def parts(log, protocol="paper", **settings):
    events = split_events(log, RankingSettings(protocol=protocol, **settings))
    return {(user, item): part for user, item, part in events[["user", "item", "part"]].to_numpy()}


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_one_nanosecond_decides_the_held_out_item(order):
    start = 1_700_000_000 * 10**9
    rows = [("u", "C", start + 3), ("u", "A", start + 1), ("u", "B", start + 2)]
    assert parts(make_log([rows[index] for index in order])) == {
        ("u", "A"): "train",
        ("u", "B"): "valid",
        ("u", "C"): "test",
    }


def test_simultaneous_events_follow_the_split_seed_and_neither_row_nor_id_order():
    rows = [(f"u{user}", f"i{item}", 0) for user in range(200) for item in range(4)]
    split = parts(make_log(rows))
    assert split == parts(make_log(rows[::-1]))
    assert split != parts(make_log(rows), split_seed=1)
    held_out = pd.Series([item for (_, item), part in split.items() if part == "test"]).value_counts()
    assert held_out.between(30, 70).all() and len(held_out) == 4


def test_an_event_at_a_strict_cut_falls_on_the_later_side():
    times = [0, 1, 2, 3, 4, 5, 6, 8, 8, 9]
    split = parts(make_log([("u", f"i{index}", time) for index, time in enumerate(times)]), "strict", folds=1)
    assert [split["u", f"i{index}"] for index in range(10)] == ["train"] * 7 + ["valid"] * 2 + ["test"]


def test_users_with_too_few_events_only_train_and_are_counted():
    rows = [("one", "B", 1), ("two", "B", 1), ("two", "C", 2)]
    rows += [("three", "A", 1), ("three", "B", 2), ("three", "C", 3)]
    rows += [("novel", "A", 1), ("novel", "B", 2), ("novel", "never trained", 3)]
    facts = ranking_data(make_log(rows)).facts
    assert facts.evaluated_users == 1
    assert facts.users_not_evaluated == {
        "under 3 events": 2,
        "test events only with an unseen user or item": 1,
    }
    assert facts.left_out_unseen == {"valid": 0, "test": 1}
    assert (facts.users_short_of_negatives, facts.fewest_negatives) == (1, 0)


@pytest.mark.parametrize("protocol", ["paper", "strict"])
def test_an_empty_test_set_is_a_plain_error(protocol):
    log = make_log([(f"u{index}", "A", index) for index in range(20)])
    with pytest.raises(InputError, match="test set of test is empty"):
        ranking_data(log, protocol)


def test_a_user_and_an_item_with_one_id_are_different_vertices():
    rows = [(user, item, time) for user in ("7", "007") for time, item in enumerate(("7", "007", "x"))]
    data = ranking_data(make_log([*rows, ("other", "007", 0), ("other", "x", 1)]))
    assert list(data.training.user_ids) == ["007", "7", "other"] and list(data.training.item_ids) == [
        "007",
        "7",
        "x",
    ]
    assert data.training.n_vertices == 6


def test_ready_made_parts_are_kept_and_one_training_item_a_user_validates():
    rows = [(f"u{user}", f"i{(user + step) % 6}", step) for user in range(6) for step in range(4)]
    events = make_log(rows).events.assign(part=["test", "train", "train", "train"] * 6)
    split = parts(Log("ready", events))
    assert all(split[f"u{user}", f"i{user}"] == "test" for user in range(6))
    assert all(split[f"u{user}", f"i{(user + 3) % 6}"] == "valid" for user in range(6))
    timeless = ranking_data(Log("ready", events.drop(columns="time")))
    assert timeless.facts.events == {"train": 12, "valid": 6, "test": 6}
    with pytest.raises(ImpossiblePairing, match="no times"):
        find_method("evolvegcn").check(timeless.training)


def test_candidates_are_distinct_untouched_and_hold_the_target():
    log = generate_log(60, 900, 3000)
    data, again = (
        ranking_data(log, negatives=200),
        ranking_data(replace(log, events=log.events[::-1]), negatives=200),
    )
    np.testing.assert_array_equal(data.test.candidates, again.test.candidates)
    for part in (data.valid, data.test):
        for row, candidates in enumerate(part.candidates):
            assert len(set(candidates)) == 201
            assert part.targets[[row]].indices[0] in candidates
            assert (np.diff(candidates) > 0).all(), "its place must not give the target away"
            assert not set(candidates) & set(part.masked[[row]].indices)


def test_no_test_item_reaches_training_or_selection():
    log = generate_log(120, 160, 2400)
    events = split_events(log, RankingSettings(protocol="paper"))
    catalogue = sorted(set(events.loc[events["part"] == "train", "item"]))
    touched = events.groupby("user")["item"].agg(set)
    changed = events.copy()
    for index, user in events.loc[events["part"] == "test", "user"].items():
        changed.loc[index, "item"] = next(item for item in catalogue if item not in touched[user])
    data, other = (
        ranking_data(Log("log", each.drop(columns="part")), snapshots=4) for each in (events, changed)
    )
    np.testing.assert_array_equal(data.training.item_groups.codes, other.training.item_groups.codes)
    np.testing.assert_array_equal(data.valid.candidates, other.valid.candidates)
    first, second = (run("fairdge", each, epochs=6, eval_every=2) for each in (data, other))
    pd.testing.assert_frame_equal(first.curves, second.curves, check_exact=True)
    assert first.record.selected_epoch == second.record.selected_epoch
    assert first.record.validation == second.record.validation
    assert first.record.metrics != second.record.metrics


def test_windows_by_hand():
    assert equal_length_windows(np.array([0, 1, 2, 3, 5, 6, 9]), 3).tolist() == [0, 0, 0, 1, 1, 2, 2]
    assert equal_length_windows(np.array([-(2**62), -1, 0, 2**62]), 2).tolist() == [0, 0, 1, 1]
    assert equal_count_windows(7, 3).tolist() == [0, 0, 0, 1, 1, 2, 2]


def test_trends_divide_the_catalogue():
    summary = describe_split(generate_log(), RankingSettings(theta=4))
    assert sum(trend["items"] for trend in summary["trends"].values()) == summary["items"]
    assert summary["trends"]["FaH"]["last_mean"] >= 4 > summary["trends"]["T2H"]["first_mean"]


def test_a_small_group_refuses_its_loss_and_has_no_metrics():
    data = ranking_data(generate_log(120, 160, 2400), labeller="threshold", theta=500)
    for name in ("gcn+fair", "fairdge", "popularity+quota"):
        with pytest.raises(ImpossiblePairing, match=r"T2H\) has 0.*equal-count.*date window"):
            find_method(name).check(data.training)
    metrics = run("popularity", data).record.metrics
    assert "full/hr_20_fat" in metrics and np.isfinite(list(metrics.values())).all()
    assert not [name for name in metrics if "t2h" in name or name.endswith(("rnd", "rhr"))]


def test_train_share_thins_training_alone():
    whole = small_data().facts.events
    half = ranking_data(generate_log(120, 160, 2400), train_share=0.5).facts.events
    assert half["test"] == whole["test"] and half["train"] == pytest.approx(whole["train"] / 2, rel=0.1)
