"""A baseline that is trained elsewhere, on an exported split, joins the table."""

import pandas as pd
import pytest

import harness
from harness.errors import InputError
from support import run_here, small_log

# Counts with the id as a last resort, so that no tie is left to harness.
UNTIED = """
from harness.model import Model
from harness.baselines.popularity import ItemScorer
import torch

class Counts(Model):
    deterministic = True
    def scorer(self):
        return ItemScorer(self.view.edges.items.bincount().double() - torch.arange(self.view.n_items) / 1e4)
"""


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = small_log().events
    events.replace({"item": dict(zip(events["item"].unique(), ["007", "7", 'a,"b'], strict=False))}).to_csv(
        "log.csv", index=False
    )
    (tmp_path / "counts.py").write_text(UNTIED)
    return "log.csv"


def read(path):
    return pd.read_csv(path, dtype=str)


def trained_elsewhere(folder, candidates=None):
    train, test = read(folder / "train.csv"), read(folder / "test.csv")
    counts = train["item"].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if candidates is None:
        candidates = test[["user"]].drop_duplicates().merge(counts.index.to_frame(index=False), how="cross")
    return candidates.assign(score=-counts.index.get_indexer(candidates["item"]))


def assert_equal_rows(metric):
    board = harness.leaderboard().set_index("model")
    measured = board.filter(regex="^(full|sampled)/").dropna(axis="columns", how="all")
    pd.testing.assert_series_equal(measured.loc["theirs"], measured.loc["Counts"], check_names=False)
    against = harness.compare(against="Counts", metric=metric).set_index("model")
    assert against.loc["theirs", ["difference", "low", "high"]].tolist() == [0, 0, 0]


def test_lists_for_every_period_are_a_row_beside_the_models(log, tmp_path, cli):
    run_here("runs", dataset=log, model="counts.py:Counts")
    cli("data", "export", log, "--to", "split")
    assert not (tmp_path / "split" / "validation" / "test.csv").exists()
    lists = [trained_elsewhere(tmp_path / "split" / f"period-{n}").assign(period=n) for n in (1, 2, 3)]
    pd.concat(lists).to_csv("lists.csv", index=False)
    assert "Filed as theirs" in cli(
        "audit", "--dataset", log, "--lists", "lists.csv", "--out", "runs", "--name", "theirs"
    )
    assert_equal_rows("mrr_50")
    assert "Lists made elsewhere" in cli("leaderboard")

    notes = harness.audit(log, lists[-1], name="last only").notes
    assert "--set folds=1" in " ".join(notes)
    assert harness.leaderboard(model="last only")["dataset"].tolist() == ["log[folds=1]"]
    with pytest.raises(InputError, match=r"each of \[1, 2, 3\]"):
        harness.audit(log, pd.concat(lists[1:]), name="two")


def test_under_paper_the_export_is_the_split_and_its_candidates_give_the_sampled_metrics(log, tmp_path):
    options = {"protocol": "paper", "settings": {"negatives": 30}}
    work, (trial,) = run_here("runs", dataset=log, model="counts.py:Counts", **options)
    harness.export_split(log, "split", **options)
    again, (same,) = run_here("again", dataset="split", model="counts.py:Counts", **options)
    assert again.store.find(same.key).metrics == work.store.find(trial.key).metrics

    sampled = trained_elsewhere(tmp_path / "split", read("split/candidates.csv"))
    full = trained_elsewhere(tmp_path / "split")
    harness.audit(log, full, name="theirs", sampled_lists=sampled, **options)
    assert_equal_rows("sampled/ndcg_20")
    with pytest.raises(InputError, match=r"not in candidates\.csv"):
        harness.audit(log, full, name="mixed", sampled_lists=full, **options)


def test_filing_loses_nothing_and_gives_no_metric_that_the_lists_cannot(log, tmp_path, cli):
    run_here("runs", dataset=log, model="popularity", protocol="paper")
    harness.export_split(log, "split", protocol="paper")
    with pytest.raises(InputError, match="not an empty folder"):
        harness.export_split(log, "split")
    lists = trained_elsewhere(tmp_path / "split").query("score > -20").sample(frac=1, random_state=0)
    for _ in range(2):
        harness.audit(log, lists, name="short", protocol="paper")
    row = harness.leaderboard(model="short", metric=["full/ndcg_20"]).iloc[0]
    assert row["runs"] == 1 and "Ranking the full catalogue" in cli("leaderboard")
    longer = harness.leaderboard(metric=["full/rnd", "full/ndcg_21"]).set_index("model")
    assert longer.loc["short", ["full/rnd", "full/ndcg_21"]].isna().all()
    for message, changed, name in (
        ("Other lists are filed", lists.assign(score=-lists["score"]), "short"),
        ("already has a model", lists, "popularity"),
        ("1 have no list", lists[lists["user"] != "u1"], "most"),
    ):
        with pytest.raises(InputError, match=message):
            harness.audit(log, changed, name=name, protocol="paper")
    harness.audit(log, lists.assign(score=-lists["score"]), name="short", protocol="paper", seed=1)
    assert harness.leaderboard(model="short")["runs"].tolist() == [2]
