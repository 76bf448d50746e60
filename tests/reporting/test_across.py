import csv
import io
import json
from dataclasses import replace

import pytest

from harness import leaderboard
from harness.errors import InputError
from harness.reporting.boards import make_boards
from harness.reporting.tables.across import across_section, across_tables
from harness.results.labels import LabelParts
from harness.results.rows import read_rows

NDCG = "sampled/ndcg_20"


@pytest.fixture
def across(store, add, cli):
    for dataset in ("a", "=b"):
        add("popularity", dataset=dataset), add("ease", dataset=dataset)
    add("random", dataset="a"), add("strict/ease", dataset="a")
    add("gcn", [0], dataset="=b", status="crashed", error="KeyError: 1", metrics={})
    return lambda *more, **how: cli("leaderboard", "--out", store.folder, "--across-datasets", *more, **how)


def test_json_regroups_the_leaderboard(across, store, cli):
    plain = json.loads(cli("leaderboard", "--out", store.folder, "--format", "json", "--metric", "hr_20"))
    lines = json.loads(across("--format", "json", "--metric", "hr_20"))
    regrouped = [
        entry | {"dataset": dataset, "protocol": line["protocol"], "model": line["model"]}
        for line in lines
        for dataset, entry in line["datasets"].items()
    ]
    assert len(lines) == 5 and len(regrouped) == len(plain)
    assert all(entry in plain for entry in regrouped)
    assert {"settings", "runs_at_epoch_cap"} <= set(plain[0])


def test_frame_and_csv_have_a_column_for_each_data_set(across, store):
    frame = leaderboard(store.folder, protocol="paper", across_datasets=True, sort="model").set_index("model")
    plain = leaderboard(store.folder, protocol="paper", dataset="a").set_index("model")
    assert list(frame.index) == ["ease", "gcn", "popularity", "random"]
    assert frame[f"a:{NDCG}"].dropna().to_dict() == plain[NDCG].to_dict()
    assert "settings" not in plain
    line = next(csv.DictReader(io.StringIO(across("--format", "csv", "--model", "gcn", "--model", "random"))))
    assert not any(header.startswith("=") for header in line)
    assert (line["'=b:failed"], line["a:runs"]) in {("1", ""), ("", "3")}


def test_text_names_data_sets_and_keeps_warnings(across):
    table = across()
    assert "─ =b ─" in table and max(map(len, table.splitlines())) <= 80
    assert "On =b: Failed: gcn, seed 0: KeyError: 1" in table and "Generated data: =b, a." in table
    assert "| a NDCG@20↑ |" in across("--format", "markdown")
    assert across("--format", "latex").count(r"\label{tab:") == 2


def test_lines_are_configurations(store, add):
    add("ease")
    (row,) = read_rows(store)

    def variant(dataset, name="ease", trial=None, budget=0, is_named=False, **changes):
        made = LabelParts(name, changes, list(changes), is_named, trial)
        return replace(row, dataset=dataset, variant=made, search_trials=budget)

    rows = [variant("a"), variant("a", l2=1), variant("b", l2=1), variant("c", l2=2)]
    rows += [variant("a", trial=3, budget=8), variant("b", trial=5, budget=4)]
    rows += [variant(name, "Ours", is_named=True, features=name) for name in "ab"]
    rows += [variant("a", "mf", 1, 8), variant("a", "mf", 2, 8), variant("a", "mf", 0, 4)]
    rows += [variant("b", "mf", 3, 4)]
    (table,) = across_tables(make_boards(rows))
    assert {label: "".join(found) for label, found in table.lines.items()} == {
        "ease": "a",
        "ease[l2=1]": "ab",
        "ease[l2=2]": "c",
        "ease[tuned]": "ab",
        "Ours": "ab",
        "mf[trials=8,trial=1]": "a",
        "mf[trials=8,trial=2]": "a",
        "mf[trials=4]": "ab",
    }
    assert any(note.startswith("On a: Search budgets are un") for note in across_section(store, table).notes)


@pytest.mark.parametrize(
    "other", [["--against", "best"], ["--published"], ["--by-period"], ["--fairness-level", 0]]
)
def test_other_views_are_refused(cli, other):
    assert "--across-datasets without" in cli("leaderboard", "--across-datasets", *other, exits=2)


@pytest.mark.parametrize("other", [{"against": "best"}, {"by_period": True}, {"fairness_level": 0}])
def test_other_views_are_refused_in_python(other):
    with pytest.raises(InputError, match="across_datasets=True without"):
        leaderboard(across_datasets=True, **other)
