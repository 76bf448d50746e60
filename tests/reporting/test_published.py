import json

import pytest

from harness.reporting.boards import make_boards
from harness.reporting.filters import select_rows
from harness.reporting.leaderboard import leaderboard
from harness.reporting.report import write_report
from harness.reporting.tables.published import has_published


@pytest.fixture
def add_as(add, results):
    def add_as(name, published_as, **changes):
        facts = results[name][0].record.facts.model_copy(update={"published_as": published_as})
        return add(name, facts=facts, **changes)

    return add_as


def published(cli, store):
    entries = json.loads(cli("leaderboard", "--out", store.folder, "--published", "--format", "json"))
    return {(entry["model"], entry["metric"]): entry for entry in entries}


def test_fairdges_rnd_stands_beside_t2h_top1(store, add_as, cli):
    (ours,) = add_as("ease", "movielens", model="fairdge-paper")
    add_as("popularity", "movielens")
    found = published(cli, store)
    entry = found["fairdge-paper", "sampled/t2h_top1"]
    assert (entry["published_metric"], entry["published"]) == ("rnd", 0.1824)
    assert entry["measured"] == ours.record.metrics["sampled/t2h_top1"]
    assert found["popularity", "sampled/hr_20"]["published"] is None
    assert (found["gat", "sampled/hr_20"]["published"], found["gat", "sampled/hr_20"]["measured"]) == (
        0.1109,
        None,
    )
    assert set(leaderboard(store.folder)["model"]) == {"fairdge-paper", "popularity"}
    text = cli("leaderboard", "--out", store.folder, "--published")
    assert "0.2626" in text and "KDD 2024" in text and max(map(len, text.splitlines())) <= 80
    assert "0.2626" in write_report(store.folder).read_text()


def test_an_ablation_gets_no_published_figure(store, add_as, cli):
    add_as("ease", "goodreads", model="fairdge", settings={"gamma4": 0.25})
    add_as("ease", "goodreads", model="fairdge", settings={"gamma4": 0}, changed_settings=["gamma4"])
    found = published(cli, store)
    assert found["fairdge", "sampled/hr_20"]["published"] == 0.1029
    assert found["fairdge[gamma4=0]", "sampled/hr_20"]["published"] is None


def test_sp_ads_figures_are_fractions(store, add_as, cli):
    add_as("rating/ad", "ml-100k")
    entry = published(cli, store)["ad", "best/eo_gap"]
    assert (entry["published"], entry["published_std"]) == (0.0607, 0.0079)


@pytest.mark.parametrize(
    ("name", "published_as"),
    [("ease", None), ("ease", "ml-100k"), ("strict/ease", "movielens"), ("rating/ad", "movielens")],
)
def test_other_data_and_protocols_get_none(store, add_as, name, published_as):
    add_as(name, published_as, dataset="movielens")
    assert not has_published(*make_boards(select_rows(store)))
