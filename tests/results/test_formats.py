"""A folder written in each released format must keep opening whole. Never regenerate one."""

import json
import shutil
from pathlib import Path

import pytest

import harness
from harness.data.generator import generate_log
from harness.results.store import Store
from support import run_here

FOLDERS = Path(__file__).parent


@pytest.fixture
def strict(tmp_path):
    return shutil.copytree(FOLDERS / "format-1-strict", tmp_path / "runs")


@pytest.mark.parametrize("name", ["format-1", "format-1-strict"])
def test_every_field_of_a_released_folder_is_read(name):
    store = Store(FOLDERS / name)
    for record in store.records():
        written, read = (
            json.loads((store.trial_folder(record.key) / "result.json").read_text()),
            record.model_dump(),
        )
        assert written.pop("origin") is None
        assert written.pop("facts").items() <= read["facts"].items()
        assert all(
            read["data_settings"].get(key) == value for key, value in written.pop("data_settings").items()
        )
        assert set(written.pop("changed_data_settings")) <= set(read["changed_data_settings"])
        assert written.items() <= read.items() and store.find(record.key)
        assert len(store.curves(record.key)) == record.epochs_run
    assert len(store.records()) == len(list(store.folder.glob("results/*"))) and not store.damaged


def test_format_2_opens_whole_with_the_numbers_that_it_gave():
    store = Store(FOLDERS / "format-2")
    for record in store.records():
        written = json.loads((store.trial_folder(record.key) / "result.json").read_text())
        if record.protocol == "strict":
            written["data_settings"]["repeats"] = "drop"
            written["changed_data_settings"].append("repeats")
        assert record.model_dump(mode="json") == written | {
            "checksums": {},
            "refitted": False,
            "fits": [],
            "descriptions": {},
        }
    assert len(store.records()) == 8 and not store.damaged
    board = harness.leaderboard(store.folder, metric=["ndcg_20", "mrr_5", "accuracy"]).set_index("model")
    assert board["stale"].all() and board.loc["majority", "accuracy"] == pytest.approx(0.324643, abs=1e-6)
    assert board[["runs", "search_trials", "full/ndcg_20", "full/mrr_5"]][1:].round(
        6
    ).to_numpy().tolist() == [
        [1, 0, 0.300495, 0.165],
        [1, 0, 0.200729, 0.155],
        [1, 2, 0.125761, 0.070625],
        [2, 0, 0.111346, 0.062604],
    ]
    found = harness.compare(store.folder, "popularity", model="ease+quota", metric=["ndcg_20", "gini_20"])
    assert found[["difference", "low", "high"]].round(6).to_numpy().tolist() == [
        [0.099766, 0.046831, 0.152701],
        [-0.123355, -0.139731, -0.106979],
    ]


def test_a_tuned_row_keeps_its_values_and_its_budget():
    store = Store(FOLDERS / "format-1")
    (final,) = (record for record in store.records() if record.stage == "final")
    (row,) = harness.leaderboard(store.folder, suite="stored", metric=["hr_20", "recall_20"]).to_dict(
        "records"
    )
    assert (
        row["sampled/recall_20"]
        == row["sampled/hr_20"]
        == pytest.approx(store.details(final.key)["sampled/hr_20"].mean())
    )
    assert (row["model"], row["search_trials"]) == ("mf", 1)


def test_the_tests_that_format_1_gave_are_given_still(strict, cli):
    found = harness.compare(strict, "popularity", metric=["ndcg_20", "gini_20", "coverage_20", "hr_20_t2h"])
    assert found[["difference", "low", "high"]].round(6).to_numpy().tolist() == [
        [0.048872, -0.008953, 0.106697],
        [-0.120588, -0.138228, -0.102948],
        [0.3625, 0.296253, 0.428747],
        [0.195122, 0.058113, 0.332131],
    ]
    assert "EO gap against chance" in cli("leaderboard", "--out", strict)
    assert "cut by time at 80% and 90%" in harness.write_report(strict).read_text()
    assert "stored without their lists" in cli("leaderboard", "--out", strict, "--metric", "mrr_5", exits=2)


def test_the_earlier_strict_protocol_has_a_table_of_its_own(strict, tmp_path):
    generate_log(40, 80, 700).events.to_csv(tmp_path / "generated.csv", index=False)
    settings = {"snapshots": 3, "folds": 1, "labeller": "slope"}
    run_here(strict, dataset=tmp_path / "generated.csv", model="popularity", settings=settings)
    board = harness.leaderboard(strict, protocol="strict", model="popularity")
    assert dict(board[["dataset", "stale"]].to_numpy()) == {
        "generated[folds=1]": False,
        "generated[refit=false]": True,
    }


def test_under_paper_new_results_join_the_table_of_the_old(tmp_path):
    folder = shutil.copytree(FOLDERS / "format-1", tmp_path / "runs")
    (old,) = (record for record in Store(folder).records() if record.stage == "final")
    work, (trial,) = run_here(
        tmp_path / "new", dataset="demo", model="ease", protocol="paper", settings={"snapshots": 2}
    )
    assert work.store.find(trial.key).data_settings == old.data_settings
