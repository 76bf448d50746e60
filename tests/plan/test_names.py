"""Rows that a suite names, rows that inherit, and the labels of tuned rows."""

import pytest

from harness.errors import InputError
from harness.results.rows import read_rows
from harness.run.runner import preview
from support import plan_of, run_here, small_log

QUICK = {"dataset": small_log().events, "protocol": "paper", "seeds": 1}
SHORT = {"epochs": 2, "width": 8}
ABLATED = {
    "models": [
        {"model": "mf", "name": "Ours", "set": SHORT, "space": {"lr": {"low": 0.1, "high": 0.2}}},
        {"inherit": "Ours", "name": "No penalty", "set": {"ridge": 0}},
        {"inherit": "No penalty", "model": "mf+fair"},
        {"inherit": "Ours", "vary": {"lr": [0.5]}},
    ]
}


def rows_after(out, **options):
    work, ran = run_here(out, **QUICK | options)
    return {row.model: row for row in read_rows(work.store)}, ran


def test_an_inheriting_row_differs_from_its_tuned_parent_in_one_thing(tmp_path):
    # The default rate is too low to win, so the search has to move.
    rows, ran = rows_after(tmp_path, suite=ABLATED, tune=4, settings={"eval_every": 1})
    parent = rows["Ours"].first.settings
    assert 0.1 <= parent["lr"] <= 0.2 and sum(trial.stage == "search" for trial in ran) == 4
    assert rows["No penalty"].first.settings == parent | {"ridge": 0}
    (fair,) = (row for row in rows.values() if row.first.model == "mf+fair")
    assert fair.first.settings.items() >= (parent | {"ridge": 0}).items()
    (varied,) = (row for row in rows.values() if row.variant.name == "mf")
    assert varied.first.settings == parent | {"lr": 0.5}
    assert {row.search_trials for row in rows.values()} == {4}
    again = plan_of(ABLATED, out=tmp_path, tune=4, settings={"eval_every": 1}, model="No penalty", **QUICK)
    assert [(each.model, each.state) for each in preview(again)[0]] == [("No penalty", "done")]


def test_renaming_trains_nothing_and_the_latest_name_wins(tmp_path):
    for suite, name in (("b", "First"), ("a", "Second")):
        rows, ran = rows_after(tmp_path, suite={"name": suite, "models": [{"model": "ease", "name": name}]})
        assert list(rows) == [name] and len(ran) == (name == "First")
    for suite in "ab":
        rows, _ = rows_after(tmp_path, suite={"name": suite, "models": ["ease"]})
    assert list(rows) == ["ease"]


def test_labels_are_short_and_hide_no_shared_setting(tmp_path):
    rows_after(tmp_path, model=["mf", "mf+fair"], settings=SHORT)
    space = {"lr": {"low": 0.1, "high": 0.2}, "ridge": {"low": 2, "high": 3}}
    searching = {"trials": 3, "space": space, "objective": "ndcg_20", "settings": {"epochs": 3, "width": 8}}
    rows, _ = rows_after(tmp_path, model="mf+fair", **searching)
    assert list(rows) == ["mf", "mf+fair", "mf+fair[tuned]"]
    rows, _ = rows_after(tmp_path, model="mf+fair", settings={"width": 8, "epochs": 1})
    assert {"mf[epochs=2]", "mf+fair[epochs=2]", "mf+fair[epochs=1]", "mf+fair[tuned,epochs=3]"} == set(rows)
    assert rows["mf+fair[epochs=1]"].runs_at_epoch_cap == 1


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ([{"name": "x"}], "give its `model`"),
        ([{"inherit": "ease"}, "ease"], "earlier row"),
        ([{"model": "ease", "vary": {"ridge": [1, 2]}}, {"inherit": "ease"}], "several rows"),
        ([{"model": "ease", "name": "A"}, {"model": "ease", "name": "B"}], "A and B .* one row"),
    ],
)
def test_what_is_ambiguous_is_refused(models, message):
    with pytest.raises(InputError, match=message):
        plan_of({"models": models}, **QUICK)
