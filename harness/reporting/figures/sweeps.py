"""Metrics and training time against one setting, and heat maps over two."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

from harness.reporting.boards import Board
from harness.reporting.figures.drawing import (
    GREY,
    Drawing,
    axis_label,
    line_style,
    means_and_deviations,
    panels,
)
from harness.reporting.figures.fitting import (
    SMALL,
    lay_out,
    legend,
    page_width,
    text_height,
    text_width,
    wrapped,
)
from harness.reporting.trade_offs import is_base, lines_of, swept_values, value_of
from harness.results.manifests import Plot
from harness.results.rows import Row
from harness.results.versions import group_by

OLDER: dict[str, Any] = {"fill": False, "hatch": "////", "linewidth": 0, "edgecolor": "#D55E00"}


def sweep(board: Board, plot: Plot) -> Iterator[Drawing]:
    metrics, values = board.resolve(board.layout.swept_metrics), swept_values(board.rows, plot.setting)
    if not (values and metrics):
        return
    figure, all_axes = panels(len(metrics), 1.9, page_width() / 2)
    lines, entries = lines_of(board.rows, plot), dict[str, Artist]()
    bases = swept_values([row for row in board.rows if is_base(row, plot)], plot.setting)
    for axes, metric in zip(all_axes, metrics, strict=True):
        places = _setting_axis(axes, values)
        for index, (name, line) in enumerate(lines.items()):
            style, rows = line_style(index), [row for row in line if value_of(row, plot.setting) is not None]
            for row in (row for row in line if row not in rows and metric in row.metrics):
                label = f"{name}, without {plot.setting}" if rows else name
                entries[label] = axes.axhline(row.metrics[metric].mean, color=style["color"], ls="--", lw=1)
            if rows:
                x = [places[values.index(value_of(row, plot.setting))] for row in rows]
                drawn = axes.errorbar(x, *means_and_deviations(rows, metric), lw=1.2, capsize=2, **style)
                entries[name] = drawn.lines[0]
        for base in bases:
            entries["Base value"] = axes.axvline(places[values.index(base)], color=GREY, ls=":", lw=1)
        axes.set(xlabel=plot.setting, ylabel=axis_label(board, metric, "\n"))
        axes.grid(axis="y")
    legend(figure, [(handle, name) for name, handle in entries.items()])
    yield Drawing(f"Effect of {plot.setting}", "Test means and deviations.", figure)


def training_time(board: Board, plot: Plot) -> Iterator[Drawing]:
    timed = [row for row in board.rows if "epoch" in row.finished[0].seconds]
    timed = [row for row in timed if value_of(row, plot.setting) is not None]
    if not timed:
        return
    figure, (axes,) = panels(1, 2.8)
    values, entries = swept_values(timed, plot.setting), list[tuple[Artist, str]]()
    places = _setting_axis(axes, values, may_be_logarithmic=False)
    for index, (name, rows) in enumerate(lines_of(timed, plot).items()):
        seconds = [statistics.fmean(record.seconds["epoch"] for record in row.finished) for row in rows]
        x = [places[values.index(value_of(row, plot.setting))] for row in rows]
        entries.append((axes.plot(x, seconds, lw=1.2, **line_style(index))[0], name))
    axes.set(xlabel=plot.setting, ylabel="Seconds an epoch")
    axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    axes.grid(axis="y")
    legend(figure, entries)
    caption = "Mean wall time. Trials that share a machine slow each other."
    yield Drawing(f"Training time against {plot.setting}", caption, figure)


def heat_maps(board: Board, plot: Plot) -> Iterator[Drawing]:
    """One figure a method. A cell has today's code where that has run."""
    rows = [min(same, key=lambda row: row.stale) for same in group_by(board.rows, lambda row: row.lineage)]
    older = {row.id for row in rows if row.code_mark}
    for name, line in lines_of([replace(row, code_mark="") for row in rows], plot).items():
        metrics = board.resolve(board.headline)
        figure, all_axes = panels(len(metrics), 2.6, 2.8)
        for axes, metric in zip(all_axes, metrics, strict=True):
            _heat_map(axes, board, plot, [row for row in line if metric in row.metrics], metric, older)
        if any(row.id in older for row in line):
            legend(figure, [(Patch(**OLDER), "From other code")])
        lay_out(figure)
        for axes in all_axes:
            _drop_crowded_numbers(axes)
        yield Drawing(f"{name} by {plot.setting} and {plot.second}", "Test means. Darker is better.", figure)


def _heat_map(axes: Axes, board: Board, plot: Plot, rows: list[Row], metric: str, older: set[str]) -> None:
    across, up = (swept_values(rows, setting) for setting in (plot.setting, plot.second))
    cells = {
        row: (across.index(value_of(row, plot.setting)), up.index(value_of(row, plot.second))) for row in rows
    }
    means = np.full((len(up), len(across)), np.nan)
    for row, (x, y) in cells.items():
        means[y, x] = row.metrics[metric].mean
    colours = "Blues_r" if board.metric(metric).direction == "minimize" else "Blues"
    mesh = axes.pcolormesh(np.arange(len(across)), np.arange(len(up)), means, cmap=colours)
    axes.figure.colorbar(mesh, ax=axes, label=axis_label(board, metric, "\n"))
    for row, (x, y) in cells.items():
        is_dark = np.mean(mesh.to_rgba(means[y, x])[:3]) < 0.55
        axes.text(
            x,
            y,
            f"{means[y, x]:.3f}",
            ha="center",
            va="center",
            size=SMALL,
            color="white" if is_dark else "black",
        )
        if row.id in older:
            axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, **OLDER))
    step = 1 + len(up) // 14
    axes.set_xticks(range(len(across)), map(_tick, across))
    axes.set_yticks(range(len(up))[::step], map(_tick, up[::step]))
    axes.set(xlabel=plot.setting, ylabel=plot.second)


def _drop_crowded_numbers(axes: Axes) -> None:
    width, height = np.diff(axes.transData.transform([(0, 0), (1, 1)]), axis=0)[0] / axes.figure.dpi
    if width < text_width("0.000 ", SMALL) or height < text_height("0", SMALL):
        for text in list(axes.texts):
            text.remove()


def _setting_axis(axes: Axes, values: Sequence[Any], may_be_logarithmic: bool = True) -> list[float]:
    """Returns each value's place. Numbers stand at their own, on the scale that spreads them more evenly."""
    are_numbers = all(type(value) in (int, float) for value in values)
    places = list(values if are_numbers else range(len(values)))
    if are_numbers and may_be_logarithmic and len(values) > 2 and values[0] >= 0:
        positive = [value for value in values if value > 0]
        if _unevenness(np.log(positive)) < _unevenness(np.array(values)):
            if len(positive) == len(values):
                axes.set_xscale("log")
            else:  # Zero stands one step before the least of the others.
                axes.set_xscale("symlog", linthresh=positive[0], linscale=np.log10(positive[1] / positive[0]))
    axes.set_xticks(places, map(_tick, values))
    axes.minorticks_off()
    return places


def _unevenness(places: np.ndarray) -> float:
    gaps = np.diff(places)
    return round(float(gaps.std() / gaps.mean()), 6)


def _tick(value: Any) -> str:
    return wrapped(format(value, ".3g" if isinstance(value, float) else ""), 0.9)
