"""`status`, `rm` and `clean`, on real folders and beside a real command."""

import io
import json
import shutil
import subprocess
import sys
import time

import pytest
from mlflow import MlflowClient

import harness
from harness.export.tracking.database import local_uri
from harness.export.tracking.sync import sync
from harness.results.rows import read_rows
from harness.results.store import Store
from support import ROOT, run_here, small_log, write_model

MODEL = """
class Mine(Encoder):
    def encode(self):
        return self.ids * {}
"""
WAITING = """
import pathlib, time

class Waiting(Encoder):
    def encode(self):
        return self.ids
    def train_epoch(self):
        pathlib.Path({0!r}, "started").touch()
        while not pathlib.Path({0!r}, "go").exists():
            time.sleep(0.05)
        return super().train_epoch()
"""
SETTINGS = {"epochs": 2, "labeller": "slope", "snapshots": 4}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    small_log().events[["user", "item", "time"]].to_csv(folder / "log.csv", index=False)
    write_model(folder, MODEL.format(1))
    models = ["popularity", "mf", "mf+quota", {"model": "my_model.py:Mine", "name": "Ours"}]
    suite = {"name": "study", "datasets": ["log.csv"], "seeds": 2, "set": SETTINGS, "models": models}
    (folder / "study.yaml").write_text(json.dumps(suite))
    assert sync(run_here(folder / "runs", suite=folder / "study.yaml")[0].store)
    return folder


@pytest.fixture
def project(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "project"))
    return Store("runs")


def states():
    return harness.list_trials().groupby("model")["state"].agg(sorted).to_dict()


def files(store):
    return {path: path.stat().st_mtime_ns for path in store.folder.rglob("*") if path.is_file()}


def in_mlflow(store, experiment):
    client = MlflowClient(local_uri(store))
    return {
        run.data.tags["model"]
        for run in client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    }


def run_again(model, **options):
    return run_here("runs", dataset="log.csv", model=model, settings=SETTINGS, **{"seeds": 2} | options)


def test_status_counts_what_is_there_and_changes_nothing(project, cli):
    before, trials = files(project), harness.list_trials()
    text = cli("status")
    assert "7 trials: 7 done." in text and "harness clean" not in text and files(project) == before
    assert next(line for line in text.splitlines() if line.startswith("Ours")).split()[1:5] == list("2000")
    stored = sum(path.stat().st_size for path in before if {"results", "weights"} & set(path.parts))
    assert trials["disk"].sum() == stored
    for record in project.records():
        line = trials.set_index("key").loc[record.key]
        assert (line["seed"], line["seconds"]) == (record.seed, record.seconds["total"])
        assert line["full/ndcg_20"] == record.metrics["full/ndcg_20"]
    assert cli("clean", "--yes") == "There is nothing to remove.\n"


def test_rm_asks_first(project, cli, monkeypatch):
    before = files(project)
    assert "2 trials" in cli("rm", "mf", "--dry-run")
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    cli("rm", "mf", exits=1)
    assert "--yes" in cli("rm", "mf", exits=2)
    assert "Unknown row 'Our'" in cli("rm", "Our", "--yes", exits=2)
    assert files(project) == before
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    cli("rm", "mf")
    assert "mf" not in states()


def test_rm_keeps_shared_weights_until_their_last_row_goes_and_mlflow_follows(project, cli):
    weights = set(project.folder.glob("weights/*"))
    cli("rm", "mf", "--yes")
    assert set(project.folder.glob("weights/*")) == weights
    assert (
        in_mlflow(project, "study") == in_mlflow(project, "leaderboard") == {"popularity", "mf+quota", "Ours"}
    )
    cli("rm", "mf+quota", "--yes")
    assert len(weights) - len(list(project.folder.glob("weights/*"))) == 2 * 4
    cli("rm", "popularity", "Ours", "--yes")
    assert not in_mlflow(project, "study") and not in_mlflow(project, "leaderboard")
    assert not any(project.folder.glob("weights/*")) and not any(project.folder.glob("splits/*"))
    assert "0 trials." in cli("status") and harness.list_trials().empty
    tags = MlflowClient(local_uri(project)).get_experiment_by_name("leaderboard").tags
    assert not any("sharedViewState" in tag for tag in tags)


def test_a_row_that_is_rerun_after_an_edit_stays_in_its_suite_through_a_clean(project, cli):
    write_model(project.folder.parent, MODEL.format(2))
    assert states()["Ours"] == ["stale", "stale"] and "1 row would leave" in cli("clean", "--dry-run")
    _, ran = run_again("my_model.py:Mine")
    assert states()["Ours"] == ["done", "done", "stale", "stale"]
    for _ in range(2):
        board = harness.leaderboard(suite="study").set_index("model")
        assert len(board) == 4 and not board.loc["Ours", "stale"]
        assert "would leave" not in cli("clean", "--yes")
    assert states()["Ours"] == ["done", "done"] and {each.key for each in ran} <= set(project.keys())
    assert not run_here("runs", suite="study.yaml")[1]


def test_rm_also_removes_the_results_that_a_row_replaced(project, cli):
    write_model(project.folder.parent, MODEL.format(2))
    run_again("my_model.py:Mine")
    cli("rm", "Ours", "--yes")
    assert {row.model for row in read_rows(project)} == {"popularity", "mf", "mf+quota"}


def test_clean_removes_orphans_and_leaves_the_users_files(project, cli):
    orphans = [
        "weights/0123456789abcdef.safetensors",
        "splits/0123456789abcdef.parquet",
        "results/0123456789abcdef/result.json",
        ".drafts/0123456789abcdef/draft",
    ]
    own = ["weights/mine.safetensors", "results/notes.txt", "notes.txt"]
    for name in (*orphans, *own):
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text("{")
    with project.scratch() as draft:
        draft.write_text("being written")
        cli("clean", "--yes")
        assert draft.exists()
    assert [(project.folder / name).exists() for name in (*orphans, *own)] == [False] * 4 + [True] * 3
    assert len(harness.list_trials()) == 7
    assert "not a folder of results" in cli("clean", "--out", ".", "--yes", exits=2)


def test_mlflow_loses_a_damaged_result_once_it_is_cleaned(project, cli):
    (record,) = (each for each in project.records() if each.model == "popularity")
    (project.trial_folder(record.key) / "result.json").write_text("{")
    cli("clean", "--yes")
    assert "popularity" not in in_mlflow(project, "leaderboard")


def test_a_stopped_command_keeps_its_work_until_its_code_changes(project, cli):
    run_again("my_model.py:Mine", seeds=4, limit=2)
    assert states()["Ours"] == ["done", "done", "stopped", "stopped"]
    assert cli("clean", "--yes") == "There is nothing to remove.\n" and any(project.folder.glob("parts/*"))
    write_model(project.folder.parent, MODEL.format(2))
    cli("clean", "--yes")
    assert "Ours" not in states() and not any(project.folder.glob("parts/*"))
    assert not any(project.folder.glob("commands/*"))


def test_a_search_goes_with_the_last_of_its_trials_and_rows(project, cli):
    run_again("gcn", seeds=1, trials=2)
    assert states()["search gcn"] == ["done", "done"]
    cli("rm", "search gcn", "--yes")
    assert harness.leaderboard(model="gcn")["search_trials"].tolist() == [2]
    cli("rm", "gcn", "--yes")
    assert not project.searches()


def test_beside_a_running_command(project, cli, tmp_path):
    write_model(project.folder.parent, WAITING.format(str(tmp_path)), "waiting.py")
    settings = [word for key, value in SETTINGS.items() for word in ("--set", f"{key}={value}")]
    arguments = [
        "run",
        "--dataset",
        "log.csv",
        "--model",
        "waiting.py:Waiting",
        "--model",
        "mf",
        "--seeds",
        "2",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "harness", *arguments, *settings, "--in-process"]
    ) as command:
        try:
            while not (tmp_path / "started").exists():
                assert command.poll() is None
                time.sleep(0.05)
            assert states()["Waiting"] == ["running", "waiting"] and "Running: one-off" in cli("status")
            for label in ("Waiting", "mf"):
                assert "A running command uses" in cli("rm", label, "--yes", exits=2)
            cli("rm", "mf+quota", "popularity", "Ours", "--yes")
            cli("clean", "--yes")
        finally:
            (tmp_path / "go").touch()
    assert command.returncode == 0 and states() == {"Waiting": ["done"] * 2, "mf": ["done"] * 2}
    assert harness.leaderboard(metric="mrr_7")["full/mrr_7"].notna().all()
    assert in_mlflow(project, "leaderboard") == {"Waiting", "mf"}


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_earlier_formats_are_listed(name):
    (folder,) = ROOT.glob(f"tests/**/{name}")
    trials = harness.list_trials(folder)
    assert len(trials) == len(Store(folder).records()) and set(trials["state"]) == {"stale"}
    assert trials["memory"].isna().all()
