"""Metrics that are asked for after the run."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import harness
from harness.errors import InputError
from harness.run import trainer
from support import ROOT, run_here, write_model

RARE = f"{ROOT}/examples/rare_share.py:RareShare"
OPTIONS = {"dataset": "demo", "model": ["popularity", "itemknn"], "protocol": "paper"}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return run_here(tmp_path_factory.mktemp("own"), **OPTIONS, keep_outputs=True)[0].store


def test_a_new_metric_or_cut_off_trains_nothing_and_is_tested_by_user(out, cli, monkeypatch):
    monkeypatch.delattr(trainer.Trainer, "train")
    arguments = ["--dataset=demo", "--protocol=paper", "--model=itemknn", "--out", out.folder]
    printed = cli("run", *arguments, "--metric", "NDCG@50", "--metric", f"full/{RARE}")
    assert "already done" in cli.errors and "NDCG@50↑" in printed and "full rare_share↑" in printed
    assert "less popular half" in " ".join(printed.split())

    view = harness.load_split("demo", protocol="paper").view()
    counts = pd.Series(view.edges.items.bincount(), view.item_ids)
    shares = {}
    for record in out.records():
        lists = pd.read_parquet(out.trial_folder(record.key) / "outputs" / "lists.parquet").query(
            "rank <= 10"
        )
        shares[record.model] = (lists["item"].map(counts) <= counts.median()).groupby(lists["user"]).mean()
    (line,) = harness.compare(out.folder, "popularity", metric=f"full/{RARE}").to_dict("records")
    expected = ttest_rel(shares["itemknn"], shares["popularity"])
    assert line["difference"] == pytest.approx(shares["itemknn"].mean() - shares["popularity"].mean())
    assert (line["low"], line["high"]) == pytest.approx(tuple(expected.confidence_interval()))


def test_a_class_is_a_metric_and_a_statistic_is_resampled(out):
    class Distinct(harness.Metric):
        """Items in anyone's top 20."""

        direction = "minimize"

        def statistic(self, lists, weights):
            return len(np.unique(lists.items[weights > 0, :20])) / lists.n_items

    found = harness.compare(out.folder, "popularity", metric=[Distinct, "coverage_20"])
    ours, built_in = found[["difference", "low", "high"]].to_numpy()
    assert ours == pytest.approx(built_in) and found["verdict"].tolist() == ["worse", "better"]
    assert harness.leaderboard(out.folder, sort=Distinct)["model"].tolist() == ["popularity", "itemknn"]


def test_an_own_metric_can_be_the_objective_of_a_search(tmp_path):
    work, _ = run_here(tmp_path, **OPTIONS | {"model": "itemknn"}, trials=3, objective=[RARE, "mrr_3"])
    record = work.searches[0].record
    assert record.objectives == ["sampled/rare_share", "sampled/mrr_3"]
    assert len({each.values[0] for each in record.candidates}) == 3


def test_a_rating_gap_comes_with_its_null(real, cli):
    entries = json.loads(cli("leaderboard", "--out", real.folder, "--protocol", "rating", "--format", "json"))
    for entry in entries:
        gap, floor = entry["metrics"]["eo_gap"], entry["metrics"]["eo_gap_floor"]["mean"]
        null = gap["null"]
        assert null["low"] <= null["mean"] == pytest.approx(floor, abs=0.01) and null["mean"] <= null["high"]
        assert (null["p_value"] < 0.025) == (gap["mean"] > null["high"])


BODY = "import numpy as np\nfrom harness import Metric\nclass {}(Metric):\n    {}\n    def {}: return {}\n"
ABOUT = '"""Words."""; direction = None'


@pytest.mark.parametrize(
    ("name", "about", "body", "message"),
    [
        ("Mine", "pass", "lists.held", "must set direction"),
        ("Rnd", ABOUT, "lists.held", "as a built-in metric is"),
        ("Mine", ABOUT, "lists.held[:3]", "one value a user"),
        ("Mine", ABOUT, "1 / 0", r"(?s)The metric mine failed.*my_model\.py.*ZeroDivisionError"),
    ],
)
def test_a_bad_metric_is_bad_input(out, tmp_path, name, about, body, message):
    path = write_model(tmp_path, BODY.format(name, about, "per_user(self, lists)", body))
    with pytest.raises(InputError, match=message):
        harness.leaderboard(out.folder, metric=f"{path}:{name}")


@pytest.mark.parametrize(
    "metric",
    [
        RARE,
        *harness.list_metrics()["metric"].loc[lambda names: ~names.str.contains("group|protected|repeat")],
    ],
)
def test_ours_keep_the_contract(metric):
    results = harness.check(metric)
    assert "failed" not in set(results["outcome"]) and results["outcome"][0] == "passed", results[
        "explanation"
    ].str.cat()


@pytest.mark.parametrize(
    ("about", "method", "body", "check"),
    [
        (ABOUT, "per_user(self, lists)", "lists.held * np.nan", "gives a number"),
        (
            ABOUT,
            "per_user(self, lists)",
            "np.random.default_rng().random(len(lists.held))",
            "measuring twice agrees",
        ),
        (ABOUT, "statistic(self, lists, weights)", "lists.hits.mean()", "a statistic follows its weights"),
        (
            ABOUT,
            "per_user(self, lists)",
            "1 / (lists.items[:, 5] + 1.0).clip(0)",
            "short lists and unknown items",
        ),
        ("direction = None", "per_user(self, lists)", "lists.held", "has an explanation"),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_each_fault_is_found(tmp_path, about, method, body, check):
    results = harness.check(f"{write_model(tmp_path, BODY.format('Mine', about, method, body))}:Mine")
    assert results.loc[results["outcome"] == "failed", "check"].tolist() == [check]
