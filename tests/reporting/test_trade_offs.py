import json

import pytest
from typer.testing import CliRunner

import harness
from harness.cli.app import app
from harness.reporting.boards import make_boards
from harness.reporting.figures.trade_offs import trade_off_figures
from harness.reporting.tables.levels import level_section
from harness.reporting.trade_offs import TradeOffs
from harness.results.rows import read_rows
from support import run_here

STRENGTHS = [0, 0.5, 1]
ACCURACY, GAP = "full/ndcg_20", "full/weighted_gap_20"
SUITE = {
    "name": "curves",
    "datasets": ["demo"],
    "set": {"folds": 1},
    "fairness_level": 0.25,
    "models": [
        "popularity",
        {"model": "ease", "vary": {"ridge": [100, 200]}},
        {"model": "itemknn+calibrate", "vary": {"strength": STRENGTHS}},
        {"model": "popularity+calibrate", "vary": {"calibrate.strength": STRENGTHS}},
    ],
}


@pytest.fixture(scope="module")
def curves(tmp_path_factory):
    return run_here(tmp_path_factory.mktemp("curves"), suite=SUITE)[0].store


def trade_offs(store, level=None):
    (board,) = make_boards(read_rows(store))
    return TradeOffs.of(store, board, level)


def test_each_varied_trade_off_setting_is_one_drawn_curve(curves):
    found = trade_offs(curves)
    (drawing,) = trade_off_figures(found)
    drawn = {line.get_label(): line.get_xydata().tolist() for line in drawing.figure.axes[0].lines}
    assert {each.name for each in found.curves} == {
        f"{name}+calibrate by strength" for name in ("itemknn", "popularity")
    }
    for curve in found.curves:
        assert [row.first.settings["strength"] for row in curve.rows] == STRENGTHS
        assert drawn[curve.name] == [
            [row.metrics[GAP].mean, row.metrics[ACCURACY].mean] for row in curve.rows
        ]
    assert found.level == 0.25


def test_the_setting_is_chosen_on_validation_whatever_the_test_says(curves):
    found = trade_offs(curves, 0.2)
    curve = found.curves[0]
    planted = [((0.9, 0.3), (0.1, 0.0)), ((0.5, 0.2), (0.2, 0.9)), ((0.4, 0.1), (0.9, 0.1))]
    for row, (validation, test) in zip(curve.rows, planted, strict=True):
        row.first.validation, row.first.metrics = (
            dict(zip((ACCURACY, GAP), each, strict=True)) for each in (validation, test)
        )
        vars(row).pop("metrics")
    assert found.chosen(curve) is curve.rows[1]
    assert TradeOffs(found.board, found.curves, 0.05).chosen(curve) is None


def test_the_table_is_in_the_leaderboard_the_report_and_python(curves):
    def shown(*flags):
        return CliRunner().invoke(app, ["leaderboard", "--out", str(curves.folder), *flags]).stdout

    assert "at most 0.25" in shown() and "at most 0.22" in shown("--fairness-level", "0.22")
    entries = {
        each["method"]: each for each in json.loads(shown("--fairness-level", "0.22", "--format", "json"))
    }
    assert entries["popularity"]["model"] is None
    assert entries["itemknn+calibrate by strength"][f"valid/{GAP}"] <= 0.22
    assert harness.leaderboard(curves.folder, fairness_level=0.22)["method"].tolist() == list(entries)
    page = harness.write_report(curves.folder).read_text()
    assert "Trade-off curves" in page and "at most 0.25" in page
    with pytest.raises(harness.InputError, match="0 or more"):
        harness.leaderboard(curves.folder, fairness_level=float("nan"))
    for ignored in ({"against": "best"}, {"by_period": True}, {"metric": "hr_5"}):
        with pytest.raises(harness.InputError, match="`fairness_level`"):
            harness.leaderboard(curves.folder, fairness_level=0.22, **ignored)


def test_a_searchs_whole_front_is_tested_and_drawn(tmp_path):
    options = {"dataset": "demo", "model": "itemknn+mmr", "settings": {"folds": 1}, "trials": 5}
    work, _ = run_here(tmp_path, **options)
    assert len(read_rows(work.store)) == 1 and not trade_offs(work.store).curves
    work, _ = run_here(tmp_path, test_front=True, **options)
    record, (curve,) = work.searches[0].record, trade_offs(work.store).curves
    front = {record.candidates[number].settings["strength"] for number in record.front}
    assert len(front) > 1 and {row.first.settings["strength"] for row in curve.rows} == front
    assert {row.search_trials for row in curve.rows} == {5}


def test_the_table_agrees_with_the_curve_and_states_its_level(curves):
    found = trade_offs(curves)
    section, (drawing,) = level_section(curves, found), trade_off_figures(found)
    lines = [cells for _, cells in section.grids[0].lines]
    assert [cells[3].text == "yes" for cells in lines] == [cells[1].value <= 0.25 for cells in lines]
    assert not any(cells[0].mark or cells[0].is_best for cells in lines if cells[1].value > 0.25)
    rings = [line for line in drawing.figure.axes[0].lines if line.get_markersize() == 10]
    assert {*map(tuple, rings[0].get_xydata())} <= {(cells[1].value, cells[0].value) for cells in lines}
    assert "The level, 0.25, is the suite's." in section.notes and "0.25" in section.title
