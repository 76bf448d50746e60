"""Training and validation curves, in one small panel a model and one line a run."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from harness.reporting.boards import Board
from harness.reporting.figures.drawing import BLUE, RED, Drawing, axis_label, in_parts, small_multiples
from harness.reporting.figures.fitting import legend
from harness.results.rows import Row
from harness.results.store import Store

LOSS = "train/loss"
MOST_PANELS = 32
Run = dict[str, np.ndarray]
"""A curve's columns."""


class Curves:
    """Reads each row's curves once."""

    def __init__(self, store: Store) -> None:
        self.store, self.of = store, cache(self._read)

    def having(self, rows: Sequence[Row]) -> list[Row]:
        return [row for row in rows if row.first.trains and self.of(row)]

    def _read(self, row: Row) -> list[Run]:
        """Failed runs too, since a curve often shows why they failed."""
        tables = (self.store.curves(record.key) for record in row.records)
        return [dict(zip(table, table.to_numpy(float).T, strict=True)) for table in tables if not table.empty]


def curve_figures(curves: Curves, board: Board) -> Iterator[Drawing]:
    trained = [row for row in board.rows if row.first.trains]
    cut = f" Only the first {MOST_PANELS} rows are drawn." if len(trained) > MOST_PANELS else ""
    rows = curves.having(trained[:MOST_PANELS])
    yield from in_parts(partial(_validation, curves, board, cut), rows)
    yield from in_parts(partial(losses, curves, "Training loss", cut), rows)


def losses(curves: Curves, title: str, remark: str, rows: list[Row]) -> Drawing:
    figure, all_axes = small_multiples(rows)
    for axes, runs in zip(all_axes, map(curves.of, rows), strict=True):
        # An outside model may call its loss something else.
        logged = [column for column in runs[0] if column.startswith("train/")]
        _draw_runs(axes, runs, LOSS if LOSS in logged or not logged else logged[0], BLUE)
    figure.supxlabel("Epoch", fontsize="medium")
    figure.supylabel("Training loss", fontsize="medium")
    return Drawing(
        title, f"One line a run. Each model has its own loss, so the scales differ.{remark}", figure
    )


def _validation(curves: Curves, board: Board, remark: str, rows: list[Row]) -> Drawing:
    figure, all_axes = small_multiples(rows, sharey=True)
    colours = dict(zip(board.headline, (BLUE, RED), strict=False))
    for axes, runs in zip(all_axes, map(curves.of, rows), strict=True):
        for metric, colour in colours.items():
            _draw_runs(axes, runs, f"valid/{metric}", colour)
    legend(
        figure, [(Line2D([], [], color=colour), axis_label(board, name)) for name, colour in colours.items()]
    )
    figure.supxlabel("Epoch", fontsize="medium")
    figure.supylabel("On validation", fontsize="medium")
    return Drawing("Validation curves", f"One line a run, until it stopped.{remark}", figure)


def _draw_runs(axes: Axes, runs: list[Run], column: str, colour: str) -> None:
    """As one line with gaps, which is far quicker to draw than many."""
    lines = [
        np.column_stack([run["epoch"], run[column]])[~np.isnan(run[column])] for run in runs if column in run
    ]
    if lines:
        points = np.concatenate([part for line in lines for part in (line, [[np.nan, np.nan]])])
        axes.plot(*points.T, color=colour, lw=0.9, alpha=0.7, marker="." if min(map(len, lines)) == 1 else "")
