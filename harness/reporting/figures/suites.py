"""The figures that suites ask for: those of FairDGE's Figures 2 to 5."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from harness.reporting.boards import Board
from harness.reporting.figures.curves import Curves, losses
from harness.reporting.figures.drawing import (
    BLUE,
    ORANGE,
    SKY,
    Drawing,
    axis_label,
    bars,
    in_parts,
    row_panels,
)
from harness.reporting.figures.fitting import legend
from harness.reporting.figures.groups import group_series
from harness.reporting.figures.sweeps import heat_maps, sweep, training_time
from harness.reporting.trade_offs import plotted_rows
from harness.results.manifests import GRID, TRADE_OFF, Plot, SuiteRecord
from harness.results.rows import Row
from harness.results.versions import group_by

SWEEPS = {"sweep": sweep, "time": training_time, GRID: heat_maps}
CUTOFF_COLOURS = {10: SKY, 15: ORANGE, 20: BLUE}
logger = logging.getLogger(__name__)


def suite_figures(curves: Curves, suite: SuiteRecord, rows: list[Row]) -> Iterator[Drawing]:
    """One figure for each plot, data set and protocol."""
    for plot in suite.plots:
        shown = plotted_rows(plot, rows)
        # Each value of a swept data setting has a data set label of its own.
        swept = plot.kind in SWEEPS
        by_name = group_by(shown, lambda row: (row.first.dataset, row.protocol))
        for same in by_name if swept else group_by(shown, lambda row: (row.dataset, row.protocol)):
            board = Board(same)
            data = board.title.replace(board.dataset, board.newest.dataset, 1) if swept else board.title
            for drawing in _figures(curves, board, plot):
                yield replace(drawing, title=f"{drawing.title}: {data}")


def _figures(curves: Curves, board: Board, plot: Plot) -> Iterator[Drawing]:
    if plot.kind in SWEEPS:
        yield from SWEEPS[plot.kind](board, plot)
    elif plot.kind == "convergence":
        caption = " As in FairDGE's Figure 3a."
        yield from in_parts(partial(losses, curves, "Convergence", caption), curves.having(board.rows))
    elif plot.kind == "groups":
        yield from in_parts(partial(_groups, board), board.rows)
    elif plot.kind == "cutoffs":
        yield from in_parts(partial(_cutoffs, board), board.rows)
    elif plot.kind != TRADE_OFF:  # That one is drawn with its table.
        logger.warning("A suite asks for an unknown kind of plot, %r.", plot.kind)


def _groups(board: Board, rows: list[Row]) -> Drawing | None:
    groups = board.layout.facts.item_groups
    sides = [groups.protected, groups.reference] if groups and groups.reference else None
    if len(series := group_series(board, hit_rate := f"hr_{board.layout.facts.k}", sides)) < 2:
        return None
    figure, (axes,) = row_panels(rows, 1, 0.18 * len(series))
    bars(axes, rows, series)
    axes.set_xlabel(axis_label(board, board.scope + hit_rate))
    legend(figure)
    caption = "The closer a model's bars, the more evenly it serves the groups, as in FairDGE's Figure 4."
    return Drawing("Hit rate by item group", caption, figure)


def _cutoffs(board: Board, rows: list[Row]) -> Drawing | None:
    if not board.resolve("hr_20"):
        return None
    figure, all_axes = row_panels(rows, 2, 0.4)
    for axes, name in zip(all_axes, ("hr", "ndcg"), strict=True):
        series = [(f"{board.scope}{name}_{k}", f"k = {k}", colour) for k, colour in CUTOFF_COLOURS.items()]
        bars(axes, rows, series)
        axes.set_xlabel(axis_label(board, f"{board.scope}{name}_20").replace("@20", "@k"))
    legend(figure)
    return Drawing(
        "Accuracy at three cut-offs", "Test means and deviations, as in FairDGE's Figure 5.", figure
    )
