"""The style and the parts that the figures share."""

import base64
import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

from harness.reporting.boards import Board
from harness.results.rows import Row
from harness.tasks.metric import Direction
from harness.text import printable

WIDTH = 8.5
"""Inches."""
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
LABEL_LINE = 36
STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
    "text.parse_math": False,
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
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # The page shows such characters in the browser's own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def as_svg(figure: Figure) -> str:
    """In base 64."""
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()


def panels(rows: int, columns: int, height: float, **sharing: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)


def row_panels(rows: Sequence[Row], columns: int, row_height: float) -> tuple[Figure, list[Axes]]:
    """Panels side by side, with one labelled line a row, so that no number of models crowds them."""
    labels = [wrapped(row.model) for row in rows]
    row_height = max(row_height, 0.15 * max(label.count("\n") + 1 for label in labels))
    figure, axes = panels(1, columns, 1.0 + row_height * len(rows))
    for each in axes:
        each.set_ylim(len(rows) - 0.4, -0.6)
        each.set_yticks(range(len(rows)), labels if each is axes[0] else [""] * len(rows))
        each.tick_params(axis="y", length=0)
        each.xaxis.set_major_locator(MaxNLocator(5))
        each.grid(axis="x")
    return figure, axes


def small_multiples(titles: Sequence[str], **sharing: Any) -> tuple[Figure, list[Axes]]:
    columns = min(len(titles), 4)
    rows = math.ceil(len(titles) / columns)
    figure, axes = panels(rows, columns, 0.7 + 1.55 * rows, **sharing)
    for each, title in zip(axes, titles, strict=False):
        each.set_title(wrapped(title, 104 // columns))
        each.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        each.yaxis.set_major_locator(MaxNLocator(4))
        each.grid(axis="y")
    for each in axes[len(titles) :]:
        each.remove()
    return figure, axes[: len(titles)]


def add_heading(figure: Figure, text: str) -> Bbox:
    """Write above a figure that is laid out already. Returns the page, in inches, that holds both."""
    heading = textwrap.fill(printable(text), 120)
    figure.text(0.01, 1, heading, va="bottom", color=GREY)
    return Bbox.from_bounds(0, 0, WIDTH, figure.get_figheight() + 0.2 + 0.15 * heading.count("\n"))


def bars(axes: Axes, rows: Sequence[Row], series: Sequence[tuple[str, str, str]]) -> None:
    """Horizontal bars with their deviations, one for each row and (metric, name, colour)."""
    height = 0.8 / len(series)
    for index, (metric, name, colour) in enumerate(series):
        places = np.arange(len(rows)) - 0.4 + (index + 0.5) * height
        means, deviations = means_and_deviations(rows, metric)
        errors = {"elinewidth": 0.7, "ecolor": "#222222"}
        axes.barh(places, means, height, xerr=deviations, color=colour, label=name, error_kw=errors)
    axes.set_xlim(left=0)
    axes.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=min(len(series), 3),
        columnspacing=1,
        handlelength=1,
    )


def means_and_deviations(rows: Sequence[Row], metric: str) -> tuple[np.ndarray, np.ndarray]:
    """NaN, which draws nothing, where a row lacks the metric or has one run."""
    summaries = [row.metrics.get(metric) for row in rows]
    means, deviations = np.array([each[:2] if each else (None, None) for each in summaries], dtype=float).T
    return means, deviations


def axis_label(board: Board, metric: str, separator: str = " ") -> str:
    return directed(board.title_of(metric), board.metric(metric).direction, separator)


def directed(title: str, direction: Direction | None, separator: str = " ") -> str:
    goal = {"maximize": "(higher is better)", "minimize": "(lower is better)", None: ""}[direction]
    return f"{printable(title)}{separator}{goal}".strip()


def line_style(index: int) -> dict[str, Any]:
    """Thirty lines get thirty different pairs of colour and marker."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)], "markersize": 4}


def wrapped(label: str, width: int = LABEL_LINE) -> str:
    """A long label on several lines, broken between its settings where it can be."""
    label = printable(label)
    if len(label) <= width:
        return label
    return textwrap.fill(label.replace("[", " [").replace(",", ", "), width, break_on_hyphens=False)
