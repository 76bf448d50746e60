import gzip
import os

import numpy as np
import pandas as pd
import pytest

import harness
from harness.data.generator import generate_log
from harness.errors import InputError
from harness.serving import shortlists
from support import run_here, small_log, write_model

RANKING_MODELS = harness.list_models().query("task == 'ranking'")["model"].tolist()


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_log().events.to_csv("log.csv", index=False)
    return small_log().events


def test_the_last_days_items_and_users_are_served(log):
    late = pd.DataFrame(
        {"user": [f"late{n}" for n in range(60)], "item": "launch", "time": log["time"].max() + 1}
    )
    lists = harness.recommend(
        "recent-popularity", ["u1", "late0", "nobody"], dataset=pd.concat([log, late]), k=3
    )
    first = lists.query("rank == 1").set_index("user")["item"]
    assert (
        first["u1"] == first["nobody"] == "launch"
        and "launch" not in lists.query("user == 'late0'")["item"].tolist()
    )
    assert lists["user"].tolist() == ["u1"] * 3 + ["late0"] * 3 + ["nobody"] * 3


def test_ease_is_the_closed_form_on_every_event(log):
    history = pd.crosstab(log["user"], log["item"]).astype(float)
    inverse = np.linalg.inv(history.T @ history + 50 * np.eye(history.shape[1]))
    scores = (history @ -(inverse / inverse.diagonal())).set_axis(history.columns, axis=1).mask(history > 0)
    lists = harness.recommend("ease", dataset=log, k=1, settings={"ridge": 50})
    assert lists.set_index("user")["item"].to_dict() == scores.idxmax(axis=1).to_dict()


@pytest.mark.parametrize("model", RANKING_MODELS)
def test_every_model_serves_old_and_new_users(log, model):
    settings = {"epochs": 1} if "epochs" in set(harness.list_settings(model)["setting"]) else {}
    settings |= {"snapshots": 3, "labeller": "slope"}
    lists = harness.recommend(f"{model}+calibrate", ["u3", "new"], dataset=log, k=5, settings=settings)
    assert lists.groupby("user")["item"].nunique().to_dict() == {"u3": 5, "new": 5}
    assert lists.merge(log).empty


@pytest.mark.parametrize("label", ["trend-ease", "trend-ease+calibrate", "recent-popularity+quota"])
def test_shortlists_give_the_lists_of_the_whole_catalogue(monkeypatch, label):
    events = generate_log(300, 900, 6000).events
    found = []
    for spared in (0, 10**6):
        monkeypatch.setattr(shortlists, "FEWEST_SPARED", spared)
        found.append(harness.recommend(label, dataset=events, k=20, settings={"labeller": "slope"}))
    # The users who stand in for calibration come in another order, which moves its offsets a little.
    assert len(found[0].merge(found[1], on=["user", "item"])) > 0.99 * len(found[1])
    assert "calibrate" in label or found[0].equals(found[1])


def test_our_own_method_passes_our_own_gate():
    lists = harness.recommend("trend-ease+calibrate", dataset="demo", k=20)
    assert harness.audit("demo", lists, as_of="end", max_gap=0.02, max_shortfall=0.05).passed


def test_a_searchs_choice_is_served_also_under_a_reranker(cli):
    work, _ = run_here(
        "runs",
        dataset="log.csv",
        model="ease",
        trials=3,
        space={"ridge": {"low": 1, "high": 2}},
        objective="coverage_20",
    )
    run_here("runs", dataset="log.csv", model="ease")
    chosen = work.searches[0].chosen().settings
    for label in ("ease", "ease+mmr"):
        cli("recommend", "--model", label, "--dataset", "log.csv", "--to", "lists.parquet")
        assert "a search of 3 candidates" in cli.errors
        tuned, plain = (
            harness.recommend(label, dataset="log.csv", k=20, settings=each, out="none")
            for each in (chosen, {})
        )
        assert pd.read_parquet("lists.parquet").equals(tuned) and not tuned.equals(plain)


@pytest.mark.parametrize("name", ["lists.csv", "a/lists.csv.gz", "lists.tsv", "lists.parquet"])
@pytest.mark.parametrize("users", ["007\nann\n", "\ufeffUser ID,plan\r\n007,a\r\nann,b\r\n", "ann\n007\nann"])
def test_files_hold_the_users_own_ids(log, cli, tmp_path, name, users):
    best = log["item"].value_counts().index[:2]
    log.replace({"user": {"u1": "007"}, "item": dict(zip(best, ['a,"b', "NA"], strict=True))}).to_csv(
        "log.csv", index=False
    )
    (tmp_path / "users.txt").write_text(users, encoding="utf-8")
    assert "Wrote 2 lists" in cli(
        "recommend",
        "--model",
        "popularity",
        "--dataset",
        "log.csv",
        "--to",
        name,
        "--users",
        "users.txt",
        "--k",
        100,
    )
    text = {"dtype": str, "keep_default_na": False, "sep": "\t" if "tsv" in name else ","}
    lists = pd.read_parquet(name) if "parquet" in name else pd.read_csv(name, **text)
    assert set(lists["user"]) == {"007", "ann"} and {'a,"b', "NA"} <= set(lists["item"])
    assert not name.endswith(".gz") or gzip.decompress((tmp_path / name).read_bytes()).startswith(
        b"user,item,rank"
    )


def test_a_failure_leaves_the_earlier_lists(tmp_path, monkeypatch):
    (tmp_path / "lists.csv").write_text("yesterday's")
    broken = write_model(tmp_path, "class Broken(Model):\n    def scorer(self):\n        return 1 / 0")
    with pytest.raises(InputError, match="ZeroDivisionError"):
        harness.recommend(f"{broken}:Broken", dataset="log.csv", to="lists.csv")

    def fill_the_disk(table, file, style):
        file.write(b"user,it")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pyarrow.csv.write_csv", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        harness.recommend("popularity", dataset="log.csv", to="lists.csv")
    assert (tmp_path / "lists.csv").read_text() == "yesterday's"
    assert not [name for name in os.listdir() if name.startswith(".")]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("ease", {"to": "log.csv"}, "one of the inputs"),
        ("ease", {"to": "lists.xlsx"}, "must end in .csv"),
        ("ease", {"to": "log.csv/lists.csv"}, "not a writable folder"),
        ("ease", {"k": 101}, "must be 1 to 100"),
        ("ease", {"settings": {"rigde": 1}}, "Did you mean 'ridge'"),
        ("ease", {"dataset": None}, "Name the log"),
        ("sp-ad", {}, "no ranking model"),
    ],
)
def test_bad_input_names_its_cause(model, options, message):
    with pytest.raises(InputError, match=message):
        harness.recommend(model, **{"dataset": "log.csv"} | options)
