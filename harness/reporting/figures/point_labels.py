"""Name the points of a scatter plot without one name covering another."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

DISTANCES = np.arange(6, 330, 9)
"""From a point to its label, in typographic points. The nearest free place wins."""
ANGLES = np.radians([0, 180, 30, 150, 330, 210, 60, 120, 300, 240, 90, 270, 15, 165, 345, 195])
CLEARANCE = 2


def label_points(axes: Axes, points: np.ndarray, labels: Sequence[str]) -> None:
    """Label the first `len(labels)` points. It freezes the layout, so call it last."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.set_dpi(72)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    centres = axes.transData.transform(points)
    taken = np.hstack([centres - 2 * CLEARANCE, centres + 2 * CLEARANCE])
    directions = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
    steps = (DISTANCES[:, None, None] * directions).reshape(-1, 2)
    to_data = axes.transData.inverted()
    for centre, label in zip(centres, labels, strict=False):
        text = axes.text(0, 0, label, fontsize=7.5, ha="center", va="center", zorder=5)
        text.set_bbox({"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0})
        half = np.array(text.get_window_extent().size) / 2
        middles = centre + steps + np.sign(steps.round(6)) * half
        boxes = np.hstack([middles - half, middles + half])
        best = int(np.argmin(_collisions(boxes, taken, axes.get_window_extent())))
        text.set_position(tuple(to_data.transform(middles[best])))
        taken = np.vstack([taken, boxes[best] + np.array([-1, -1, 1, 1]) * CLEARANCE])
        line = to_data.transform([centre, centre + steps[best]])
        axes.plot(*line.T, color="#333333", linewidth=0.4, zorder=2, scalex=False, scaley=False)


def _collisions(boxes: np.ndarray, taken: np.ndarray, frame: Bbox) -> np.ndarray:
    overlaps = (boxes[:, None, :2] < taken[:, 2:]).all(axis=2) & (boxes[:, None, 2:] > taken[:, :2]).all(
        axis=2
    )
    outside = (boxes[:, :2] < frame.min).any(axis=1) | (boxes[:, 2:] > frame.max).any(axis=1)
    return overlaps.sum(axis=1) + outside * len(taken)
