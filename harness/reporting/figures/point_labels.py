"""Name the points of a scatter plot without one name covering another."""

import io
import itertools
import math
from collections.abc import Collection, Sequence
from contextlib import redirect_stdout
from typing import NamedTuple

import numpy as np
import textalloc
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.reporting.figures.fitting import (
    MARGIN,
    SMALL,
    lay_out,
    page_height,
    page_width,
    text_height,
    text_width,
    wrapped,
)

MOST_LABELS = 40
MOST_COVERED = 0.16
"""The share of the plot that names may cover. More would hide the points."""


def label_points(axes: Axes, points: np.ndarray, labels: Sequence[str], values: Collection[int] = ()) -> int:
    """Label the first points, and return how many. It freezes the layout, so call it last.

    Where the names do not fit, the points get numbers and a key. The labels at `values` stay as they are.
    """
    figure = axes.get_figure(root=True)
    assert figure is not None
    lay_out(figure)
    labels = labels[:MOST_LABELS]
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    texts, frame = [wrapped(label, size=SMALL) for label in labels], axes.get_window_extent()
    area = sum(text_width(text, SMALL) * text_height(text, SMALL) for text in texts) * figure.dpi**2
    if area <= MOST_COVERED * frame.width * frame.height:
        drawn, all_fit = _place(axes, points, texts)
        if all_fit:
            return len(labels)
        for artist in drawn:
            artist.remove()
    key: list[str] = []
    for index, label in enumerate(labels):
        if index in values:
            continue
        if figure.get_figheight() + _Key.of([*key, label]).height > page_height():
            texts = texts[:index]
            break
        key.append(label)
        texts[index] = str(len(key))
    _place(axes, points, texts)
    if key:
        _Key.of(key).add_below(figure, axes)
    return len(texts)


def _place(axes: Axes, points: np.ndarray, texts: list[str]) -> tuple[list[Artist], bool]:
    """Draw the texts that there is room for. Returns what was drawn, and whether that is all of them."""
    x, y = points.T
    with redirect_stdout(io.StringIO()):  # It prints when nothing fits.
        _, _, placed, lines = textalloc.allocate(
            axes,
            x[: len(texts)],
            y[: len(texts)],
            texts,
            x_scatter=x,
            y_scatter=y,
            margin=0.015,
            textsize=SMALL,
            min_distance=0.02,
            max_distance=0.8,
            nbr_candidates=1000,
            draw_all=False,
            linecolor="#333333",
            linewidth=0.4,
            va="bottom",
            zorder=5,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0},
        )
    return [each for each in (*placed, *lines) if each], all(placed)


class _Key(NamedTuple):
    columns: list[list[str]]
    indent: float
    column_width: float

    @classmethod
    def of(cls, names: list[str]) -> "_Key":
        indent, room = text_width(f"{len(names)}  ", SMALL), page_width() - 2 * MARGIN
        widest = min(2.6, indent + max(text_width(name, SMALL) for name in names) + 2 * MARGIN)
        count = max(1, int(room // widest))
        texts = [wrapped(name, room / count - indent - MARGIN, SMALL) for name in names]
        length = math.ceil(len(texts) / count)
        return cls(
            [texts[start : start + length] for start in range(0, len(texts), length)], indent, room / count
        )

    @property
    def height(self) -> float:
        return max(sum(map(_line_height, column)) for column in self.columns) + 2 * MARGIN

    def add_below(self, figure: Figure, axes: Axes) -> None:
        """The plot keeps its size."""
        width, height = figure.get_size_inches()
        box, total, numbers = axes.get_position(), height + self.height, itertools.count(1)
        figure.set_figheight(total)
        bottom = (box.y0 * height + self.height) / total
        axes.set_position((box.x0, bottom, box.width, box.height * height / total))
        for place, column in enumerate(self.columns):
            x, y = MARGIN + place * self.column_width + self.indent, self.height - MARGIN
            for text in column:
                figure.text(
                    (x - 0.06) / width, y / total, str(next(numbers)), fontsize=SMALL, ha="right", va="top"
                )
                figure.text(x / width, y / total, text, fontsize=SMALL, va="top")
                y -= _line_height(text)


def _line_height(text: str) -> float:
    return text_height(text, SMALL) + 0.02
