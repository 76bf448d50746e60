import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import harness
from harness.auditing.exposure import group_exposure
from harness.cli.app import app
from harness.data.generator import generate_log
from harness.errors import InputError
from support import run_without_ray


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("audit") / "log.csv"
    events = generate_log(120, 160, 2400).events
    odd_ids = dict(zip(events["item"].value_counts().index, ["007", "7", "=1+1"], strict=False))
    events.replace({"item": odd_ids, "user": {"u7": "7"}}).to_csv(path, index=False)
    return path


def export(log, model="popularity", **options):
    work, (trial,) = run_without_ray(
        log.parent / model, dataset=log, model=model, seeds=1, keep_outputs=True, **options
    )
    return work.store.find(trial.key), work.store.trial_folder(trial.key) / "outputs"


@pytest.mark.parametrize(("model", "protocol"), [("gcn", "paper"), ("evolvegcn+quota", "strict")])
def test_exported_lists_return_the_runs_own_metrics(log, model, protocol):
    record, outputs = export(log, model, protocol=protocol, settings={"epochs": 2, "snapshots": 4})
    own = {name: value for name, value in record.metrics.items() if name.startswith("full/")}
    assert harness.audit(log, outputs / "lists.parquet").metrics == own

    lists = pd.read_parquet(outputs / "lists.parquet")
    assert {"007", "7", "=1+1"} <= set(lists["item"]) & set(
        pd.read_parquet(outputs / "item_embeddings.parquet")["item"]
    )
    shuffled = lists.sample(frac=1, random_state=0)
    shuffled.assign(Score=-shuffled.pop("rank")).to_csv(outputs / "scores.csv", index=False, sep=";")
    lists.groupby("user")["item"].agg(list).reset_index(name="items").to_json(
        outputs / "arrays.jsonl", orient="records", lines=True
    )
    for name in ("scores.csv", "arrays.jsonl"):
        assert harness.audit(log, outputs / name, protocol=protocol, settings={"snapshots": 4}).metrics == own


def test_short_lists_get_no_metric_past_their_length(log):
    record, outputs = export(log)
    result = harness.audit(log, pd.read_parquet(outputs / "lists.parquet").query("rank <= 10"))
    assert result.k == 10 and result.metrics["full/hr_10"] == record.metrics["full/hr_10"]
    assert "full/hr_20" not in result.metrics and "full/t2h_top1" in result.metrics


def test_shares_by_hand():
    groups = pd.Series(["T2H"] * 5 + ["FaT"] * 15, index=[f"i{index}" for index in range(20)])
    shown = pd.DataFrame({"user": list("aabbcc"), "item": ["i0", "i9", "i8", "i9", "i9", "unknown"]})
    demand = pd.DataFrame({"user": list("abcd"), "item": ["i0", "i1", "i2", "i9"]})
    rising = group_exposure(shown, demand, groups).set_index("group").loc["T2H"]
    assert rising[["catalogue", "demand", "exposure"]].tolist() == [0.25, 0.75, 0.2]
    assert rising[["catalogue_gap", "demand_gap"]].tolist() == pytest.approx([-0.05, -0.55])


def test_intervals_cover_the_truth_when_a_users_entries_go_together():
    random = np.random.default_rng(0)
    groups = pd.Series(["T2H"] * 5 + ["FaT"] * 5)

    def draw():
        taste = random.beta(0.6, 1.4, 60).repeat(10)
        return pd.DataFrame(
            {"user": np.arange(60).repeat(10), "item": np.where(random.random(600) < taste, 0, 9)}
        )

    lines = pd.concat(group_exposure(draw(), draw(), groups).query("group == 'T2H'") for _ in range(150))
    for reference, truth in (("catalogue", 0.3 - 0.5), ("demand", 0)):
        covered = (lines[f"{reference}_gap_low"] < truth) & (truth < lines[f"{reference}_gap_high"])
        assert 0.9 <= covered.mean() <= 0.99


def test_a_system_that_starves_rising_items_fails_the_threshold(tmp_path):
    events = generate_log().events
    old = events.loc[~events["item"].str.startswith("rising"), "item"].value_counts().index[:20]
    lists = pd.DataFrame(
        [(user, item) for user in events["user"].unique() for item in old], columns=["user", "item"]
    )
    lists.to_csv(tmp_path / "lists.csv", index=False)
    arguments = ["audit", "--dataset", "demo", "--lists", str(tmp_path / "lists.csv"), "--protocol", "none"]
    failed = CliRunner().invoke(app, [*arguments, "--max-shortfall", "0.1", "--json"])
    result = json.loads(failed.stdout)
    assert failed.exit_code == 1 and result["generated"] and not result["metrics"]
    assert all(line["item"].startswith("rising") and line["places"] == 0 for line in result["worst_served"])
    passed = CliRunner().invoke(app, [*arguments, "--max-shortfall", "0.9"])
    assert passed.exit_code == 0 and "served worst" in passed.stdout and "generated" in passed.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,rank\nu1,i5,first\n", "line 2: the rank 'first' is not a number"),
        ("user,item,rank\nu1,i5,1\nu1,,2\n", "line 3: the item '' is empty"),
        ("user,item,strength\nu1,i5,1\n", "--list-columns rank=NAME"),
        ("user,item\nu1,5\n", "No listed item is in the catalogue"),
        ("user,item,rank\n", "no rows"),
    ],
)
def test_bad_lists_name_their_cause(log, tmp_path, text, message):
    (tmp_path / "lists.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        harness.audit(log, tmp_path / "lists.csv")
