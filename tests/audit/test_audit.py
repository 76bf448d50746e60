import numpy as np
import pandas as pd
import pytest

import harness
from harness.audit.exposure import group_exposure
from harness.data.generator import demo_log, generate_log
from harness.data.grouping import Grouping
from harness.data.loading import load_log
from harness.errors import InputError
from support import ranking_data, run, run_here


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("audit") / "log.csv"
    events = generate_log(120, 160, 2400).events
    odd_ids = dict(zip(events["item"].value_counts().index, ["007", "7", "=1+1"], strict=False))
    events.replace({"item": odd_ids, "user": {"u7": "7"}}).to_csv(path, index=False)
    return path


def export(log, model="popularity", **options):
    work, (trial,) = run_here(
        log.parent / model, dataset=log, model=model, seeds=1, keep_outputs=True, **options
    )
    return work.store.find(trial.key), work.store.trial_folder(trial.key) / "outputs"


def test_lists_that_live_made_are_refused(log):
    _, outputs = export(log, "recency", protocol="live", settings={"folds": 1})
    assert pd.read_parquet(outputs / "lists.parquet")["step"].max() == 20
    with pytest.raises(harness.InputError, match="live makes one in every step"):
        harness.audit(log, outputs / "lists.parquet")


@pytest.mark.parametrize(("model", "protocol"), [("gcn", "paper"), ("evolvegcn+quota", "strict")])
def test_exported_lists_return_the_runs_own_metrics(log, model, protocol):
    record, outputs = export(
        log, model, protocol=protocol, settings={"epochs": 2, "snapshots": 4, "labeller": "slope"}
    )
    last = record.periods[-1] if record.periods else record.metrics
    own = {name: value for name, value in last.items() if name.startswith("full/")}
    audited = harness.audit(log, outputs / "lists.parquet")
    assert audited.metrics == own and audited.weighted_gap == pytest.approx(own["full/weighted_gap_20"])

    lists = pd.read_parquet(outputs / "lists.parquet")
    catalogue = set(pd.read_parquet(outputs / "item_embeddings.parquet")["item"])
    assert {"007", "7", "=1+1"} <= catalogue and {"007", "7", "=1+1"} & set(lists["item"])
    shuffled = lists.sample(frac=1, random_state=0)
    shuffled.assign(Score=-shuffled.pop("rank")).to_csv(outputs / "scores.csv", index=False, sep=";")
    lists.groupby("user")["item"].agg(list).reset_index(name="items").to_json(
        outputs / "arrays.jsonl", orient="records", lines=True
    )
    for name in ("scores.csv", "arrays.jsonl"):
        assert (
            harness.audit(
                log, outputs / name, protocol=protocol, settings={"snapshots": 4, "labeller": "slope"}
            ).metrics
            == own
        )


def test_short_lists_get_no_metric_past_their_length(log):
    record, outputs = export(log)
    result = harness.audit(log, pd.read_parquet(outputs / "lists.parquet").query("rank <= 10"))
    assert result.k == 10 and result.metrics["full/hr_10"] == record.periods[-1]["full/hr_10"]
    assert "full/hr_20" not in result.metrics and "full/t2h_top1" in result.metrics


def test_shares_by_hand():
    groups = Grouping.of("item", ["new"] * 5 + ["old"] * 15)
    shown = pd.DataFrame({"user": list("aabbcc"), "group": ["new", "old", "old", "old", "new", None]})
    demand = pd.DataFrame({"user": list("aaab"), "group": ["new", "new", "new", "old"]})
    new = group_exposure(shown, demand, groups).set_index("group").loc["new"]
    assert new[["catalogue", "demand", "exposure"]].tolist() == pytest.approx([1 / 4, 1 / 2, 1 / 3])
    assert new[["catalogue_gap", "demand_gap"]].tolist() == pytest.approx([1 / 12, -1 / 6])


def test_intervals_cover_the_truth_when_a_users_entries_go_together():
    random = np.random.default_rng(0)
    groups = Grouping.of("item", ["T2H"] * 5 + ["FaT"] * 5)

    def draw():
        taste = random.beta(0.6, 1.4, 60).repeat(10)
        return pd.DataFrame(
            {"user": np.arange(60).repeat(10), "group": np.where(random.random(600) < taste, "T2H", "FaT")}
        )

    lines = pd.concat(group_exposure(draw(), draw(), groups).query("group == 'T2H'") for _ in range(150))
    for reference, truth in (("catalogue", 0.3 - 0.5), ("demand", 0)):
        covered = (lines[f"{reference}_gap_low"] < truth) & (truth < lines[f"{reference}_gap_high"])
        assert 0.9 <= covered.mean() <= 0.99


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,rank\nu1,i5,first\n", "line 2: 'first' is not a number"),
        ("user,item,rank\nu1,i5,1\nu1,,2\n", "line 3: '' is no item"),
        ("user,item,strength\nu1,i5,1\n", "list_columns='rank=NAME'"),
        ("user,item\nu1,5\n", "No listed item is in the catalogue"),
        ("user,item,rank\n", "no rows"),
        ("user,item,rank\n7.0,i5,1\n", r"No user of the lists is in log.*'7\.0'.*'u\d+'"),
        ("user,item,rank\nu1,i5,1\nu1,i6,1\n", "line 3: 'u1' has rank 1 twice"),
        ("user,item,rank,title,arm2\nu1,i5,1,A,x\nu1,i6,2,B,x\nu1,i8,1,C,y\nu1,i9,2,D,y\n", "column 'arm2'"),
        ("user,item,score,Model\nu1,i5,0.9,x\nu1,i6,0.8,y\n", "column 'Model'"),
        ("user,item,score,day\nu1,i5,0.9,a\nu1,i6,0.8,a\nu1,i5,0.7,b\nu1,i8,0.6,b\n", "column 'day'"),
        ("user,items\nu1,\"[('i5', 0.9), ('i6'\"\n", "line 2: .* is not a whole list"),
        ("user,items,scores\nu1,i5 i6,0.9\n", "line 2: '0.9' does not have one score for each item"),
        ("user,items\nu1,[1 2 ... 9]\n", "line 2: .* is not a whole list"),
        ("user,items\nu1,\"['i5', 'i6'\"\n", "line 2: .* is not a whole list"),
        ("user;item;score\nu1;i5;1,234\n", "line 2: '1,234' is not a number"),
        ('user,items\nu1,"[""i5""]"\nu1,"[""i6""]"\n', "has a list twice"),
    ],
)
def test_bad_lists_name_their_cause(log, tmp_path, text, message):
    (tmp_path / "lists.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        harness.audit(log, tmp_path / "lists.csv", as_of="end")


def test_unknown_ids_keep_their_places(log):
    test = ranking_data(load_log(log), "strict").periods[-1]
    rows, items = test.test.targets.nonzero()
    hits = pd.DataFrame(
        {"user": test.training.user_ids[test.test.users[rows]], "item": test.training.item_ids[items]}
    )
    hits = hits.drop_duplicates("user").assign(rank=20)
    unknown = [hits.assign(item=f"new{rank}", rank=rank) for rank in range(1, 20)]
    metrics = harness.audit(log, pd.concat([hits, *unknown]), protocol="strict").metrics
    assert (metrics["full/prec_1"], metrics["full/prec_15"]) == (0, 0)
    assert metrics["full/prec_20"] == metrics["full/mrr_20"] == pytest.approx(1 / 20)


def test_a_title_or_a_repeated_row_is_no_second_system(log):
    lists = pd.DataFrame(
        {
            "user": "u1",
            "item": ["i5", "i6", "i5"],
            "rank": [1, 2, 1],
            "title": ["A", "B", "A"],
            "model": ["x", "y", "x"],
            "period": "May",
        }
    )
    assert "1 entries repeat" in " ".join(harness.audit(log, lists, protocol="none").notes)


def everyone_gets(items, events):
    return pd.DataFrame(
        [(user, item) for user in events["user"].unique() for item in items], columns=["user", "item"]
    )


def test_expected_demand_is_what_the_groups_of_the_period_before_went_on_to_get():
    events = demo_log().events
    result = harness.audit("demo", everyone_gets(events["item"].unique()[:20], events), protocol="none")
    then = run("popularity", ranking_data(demo_log(), "strict", folds=1)).record.metrics
    shares = result.groups.set_index("group")["demand"]
    assert shares.to_dict() == pytest.approx(
        {name: then[f"full/demand_{name.lower()}"] for name in shares.index}
    )


def test_the_page_has_own_groups_and_titles_as_text(tmp_path, cli):
    events = demo_log().events
    events.to_csv(tmp_path / "log.csv", index=False)
    items = pd.DataFrame({"item": events["item"].unique()})
    items["label"] = np.where(items["item"].str.startswith("rising"), "<i>indie</i>", "major")
    items.assign(title="<b>" + items["item"]).to_csv(tmp_path / "items.csv", index=False)
    users = pd.DataFrame({"user": events["user"].unique()})
    users.assign(plan=np.where(users.index % 3, "free", "paid")).to_csv(tmp_path / "users.csv", index=False)
    everyone_gets(items.loc[items["label"] == "major", "item"][:20], events).to_csv(
        tmp_path / "lists.csv", index=False
    )
    arguments = [
        "--dataset",
        tmp_path / "log.csv",
        "--lists",
        tmp_path / "lists.csv",
        "--report",
        tmp_path / "a" / "page.html",
    ]
    cli(
        "audit",
        *arguments,
        "--protocol",
        "strict",
        "--set",
        "item_groups=label",
        "--set",
        "user_groups=plan",
        "--max-shortfall",
        0.1,
        exits=1,
    )
    page = (tmp_path / "a" / "page.html").read_text()
    assert cli.output.startswith("<i>indie</i> items get 0% of the places and went on to get")
    assert "&lt;i&gt;indie" in page and "&lt;b&gt;rising" in page and "<b>" not in page and "<i>" not in page
    assert page.count("<figure") == 2 and "full/ndcg_20_users_paid" in page and "by chance" in page
