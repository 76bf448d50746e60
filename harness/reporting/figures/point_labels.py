"""Name the points of a scatter plot without one name covering another."""

import math
from collections.abc import Collection, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from harness.reporting.figures.fitting import MARGIN, lay_out
from harness.reporting.figures.lettering import SMALL, text_height, text_width, wrapped

DISTANCES = np.arange(5, 240, 7)
"""From a point to its label, in typographic points. The nearest free place wins."""
ANGLES = np.radians([45, 315, 135, 225, 90, 270, 25, 335, 155, 205, 65, 295, 115, 245, 0, 180])
"""Level lines come last: before a number, one reads as a minus sign."""
STEPS = (DISTANCES[:, None, None] * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])).reshape(-1, 2)
CLEARANCE = 2
MOST_COVERED = 0.16
"""The share of the plot that names may cover. More would hide the points."""

Place = tuple[np.ndarray, np.ndarray]
"""The middle of a label, and the end of the line to it."""


def label_points(axes: Axes, points: np.ndarray, labels: Sequence[str], values: Collection[int] = ()) -> None:
    """Label the first `len(labels)` points. It freezes the layout, so call it last.

    Where the names do not fit, the points get numbers and a key. The labels at `values` stay as they are.
    """
    figure = axes.get_figure(root=True)
    assert figure is not None
    lay_out(figure)
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    centres, frame = axes.transData.transform(points), axes.get_window_extent()
    texts, key = [wrapped(label, size=SMALL) for label in labels], list[str]()
    places = _places(centres, texts, frame)
    covered = sum(_size(text).prod() for text in texts) / (frame.width * frame.height)
    if covered > MOST_COVERED or any(place is None for place in places):
        for index, label in enumerate(labels):
            if index not in values:
                key.append(label)
                texts[index] = str(len(key))
        places = _places(centres, texts, frame)
    to_data = axes.transData.inverted()
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0}
    for point, text, place in zip(points, texts, places, strict=False):
        if place is not None:
            (x, y), end = to_data.transform(place)
            axes.text(x, y, text, fontsize=SMALL, ha="center", va="center", zorder=5, bbox=backing)
            axes.plot(*np.transpose([point, end]), color="#333333", linewidth=0.4, zorder=2)
    if key:
        _add_key(figure, axes, key)


def _size(text: str) -> np.ndarray:
    return 72 * np.array([text_width(text, SMALL), text_height(text, SMALL)])


def _places(centres: np.ndarray, texts: Sequence[str], frame: Bbox) -> list[Place | None]:
    taken = np.hstack([centres - 2 * CLEARANCE, centres + 2 * CLEARANCE])
    places: list[Place | None] = []
    for centre, text in zip(centres, texts, strict=False):
        half = _size(text) / 2
        middles = centre + STEPS + np.sign(STEPS.round(6)) * half
        low, high = middles - half, middles + half
        covers = ((low[:, None] < taken[:, 2:]) & (high[:, None] > taken[:, :2])).all(axis=2).any(axis=1)
        free = ~covers & (low - CLEARANCE >= frame.min).all(axis=1) & (high <= frame.max).all(axis=1)
        best = int(np.argmax(free))
        places.append((middles[best], centre + STEPS[best]) if free[best] else None)
        if free[best]:
            taken = np.vstack([taken, [*(low[best] - CLEARANCE), *(high[best] + CLEARANCE)]])
    return places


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
