from itertools import combinations

import numpy as np
import pypdfium2
import pytest

from harness.reporting.boards import make_boards
from harness.reporting.figures.boards import board_figures, pareto_front, sampled_against_full, trade_off
from harness.reporting.figures.curves import Curves, curve_figures
from harness.reporting.figures.drawing import as_pdf, as_svg, panels, styled
from harness.reporting.figures.searches import search_figure, setting_importances
from harness.reporting.figures.suites import suite_figures
from harness.reporting.figures.trade_offs import trade_off_figures
from harness.reporting.trade_offs import Curve, TradeOffs
from harness.results.rows import read_rows
from support import ranking_data, run, small_log

LONG = "fairdge+calibrate[gamma2=0.0{},lr=0.00456,weight_decay=1e-05,structure_gru=False]"
WIDTHS = pytest.mark.parametrize("width", [6.5, 3.3])


def faults(pdf, width):
    """What is wrong with the text of a saved page, as a PDF reader finds it."""
    page = pypdfium2.PdfDocument(pdf)[0]
    assert page.get_width() == pytest.approx(72 * width) and page.get_height() <= 72 * 8
    boxes = np.array([each.get_bounds() for each in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_TEXT])])
    low, high, text = boxes[:, :2], boxes[:, 2:], page.get_textpage()
    outside = ((low < 0) | (high > page.get_size())).any(axis=1)
    # A kerned pair of letters may be two objects that touch.
    shared = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    covered = np.triu((shared > 0.3).all(axis=2), 1).any(axis=1)
    return [text.get_text_bounded(*box) for box in boxes[outside | covered]]


def assert_legible(drawings, width, count):
    drawings = list(drawings)
    assert len({each.title for each in drawings}) == count
    found = {(each.title, number): faults(as_pdf(each.figure), width) for number, each in enumerate(drawings)}
    assert not any(found.values()), found


@pytest.fixture
def crowded(store, add, results):
    """A board of 30 rows with long names, most of which score almost the same."""
    random = np.random.default_rng(0)
    for number in range(30):
        name = "gcn" if number < 3 else "ease"
        spread = 0.2 if number < 6 else 0.01
        metrics = {
            key: each * random.normal(1, spread) for key, each in results[name][0].record.metrics.items()
        }
        add(name, model="W" * 45 if number == 1 else LONG.format(number), metrics=metrics)
    return make_boards(read_rows(store))[0]


@pytest.fixture(autouse=True)
def style():
    with styled():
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
    sweep, time, *others = suite_figures(Curves(studied), studied.suites()[0], rows)
    swept = sorted(
        (row for row in rows if row.model == "gcn"), key=lambda row: row.first.data_settings["snapshots"]
    )
    for axes, name in zip(sweep.figure.axes, ("ndcg_20", "hr_20", "rhr", "rnd"), strict=True):
        assert [label.get_text() for label in axes.get_xticklabels()] == ["2", "4", "6"]
        assert list(axes.lines[0].get_ydata()) == [row.metrics[f"sampled/{name}"].mean for row in swept]
    assert time.figure.axes[0].lines[0].get_xydata()[0].tolist() == [2, swept[0].first.seconds["epoch"]]
    assert len(others) == 3


def test_importance_finds_the_planted_settings(studied):
    importances = setting_importances(studied.searches()[0])
    assert importances["sampled/ndcg_20"]["lr"] > 0.8 and importances["sampled/rnd"]["weight"] > 0.8


@pytest.mark.parametrize("place", [(0.5, 0.5), (0.99, 0.9)])
def test_the_reader_finds_covered_and_clipped_text(place):
    figure, _ = panels(1, 2)
    figure.text(0.5, 0.5, "first")
    assert not faults(as_pdf(figure), 6.5)
    figure.text(*place, "second")
    assert faults(as_pdf(figure), 6.5)


@WIDTHS
def test_a_crowded_board_is_legible(store, crowded, width):
    rows = crowded.rows
    curves = [Curve(LONG.format(start), rows[start : start + 3]) for start in (0, 3, 6)]
    trained = [row for row in rows if row.first.trains]
    curves.append(Curve("by epochs", trained, "epochs"))
    with styled(width):
        drawings = [*board_figures(store, crowded), *curve_figures(Curves(store), crowded)]
        assert_legible([*drawings, *trade_off_figures(TradeOffs(crowded, curves, 0.1))], width, 7)


@WIDTHS
def test_every_kind_of_suite_plot_and_a_search_are_legible(studied, width):
    with styled(width):
        drawings = suite_figures(Curves(studied), studied.suites()[0], read_rows(studied))
        assert_legible([*drawings, search_figure(studied.searches()[0])], width, 6)


def test_a_board_of_rolling_periods_is_legible(store):
    prepared = ranking_data(small_log(), "strict", folds=3, snapshots=4, labeller="slope")
    store.save_data(prepared.content, prepared.arrays())
    for name in ("popularity", "ease"):
        store.save(run(name, prepared))
    (board,) = make_boards(read_rows(store))
    assert len(board.rows[0].periods) == 3
    for width in (6.5, 3.3):
        with styled(width):
            assert_legible(board_figures(store, board), width, 2)


def test_crowded_ticks_and_long_axis_labels_fit_three_inches():
    with styled(3):
        figure, (numbers, names) = panels(2, 2.4, 1.5)
        numbers.plot([1.0001e-7, 1.0009e-7], [1e9, 2e9])
        names.set_xticks(range(30), [f"value {number}" for number in range(30)])
        for axes in (numbers, names):
            axes.set(xlabel=LONG, title=LONG)
        assert not faults(as_pdf(figure), 3)


def test_points_whose_names_do_not_fit_get_numbers_and_a_key(crowded):
    with styled(3.3):
        figure = (drawing := trade_off(crowded)).figure
    key = [text.get_text().replace("\n", "") for text in figure.texts]
    assert (
        [text.get_text() for text in figure.axes[0].texts]
        == key[::2]
        == [str(n + 1) for n in range(len(key) // 2)]
    )
    assert (
        set(key[1::2]) < {row.model for row in crowded.rows}
        and f"Only {len(key) // 2} points" in drawing.caption
    )


def test_saving_changes_nothing_and_holds_no_date(real):
    figure = trade_off(make_boards(read_rows(real))[0]).figure
    svg, pdf = as_svg(figure), as_pdf(figure)
    assert (as_svg(figure), as_pdf(figure)) == (svg, pdf) and b"CreationDate" not in pdf


@pytest.mark.parametrize(
    ("axes", "front", "corner"),
    [
        (["ndcg_20", "rnd"], [[0.2, 0.2], [0.3, 0.3]], "Up and to the left"),
        (["rnd", "ndcg_20"], [[0.2, 0.2], [0.3, 0.3]], "Down and to the right"),
        (["ndcg_20", "hr_20"], [[0.3, 0.3]], "Up and to the right"),
        (["ndcg_20", "unheard_of"], None, "Bars"),
    ],
)
def test_the_front_follows_each_direction_and_leaves_out_random(store, add, axes, front, corner):
    for name, model, value in [("ease", "a", 0.3), ("ease", "b", 0.2), ("random", "random", 0.01)]:
        add(name, model=model, metrics={f"sampled/{metric}": value for metric in ("ndcg_20", *axes)})
    drawing = trade_off(*make_boards(read_rows(store)), [f"sampled/{metric}" for metric in axes])
    drawn = {line.get_label(): line.get_xydata().round(9).tolist() for line in drawing.figure.axes[0].lines}
    assert drawn.get("Pareto front") == front and drawing.caption.startswith(corner)


def test_the_level_is_drawn_only_along_the_fairness_metric(store, add):
    add("ease"), add("popularity")
    (board,) = make_boards(read_rows(store))
    trade_offs = TradeOffs(board, [Curve("both", board.rows)], 0.1)
    for axes, names in [((), ["both", "Level 0.1"]), (board.headline[::-1], ["both"])]:
        (drawing,) = trade_off_figures(trade_offs, axes)
        assert [text.get_text() for text in drawing.figure.legends[0].texts] == names


def test_a_tall_figure_is_cut_into_pages_on_one_scale_and_loses_no_row(store, crowded):
    parts = [each.figure for each in board_figures(store, crowded) if each.title == "Spread across runs"]
    names = [label.get_text().replace("\n", "") for each in parts for label in each.axes[0].get_yticklabels()]
    assert len(parts) > 1 and names == [row.model for row in crowded.rows]
    assert len({each.axes[0].get_xlim() for each in parts}) == 1


def test_rows_from_other_code_are_marked_where_they_stand_beside_current_ones(store, add):
    def names():
        return {text.get_text() for text in trade_off(*make_boards(read_rows(store))).figure.axes[0].texts}

    add("ease", harness_hash="old"), add("popularity", harness_hash="old")
    assert names() == {"ease", "popularity"}
    add("random")
    assert names() == {"ease (other code)", "popularity (other code)", "random"}


def test_a_search_has_one_chosen_point(studied):
    search = studied.searches()[0]
    search.selections = [search.selections[0].model_copy(update={"number": number}) for number in (3, 7, 15)]
    points = {
        line.get_label(): line.get_xydata().tolist() for line in search_figure(search).figure.axes[0].lines
    }
    assert points["Chosen"] == [search.candidates[15].values[::-1]] and len(points["Also tested"]) == 2
