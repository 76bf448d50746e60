"""The figures that suites ask for: those of FairDGE's Figures 2 to 5."""

import logging
import statistics
from collections.abc import Callable, Iterator

from matplotlib.artist import Artist

from harness.reporting.boards import Board
from harness.reporting.figures.curves import losses, read_curves
from harness.reporting.figures.drawing import (
    BLUE,
    ORANGE,
    SKY,
    Drawing,
    axis_label,
    bars,
    line_style,
    means_and_deviations,
    panels,
    row_panels,
)
from harness.reporting.figures.fitting import legend, wrapped
from harness.reporting.figures.groups import group_series
from harness.reporting.trade_offs import lines_of, plotted_rows, swept_values, value_of
from harness.results.manifests import TRADE_OFF, Plot, SuiteRecord
from harness.results.rows import Row
from harness.results.store import Store
from harness.results.versions import group_by

SWEEP_KINDS = ("sweep", "time")
CUTOFF_COLOURS = {10: SKY, 15: ORANGE, 20: BLUE}
logger = logging.getLogger(__name__)


def suite_figures(store: Store, suite: SuiteRecord, rows: list[Row]) -> Iterator[Drawing]:
    """One figure for each plot, data set and protocol."""
    for plot in suite.plots:
        if plot.kind == TRADE_OFF:  # It is drawn with its table.
            continue
        if plot.kind not in _KINDS:
            logger.warning("The suite %s asks for an unknown kind of plot, %r.", suite.name, plot.kind)
            continue
        shown = plotted_rows(plot, rows)
        # Each value of a swept data setting has a data set label of its own.
        swept = plot.kind in SWEEP_KINDS
        by_name = group_by(shown, lambda row: (row.first.dataset, row.protocol))
        for same in by_name if swept else group_by(shown, lambda row: (row.dataset, row.protocol)):
            board = Board(same)
            if drawing := _KINDS[plot.kind](store, board, plot):
                data = board.title.replace(board.dataset, board.newest.dataset, 1) if swept else board.title
                yield Drawing(f"{drawing.title}: {data}", drawing.caption, drawing.figure)


def _sweep(store: Store, board: Board, plot: Plot) -> Drawing | None:
    metrics = board.resolve(board.layout.swept_metrics)
    values = swept_values(board, plot)
    if not values:
        return None
    figure, all_axes = panels(len(metrics), 2.4, 1.6)
    lines = lines_of(board, plot)
    for axes, metric in zip(all_axes, metrics, strict=True):
        handles: list[Artist] = []
        for index, rows in enumerate(lines.values()):
            means, deviations = means_and_deviations(rows, metric)
            style = line_style(index)
            if value_of(rows[0], plot) in values:
                places = [values.index(value_of(row, plot)) for row in rows]
                handles.append(axes.errorbar(places, means, deviations, lw=1.2, capsize=2, **style).lines[0])
            else:
                handles.append(axes.axhline(means[0], color=style["color"], linestyle="--", lw=1))
        labels = [wrapped(format(value, ".3g" if isinstance(value, float) else ""), 0.9) for value in values]
        axes.set_xticks(range(len(values)), labels)
        axes.set(xlabel=plot.setting, title=axis_label(board, metric, "\n"))
        axes.grid(axis="y")
    legend(figure, list(zip(handles, lines, strict=True)))
    return Drawing(
        f"Effect of {plot.setting}", "Test means and deviations, as in FairDGE's Figure 2.", figure
    )


def _time(store: Store, board: Board, plot: Plot) -> Drawing | None:
    timed = Board([row for row in board.rows if "epoch" in row.finished[0].seconds])
    values = swept_values(timed, plot)
    if not values:
        return None
    figure, (axes,) = panels(1, 2.8)
    lines = {name: rows for name, rows in lines_of(timed, plot).items() if value_of(rows[0], plot) in values}
    handles: list[Artist] = []
    for index, rows in enumerate(lines.values()):
        seconds = [statistics.fmean(record.seconds["epoch"] for record in row.finished) for row in rows]
        handles += axes.plot([value_of(row, plot) for row in rows], seconds, lw=1.2, **line_style(index))
    axes.set(xlabel=plot.setting, ylabel="Seconds an epoch")
    axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    axes.grid(axis="y")
    legend(figure, list(zip(handles, lines, strict=True)))
    caption = "Mean wall time, as in FairDGE's Figure 3b. Trials that share a machine slow each other."
    return Drawing(f"Training time against {plot.setting}", caption, figure)


def _convergence(store: Store, board: Board, plot: Plot) -> Drawing | None:
    curves = read_curves(store, board.rows)
    return losses(curves, "Convergence", " As in FairDGE's Figure 3a.") if curves else None


def _groups(store: Store, board: Board, plot: Plot) -> Drawing | None:
    groups = board.layout.facts.item_groups
    sides = [groups.protected, groups.reference] if groups and groups.reference else None
    if len(series := group_series(board, hit_rate := f"hr_{board.layout.facts.k}", sides)) < 2:
        return None
    figure, (axes,) = row_panels([row.model for row in board.rows], 1, 0.18 * len(series))
    bars(axes, board.rows, series)
    axes.set_xlabel(axis_label(board, board.scope + hit_rate))
    legend(figure)
    caption = "The closer a model's bars, the more evenly it serves the groups, as in FairDGE's Figure 4."
    return Drawing("Hit rate by item group", caption, figure)


def _cutoffs(store: Store, board: Board, plot: Plot) -> Drawing | None:
    if not board.resolve("hr_20"):
        return None
    figure, all_axes = row_panels([row.model for row in board.rows], 2, 0.4)
    for axes, name in zip(all_axes, ("hr", "ndcg"), strict=True):
        series = [(f"{board.scope}{name}_{k}", f"k = {k}", colour) for k, colour in CUTOFF_COLOURS.items()]
        bars(axes, board.rows, series)
        axes.set_xlabel(axis_label(board, f"{board.scope}{name}_20").replace("@20", "@k"))
    legend(figure)
    return Drawing(
        "Accuracy at three cut-offs", "Test means and deviations, as in FairDGE's Figure 5.", figure
    )


_KINDS: dict[str, Callable[[Store, Board, Plot], Drawing | None]] = {
    "sweep": _sweep,
    "time": _time,
    "convergence": _convergence,
    "groups": _groups,
    "cutoffs": _cutoffs,
}
