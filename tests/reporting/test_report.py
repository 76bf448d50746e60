"""Folders with little in them still give a report. test_browser.py reads a full one."""

import re
import shutil

import pypdfium2
import pytest

from harness.data.log import Log
from harness.reporting.report import write_report
from support import ranking_data, run, small_log


def test_only_failures(store, add):
    add("gcn", seeds=[0], status="crashed", error="boom", traceback="in <module>", metrics={}, environment={})
    page = write_report(store.folder).read_text()
    assert "crashed: boom" in page and "in &lt;module&gt;" in page


def test_only_a_search_with_one_objective(store, add, studied):
    add("gcn", seeds=[0], stage="search", metrics={})
    search = studied.searches()[0]
    search.objectives, search.directions, search.candidates = (
        ["sampled/rnd"],
        ["minimize"],
        search.candidates[:3],
    )
    for candidate in search.candidates:
        candidate.values = candidate.values[1:]
    store.write_text(store.search_folder("s") / "search.json", search.model_dump_json())
    page = write_report(store.folder).read_text()
    assert "Search of gcn" in page and "Importance needs 5" in page and "<table" not in page


def test_data_without_item_groups_and_a_damaged_file(store):
    events = small_log().events[["user", "item"]].assign(part=["train"] * 2000 + ["test"] * 400)
    for name in ("ease", "popularity"):
        store.save(run(name, ranking_data(Log("timeless", events), "strict")))
    store.write_text(store.trial_folder("broken") / "result.json", "{")
    page = write_report(store.folder).read_text()
    assert "No item groups" in page and "Accuracy against fairness" not in page
    assert "results/broken/result.json is damaged" in page


def test_writing_again_gives_the_same_files_and_keeps_the_users_own(store, add):
    add("strict/ease"), add("strict/popularity")
    folder = write_report(store.folder).parent
    (folder / "figures" / "mine.pdf").write_text("mine")
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    write_report(store.folder)
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before


def test_filters_axes_and_width(real, cli, tmp_path):
    folder = shutil.copytree(real.folder, tmp_path / "runs")
    filters = {"protocol": "paper", "model": ["ease", "popularity"]}
    path = write_report(folder, **filters, x_metric="gini_20", y_metric="mrr_20", width="84mm")
    page = path.read_text()
    assert re.findall(r'<th scope="row"><span class="whole">(\w+)', page)[:3] == [
        "ease",
        "popularity",
        "popularity",
    ]
    assert "for only protocol paper, model ease" in page and "MRR@20↑" in page and "rating task" not in page
    (figure,) = path.parent.glob("figures/*mrr-20-against*")
    drawn = pypdfium2.PdfDocument(figure)[0]
    assert drawn.get_width() == pytest.approx(84 / 25.4 * 72, abs=1)
    assert all(name in drawn.get_textpage().get_text_range() for name in ("MRR@20", "Gini@20"))
    assert "3 to 20 inches" in cli("report", "--out", folder, "--width", "wide", exits=2)


def test_several_data_sets_get_one_table_first(store, add):
    add("ease", dataset="a"), add("ease", dataset="b")
    headings = re.findall("<h2>(.*?),", write_report(store.folder, width="3.3in").read_text())
    assert headings == ["Across data sets", "a (generated data)", "b (generated data)"]
