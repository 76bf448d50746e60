"""Training and validation curves, in one small panel a model and one line a run."""

from collections.abc import Iterator, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from harness.reporting.boards import Board
from harness.reporting.figures.drawing import BLUE, RED, Drawing, axis_label, small_multiples
from harness.reporting.figures.fitting import legend
from harness.results.rows import Row
from harness.results.store import Store

LOSS = "train/loss"
MOST_PANELS = 32

Curves = dict[Row, list[pd.DataFrame]]


def curve_figures(store: Store, board: Board) -> Iterator[Drawing]:
    trained = [row for row in board.rows if row.first.trains]
    cut = f" Only the {MOST_PANELS} most accurate are drawn." if len(trained) > MOST_PANELS else ""
    if curves := read_curves(store, trained[:MOST_PANELS]):
        yield _validation(curves, board, cut)
        yield losses(curves, "Training loss", cut)


def read_curves(store: Store, rows: Sequence[Row]) -> Curves:
    """Failed runs too, since a curve often shows why they failed."""
    curves = {row: [store.curves(record.key) for record in row.records] for row in rows if row.first.trains}
    return {row: drawn for row, runs in curves.items() if (drawn := [run for run in runs if not run.empty])}


def losses(curves: Curves, title: str, remark: str = "") -> Drawing:
    figure, all_axes = small_multiples([row.model for row in curves])
    for axes, runs in zip(all_axes, curves.values(), strict=True):
        # An outside model may call its loss something else.
        logged = [column for column in runs[0].columns if column.startswith("train/")]
        _draw_runs(axes, runs, LOSS if LOSS in logged or not logged else logged[0], BLUE)
    figure.supxlabel("Epoch", fontsize="medium")
    figure.supylabel("Training loss", fontsize="medium")
    return Drawing(
        title, f"One line a run. Each model has its own loss, so the scales differ.{remark}", figure
    )


def _validation(curves: Curves, board: Board, remark: str) -> Drawing:
    figure, all_axes = small_multiples([row.model for row in curves], sharey=True)
    colours = dict(zip(board.headline, (BLUE, RED), strict=False))
    for axes, runs in zip(all_axes, curves.values(), strict=True):
        for metric, colour in colours.items():
            _draw_runs(axes, runs, f"valid/{metric}", colour)
    legend(
        figure, [(Line2D([], [], color=colour), axis_label(board, name)) for name, colour in colours.items()]
    )
    figure.supxlabel("Epoch", fontsize="medium")
    figure.supylabel("On validation", fontsize="medium")
    return Drawing("Validation curves", f"One line a run, until it stopped.{remark}", figure)


def _draw_runs(axes: Axes, runs: list[pd.DataFrame], column: str, colour: str) -> None:
    for run in runs:
        if column in run:
            points = run[["epoch", column]].dropna().to_numpy()
            axes.plot(*points.T, color=colour, lw=0.9, alpha=0.7, marker="." if len(points) == 1 else "")
