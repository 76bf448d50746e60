from itertools import combinations

import matplotlib.style
import numpy as np
import pytest

from harness.reporting.boards import make_boards
from harness.reporting.figures.boards import pareto_front, sampled_against_full, trade_off
from harness.reporting.figures.drawing import STYLE
from harness.reporting.figures.searches import setting_importances
from harness.reporting.figures.suites import suite_figures
from harness.results.rows import read_rows


@pytest.fixture(autouse=True)
def style():
    with matplotlib.style.context(STYLE):
        yield


def test_the_pareto_front_keeps_ties_and_drops_the_dominated():
    accuracy, unfairness = np.array([[0.3, 0.5], [0.2, 0.2], [0.2, 0.2], [0.2, 0.3], [0.1, 0.6]]).T
    assert pareto_front(accuracy, unfairness).tolist() == [True, True, True, False, False]


def test_no_two_of_25_crowded_labels_overlap(store, add):
    random = np.random.default_rng(0)
    for number in range(25):
        accuracy, unfairness = random.normal(0.3, 0.1 if number < 5 else 0.003, 2)
        metrics = {"sampled/ndcg_20": accuracy, "sampled/rnd": unfairness}
        add(
            "ease",
            model=f"fairdge[gamma2=0.0{number},lr=0.00456]" if number % 2 else f"m{number}",
            metrics=metrics,
        )
    (axes,) = trade_off(*make_boards(read_rows(store))).figure.axes
    boxes, frame = [text.get_window_extent() for text in axes.texts], axes.get_window_extent()
    assert len(boxes) == 25 and all(frame.contains(*box.min) and frame.contains(*box.max) for box in boxes)
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_opposite_orders_under_sampled_and_full_ranking(store, add):
    for number in range(3):
        add(
            "ease",
            model=f"m{number}",
            metrics={"sampled/ndcg_20": number / 9, "full/ndcg_20": 1 - number / 9},
        )
    drawing = sampled_against_full(*make_boards(read_rows(store)))
    assert [list(line.get_ydata()) for line in drawing.figure.axes[0].lines] == [[1, 3], [2, 2], [3, 1]]
    assert "-1.00" in drawing.caption


def test_a_swept_data_setting_makes_one_line_across_boards(studied):
    rows = read_rows(studied)
    sweep, time, *others = suite_figures(studied, studied.suites()[0], rows)
    swept = sorted(
        (row for row in rows if row.model == "gcn"), key=lambda row: row.first.data_settings["snapshots"]
    )
    for axes, name in zip(sweep.figure.axes, ("hr_10", "hr_20", "rhr", "rnd"), strict=True):
        assert [label.get_text() for label in axes.get_xticklabels()] == ["2", "4", "6"]
        assert list(axes.lines[0].get_ydata()) == [row.metrics[f"sampled/{name}"].mean for row in swept]
    assert time.figure.axes[0].lines[0].get_xydata()[0].tolist() == [2, swept[0].first.seconds["epoch"]]
    assert len(others) == 3


def test_importance_finds_the_planted_settings(studied):
    importances = setting_importances(studied.searches()[0])
    assert importances["sampled/ndcg_20"]["lr"] > 0.8 and importances["sampled/rnd"]["weight"] > 0.8
