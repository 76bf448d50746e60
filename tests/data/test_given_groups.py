import numpy as np
import pandas as pd
import pytest

import harness
from harness.data.given_groups import load_groups
from harness.data.spec import TableSettings
from harness.errors import ImpossiblePairing, InputError
from support import make_log, plan_of, run_here, small_log, write_model

IDS = np.array(["007", "7", "x", "y"], dtype=object)


def groups_from(folder, name, text, source, side="item", favoured=""):
    (folder / name).write_text(text, encoding="utf-8")
    log = make_log([(each, each, 0) for each in IDS], folder=folder)
    groups = load_groups(log, side, source or str(folder / name), TableSettings(), favoured).grouping(IDS)
    return [groups.names[code] if code >= 0 else None for code in groups.codes], groups.protected


@pytest.mark.parametrize(
    "text",
    [
        "item,group\n007,Indie\n7,Major\nx,Major\ny,Major\n",
        "\ufeffProvider;Item ID\r\nIndie;007\r\n major ;7\r\nMajor;x\r\nMajor;y\r\nMajor;y\r\n",
        "item,group\n007,Indie\n7,Major.\nx,Ｍajor\ny,Major\n",
        ",id,title,group\n0,007,A,Indie\n1,7,B,Major\n2,x,C,Major\n3,y,D,Major\n",
    ],
)
def test_a_file_gives_any_labels_and_the_smaller_of_two_is_protected(tmp_path, text):
    assert groups_from(tmp_path, "g.csv", text, None) == (["Indie", "Major", "Major", "Major"], "Indie")


def test_ids_that_miss_each_other_get_a_note(tmp_path, capsys):
    groups_from(tmp_path, "g.csv", "item,group\n007,a\n7.0,b\nx,b\ny,b\n", None)
    assert "such as '7', and has 1 others, such as '7.0'" in capsys.readouterr().err


def test_an_item_without_a_label_has_a_group_and_a_user_has_none(tmp_path):
    assert groups_from(tmp_path, "g.csv", "item,group\n7,new\nx,\n", None) == (
        ["unlabelled", "new", "unlabelled", "unlabelled"],
        "new",
    )
    assert groups_from(tmp_path, "g.csv", "user,group\n7,a\nx,b\ny,c\n", None, "user") == (
        [None, "a", "b", "c"],
        None,
    )


def test_a_column_may_hold_flags_or_several_labels(tmp_path):
    table = "item,genres,Horror\n007,a|b,1\n7,a,0\nx,a|c|b,0\ny,a,1\n"
    assert groups_from(tmp_path, "items.csv", table, "horror") == (
        ["Horror", "not Horror", "not Horror", "Horror"],
        "Horror",
    )
    assert groups_from(tmp_path, "items.csv", table, "genre")[0] == ["b", "a", "c", "a"]
    assert groups_from(tmp_path, "items.csv", table, "genres", favoured="B")[0] == ["b", "a", "b", "a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,group\n7.0,a\n", r"names none of the log's items.*'007'.*'7\.0'"),
        ("item,group\n7,a\n7,b\n", "line 3: item '7' is already in group 'a'"),
        ("item,brand,genre\n7,a,b\n", "columns item and group"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        groups_from(tmp_path, "g.csv", text, None)


@pytest.fixture
def shop(tmp_path):
    events = small_log().events
    events.to_csv(tmp_path / "log.csv", index=False)
    items = pd.DataFrame({"item": events["item"].unique()})
    items.assign(provider=np.array(["Big & Co", "demand", "Ünder=1"])[items.index % 3]).to_csv(
        tmp_path / "items.csv", index=False
    )
    return tmp_path / "log.csv"


def test_quota_and_fair_serve_the_named_group_and_need_one(shop, cli):
    settings = {"item_groups": "provider", "epochs": 2}
    for model in ("gcn+fair", "ease+quota"):
        with pytest.raises(ImpossiblePairing, match="protected=NAME"):
            plan_of(dataset=shop, model=model, settings={"item_groups": "provider"})
    models = ["fairdge", "gcn+fair+quota", "fairgnn"]
    work, _ = run_here(
        shop.parent / "runs",
        dataset=shop,
        model=models,
        seeds=1,
        settings=settings | {"protected": "big & co"},
    )
    board = harness.leaderboard(work.store.folder).set_index("model")
    assert not board["failed"].any() and {"full/demand_demand_", "full/gap_20_ünder_1"} <= set(board)
    assert board.loc["gcn+fair+quota", "full/exposure_20_big_co"] == pytest.approx(7 / 20)
    assert "Weighted gap@20 Big & Co" in cli("leaderboard", "--out", work.store.folder)


def test_an_edited_groups_file_makes_another_table_and_a_moved_one_does_not(shop):
    def trials(file):
        return len(
            run_here(shop.parent / "runs", dataset=shop, model="popularity", settings={"item_groups": file})[
                1
            ]
        )

    (shop.parent / "sub").mkdir()
    text = (shop.parent / "items.csv").read_text()
    for folder in (shop.parent, shop.parent / "sub"):
        (folder / "mine.csv").write_text(text)
    assert [trials(shop.parent / "mine.csv"), trials(shop.parent / "sub" / "mine.csv")] == [1, 0]
    (shop.parent / "mine.csv").write_text(text.replace("demand", "Big & Co", 1))
    assert trials(shop.parent / "mine.csv") == 1
    assert harness.leaderboard(shop.parent / "runs")["dataset"].nunique() == 2


def test_an_own_labeller_gives_each_periods_groups(shop):
    source = """
    import numpy as np
    from harness import Grouping, Labeller

    class Frequent(Labeller):
        def label(self, history):
            return Grouping.of("item", np.where(history.counts() < 8, "rare", "common"), protected="rare")
    """
    labeller = f"{write_model(shop.parent, source, 'mine.py')}:Frequent"
    work, (trial,) = run_here(
        shop.parent / "runs", dataset=shop, model="ease+quota", settings={"labeller": labeller}
    )
    record = work.store.find(trial.key)
    for period, facts in zip(trial.dataset.prepared.periods[1:], record.facts.periods, strict=True):
        assert facts.group_sizes["rare"] == (np.bincount(period.training.items) < 8).sum()
    assert "full/gap_20_rare" in record.metrics and record.data_settings["labeller"] == "mine.py:Frequent"


def test_movielens_runs_by_genre_and_gender_and_the_report_names_both(data_dir, tmp_path):
    settings = {"item_groups": "Horror", "user_groups": "gender"}
    run_here(
        tmp_path,
        dataset=data_dir / "ml-100k",
        model=["popularity", "popularity+quota"],
        protocol="paper",
        settings=settings,
    )
    page = harness.write_report(tmp_path).read_text()
    for text in (
        "Gap@20 Horror",
        "not Horror 1,5",
        "NDCG@20 F",
        "NDCG@20 M",
        "against chance",
        "Accuracy by user group (gender)",
    ):
        assert text in page
    assert "a log of" not in page and "The log has 943 users and 1,682 items" in page
