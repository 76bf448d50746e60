"""The style and the parts that the figures share."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.messages import printable
from harness.reporting.boards import Board
from harness.reporting.figures.fitting import (
    SMALL,
    lay_out,
    page_height,
    page_width,
    text_height,
    text_width,
    wrapped,
)
from harness.results.rows import Row
from harness.tasks.metric import Direction

WIDTH, HEIGHT = 6.5, 8.0
"""Inches: the text of a page, with room for a caption."""
MOST_ROWS = 40
NARROW = 5.5
"""Below this width the text is smaller, and panels stand above each other."""
TICK_STEPS = [1, 2, 2.5, 5, 10]
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
"""Okabe and Ito's colours, which colour-blind readers can tell apart."""
GREY = "#666666"
MARKERS = "osD^v"
STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "figure.dpi": 72,
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
    "text.parse_math": False,
    # Hinted text measures differently from that of an SVG or a PDF.
    "text.hinting": "no_hinting",
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "harness",
}


@dataclass(frozen=True)
class Drawing:
    title: str
    caption: str
    figure: Figure


@contextmanager
def styled(width: float = WIDTH, height: float = HEIGHT) -> Iterator[None]:
    """Figures that are made and saved inside are this many inches wide, and at most so tall."""
    sized = {"figure.figsize": (width, height), "font.size": SMALL if width < NARROW else STYLE["font.size"]}
    with matplotlib.style.context(["default", STYLE | sized]), warnings.catch_warnings():
        # The page shows such characters in the browser's own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def as_svg(figure: Figure) -> str:
    """In base 64."""
    lay_out(figure)
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()


def as_pdf(figure: Figure, title: str = "") -> bytes:
    """A paper has its own caption, so the title is only among the file's properties."""
    lay_out(figure)
    figure.savefig(
        pdf := io.BytesIO(), format="pdf", metadata={"Title": printable(title), "CreationDate": None}
    )
    return pdf.getvalue()


def in_parts(draw: Callable[[list[Row]], Drawing | None], rows: list[Row]) -> Iterator[Drawing]:
    """As many figures of one title as keep each within a page."""
    if len(rows) > MOST_ROWS:
        for part in in_parts(draw, rows[:MOST_ROWS]):
            yield replace(part, caption=f"{part.caption} Only the first {MOST_ROWS} rows are drawn.")
        return
    if not rows or (drawing := draw(rows)) is None:
        return
    limits = {axes.get_xlabel(): axes.get_xlim() for axes in drawing.figure.axes if axes.get_xlabel()}
    if drawing.figure.get_figheight() <= page_height():
        lay_out(drawing.figure)
    if (height := drawing.figure.get_figheight()) <= page_height() or len(rows) == 1:
        yield drawing
        return
    size = math.ceil(len(rows) / math.ceil(1.1 * height / page_height()))

    def on_one_scale(some: list[Row]) -> Drawing | None:
        if part := draw(some):
            for axes in part.figure.axes:
                if axes.get_xlabel() in limits:
                    axes.set_xlim(limits[axes.get_xlabel()])
        return part

    for start in range(0, len(rows), size):
        yield from in_parts(on_one_scale, rows[start : start + size])


def is_narrow() -> bool:
    return page_width() < NARROW


def panels(count: int, height: float, least_width: float = 2.7, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """Panels of this height, with as many side by side as have the least width."""
    rows = math.ceil(count / max(1, int(page_width() // least_width)))
    figure = Figure((page_width(), height * rows), layout="constrained")
    axes = list(figure.subplots(rows, math.ceil(count / rows), squeeze=False, **sharing).flat)
    for each in axes[count:]:
        each.remove()
    for each in axes[:count]:
        # Matplotlib's own choice of ticks would change with the layout.
        each.xaxis.set_major_locator(
            MaxNLocator(8 if count == 1 and not is_narrow() else 5, steps=TICK_STEPS)
        )
        each.yaxis.set_major_locator(MaxNLocator(7 if height > 2.5 else 4, steps=TICK_STEPS))
    return figure, axes[:count]


def scatter_panel(points: int) -> tuple[Figure, Axes]:
    height = min(6, 1.15 * page_width()) if points >= 15 else min(4.4, page_width())
    figure, (axes,) = panels(1, height)
    return figure, axes


def row_panels(rows: Sequence[Row], count: int, row_height: float) -> tuple[Figure, list[Axes]]:
    """Panels with one labelled line a row, so that no number of models crowds them."""
    labels = [wrapped(row.marked) for row in rows]
    row_height = max(row_height, 0.04 + max(map(text_height, labels)))
    stacked = page_width() - max(map(text_width, labels)) < 1.9 * count
    figure, axes = panels(count, 0.6 + row_height * (len(rows) + 0.2), page_width() if stacked else 1)
    for each in axes:
        name_rows(each, labels if stacked or each is axes[0] else [""] * len(labels))
    return figure, axes


def name_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def small_multiples(rows: Sequence[Row], **sharing: Any) -> tuple[Figure, list[Axes]]:
    figure, axes = panels(len(rows), 1.4, 1.5, **sharing)
    figure.set_figheight(figure.get_figheight() + 0.4)
    for each, row in zip(axes, rows, strict=True):
        each.set_title(printable(row.marked))
        each.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        each.grid(axis="y")
    return figure, axes


def bars(axes: Axes, rows: Sequence[Row], series: Sequence[tuple[str, str, str]]) -> None:
    """Horizontal bars with their deviations, one for each row and (metric, name, colour)."""
    height = 0.8 / len(series)
    for index, (metric, name, colour) in enumerate(series):
        places = np.arange(len(rows)) - 0.4 + (index + 0.5) * height
        means, deviations = means_and_deviations(rows, metric)
        errors = {"elinewidth": 0.7, "ecolor": "#222222"}
        axes.barh(places, means, height, xerr=deviations, color=colour, label=name, error_kw=errors)
    axes.set_xlim(left=0)


def means_and_deviations(rows: Sequence[Row], metric: str) -> tuple[np.ndarray, np.ndarray]:
    """NaN, which draws nothing, where a row lacks the metric or has one run."""
    summaries = [row.metrics.get(metric) for row in rows]
    means, deviations = np.array([each[:2] if each else (None, None) for each in summaries], dtype=float).T
    return means, deviations


def axis_label(board: Board, metric: str, separator: str = " ") -> str:
    understood = board.scope if board.protocol != "paper" else ""  # Only there are two kinds of ranking.
    return directed(board.title_of(metric, understood), board.metric(metric).direction, separator)


def directed(title: str, direction: Direction | None, separator: str = " ") -> str:
    goal = {"maximize": "(higher is better)", "minimize": "(lower is better)", None: ""}[direction]
    return f"{printable(title)}{separator}{goal}".strip()


def line_style(index: int) -> dict[str, Any]:
    """Thirty lines get thirty different pairs of colour and marker."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)], "markersize": 4}
