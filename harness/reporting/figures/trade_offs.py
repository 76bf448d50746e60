"""One curve a method, of accuracy against fairness."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist

from harness.reporting.figures.boards import better_corner
from harness.reporting.figures.drawing import (
    GREY,
    Drawing,
    axis_label,
    line_style,
    means_and_deviations,
    scatter_panel,
)
from harness.reporting.figures.fitting import legend
from harness.reporting.figures.point_labels import label_points
from harness.reporting.trade_offs import TradeOffs


def trade_off_figures(trade_offs: TradeOffs, axes: Sequence[str] = ()) -> list[Drawing]:
    """`axes` names the y and the x metric."""
    board, metrics = trade_offs.board, axes or trade_offs.board.headline
    measured = set(board.having(*metrics))
    if not any(measured.intersection(curve.rows) for curve in trade_offs.curves):
        return []
    figure, plot = scatter_panel(len(measured))
    entries, named, unnamed = list[tuple[Artist, str]](), list[tuple[float, float, str]](), []
    values = set[int]()
    for number, curve in enumerate(trade_offs.methods):
        if not (rows := [row for row in curve.rows if row in measured]):
            continue
        (y, y_errors), (x, x_errors) = (means_and_deviations(rows, metric) for metric in metrics)
        plot.errorbar(x, y, y_errors, x_errors, fmt="none", ecolor="#cccccc", elinewidth=0.8, zorder=1)
        if number >= len(trade_offs.curves):
            plot.plot(x, y, "o", color=GREY, ms=3, zorder=1.5)
            named.append((x[0], y[0], curve.name))
            continue
        entries.append((plot.plot(x, y, lw=1.3, label=curve.name, **line_style(number))[0], curve.name))
        if curve.setting:
            values.update(range(len(named), len(named) + len(rows)))
            named += zip(x, y, (f"({row.first.settings[curve.setting]:g})" for row in rows), strict=True)
        else:
            unnamed += list(zip(x, y, strict=True))
    if metrics[1] == board.headline[1]:
        level = plot.axvline(trade_offs.level, color=GREY, linestyle=":", lw=1)
        entries.append((level, f"Level {trade_offs.level:g}"))
        if chosen := [
            row for curve in trade_offs.curves if (row := trade_offs.chosen(curve)) in measured and row
        ]:
            y, x = (means_and_deviations(chosen, metric)[0] for metric in metrics)
            entries.append((plot.plot(x, y, "o", ms=10, mfc="none", mec="black")[0], "Chosen on validation"))
    plot.set(xlabel=axis_label(board, metrics[1]), ylabel=axis_label(board, metrics[0]))
    plot.margins(0.1)
    legend(figure, entries)
    points = np.array([each[:2] for each in named] + unnamed)
    labelled = label_points(plot, points, [name for *_, name in named], values)
    caption = (
        f"Test means and deviations. {better_corner(board, metrics)}A number in brackets is the value of its "
        "curve's setting, and grey points are the methods with one row."
    )
    if metrics[1] == board.headline[1]:
        caption += " A ring marks each curve's row in the table, which met the level on validation."
    if len(named) > labelled:
        caption += f" Only {labelled} points are labelled."
    return [Drawing("Trade-off curves", caption, figure)]
