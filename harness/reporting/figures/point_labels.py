"""Name the points of a scatter plot without one name covering another."""

import io
import math
from collections.abc import Collection, Sequence
from contextlib import redirect_stdout

import numpy as np
import textalloc
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.reporting.figures.fitting import MARGIN, SMALL, lay_out, text_height, text_width, wrapped

MOST_COVERED = 0.16
"""The share of the plot that names may cover. More would hide the points."""


def label_points(axes: Axes, points: np.ndarray, labels: Sequence[str], values: Collection[int] = ()) -> None:
    """Label the first `len(labels)` points. It freezes the layout, so call it last.

    Where the names do not fit, the points get numbers and a key. The labels at `values` stay as they are.
    """
    figure = axes.get_figure(root=True)
    assert figure is not None
    lay_out(figure)
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    texts, frame = [wrapped(label, size=SMALL) for label in labels], axes.get_window_extent()
    area = sum(text_width(text, SMALL) * text_height(text, SMALL) for text in texts) * figure.dpi**2
    if area <= MOST_COVERED * frame.width * frame.height:
        drawn, all_fit = _place(axes, points, texts)
        if all_fit:
            return
        for artist in drawn:
            artist.remove()
    key = []
    for index, label in enumerate(labels):
        if index not in values:
            key.append(label)
            texts[index] = str(len(key))
    _place(axes, points, texts)
    if key:
        _add_key(figure, axes, key)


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


def _add_key(figure: Figure, axes: Axes, names: list[str]) -> None:
    """Below the plot, which keeps its size."""
    width, height = figure.get_size_inches()
    indent, room = text_width(f"{len(names)}  ", SMALL), width - 2 * MARGIN
    widest = min(2.6, indent + max(text_width(name, SMALL) for name in names) + 2 * MARGIN)
    columns = max(1, int(room // widest))
    texts = [wrapped(name, room / columns - indent - MARGIN, SMALL) for name in names]
    length = math.ceil(len(texts) / columns)
    heights = [text_height(text, SMALL) + 0.02 for text in texts]
    extra = max(sum(heights[start : start + length]) for start in range(0, len(texts), length)) + 2 * MARGIN
    box, total = axes.get_position(), height + extra
    figure.set_figheight(total)
    axes.set_position((box.x0, (box.y0 * height + extra) / total, box.width, box.height * height / total))
    for index, text in enumerate(texts):
        column = index // length
        x = MARGIN + column * room / columns + indent
        y = (extra - MARGIN - sum(heights[column * length : index])) / total
        figure.text((x - 0.06) / width, y, str(index + 1), fontsize=SMALL, ha="right", va="top")
        figure.text(x / width, y, text, fontsize=SMALL, va="top")
