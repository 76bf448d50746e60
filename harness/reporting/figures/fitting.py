"""Measure and wrap text, and fit a figure around it. Every length is in inches."""

import math
import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedLocator, MaxNLocator, ScalarFormatter

from harness.messages import printable

SMALL = 7.5
"""Points. No text is smaller."""
LONGEST_LINE = 2.4
BREAKS = (r"(?<=[ ,])|(?=[\[+])", r"(?<=[_=/-])", "")
"""Where a line may end, best first: between words and settings, inside a setting, anywhere."""
MARGIN = 0.06
"""Inches, as are the other lengths here."""
HANDLE, HANDLE_GAP, COLUMN_GAP = 1.8, 0.5, 1.2
"""Of a legend, in ems."""


def page_width() -> float:
    return rcParams["figure.figsize"][0]


def page_height() -> float:
    return rcParams["figure.figsize"][1]


def text_width(text: str, size: float | None = None) -> float:
    ems = max(sum(map(_ems, line)) for line in text.split("\n"))
    return ems * (size or rcParams["font.size"]) / 72


def text_height(text: str, size: float | None = None) -> float:
    return (text.count("\n") + 1) * 1.25 * (size or rcParams["font.size"]) / 72


def wrapped(label: str, room: float | None = None, size: float | None = None) -> str:
    """On lines no wider than the room, which by default is that of a name beside a plot."""
    room = room or min(LONGEST_LINE, 0.44 * page_width())
    lines = [""]
    for piece in _pieces(printable(label), room, size):
        if lines[-1] and text_width((lines[-1] + piece).rstrip(), size) > room:
            lines.append("")
        lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)


def _pieces(text: str, room: float, size: float | None, level: int = 0) -> list[str]:
    if level == len(BREAKS) or text_width(text.rstrip(), size) <= room:
        return [text]
    parts = filter(None, re.split(BREAKS[level], text))
    return [piece for part in parts for piece in _pieces(part, room, size, level + 1)]


@cache
def _ems(character: str) -> float:
    """How far it moves the pen. Adding these up is far quicker than having Matplotlib set each line."""
    font = FontProperties(family=["DejaVu Sans"], size=100)
    around, bare = (
        text_to_path.get_text_width_height_descent(text, font, False)[0] for text in (f"|{character}|", "||")
    )
    return (around - bare) / 100


def legend(figure: Figure, entries: Sequence[tuple[Artist, str]] | None = None) -> None:
    """Above the panels, in as many columns as fit. By default it names whatever has a label."""
    if entries is None:
        found = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
        named = {label: handle for pairs in found for handle, label in pairs}
        entries = [(handle, label) for label, handle in named.items()]
    if not entries:
        return
    em, room = rcParams["font.size"] / 72, figure.get_figwidth() - 2 * MARGIN
    handle, gap = (HANDLE + HANDLE_GAP) * em, COLUMN_GAP * em
    labels = [wrapped(label, min(room, 4) - handle - gap) for _, label in entries]
    widths = [handle + text_width(label) + gap for label in labels]
    columns = len(labels) if sum(widths) <= room else max(1, int(room // max(widths)))
    figure.legend(
        [handle for handle, _ in entries],
        labels,
        ncols=math.ceil(len(labels) / math.ceil(len(labels) / columns)),
        loc="upper center",
        borderaxespad=0,
        handlelength=HANDLE,
        handletextpad=HANDLE_GAP,
        columnspacing=COLUMN_GAP,
    )


def lay_out(figure: Figure) -> None:
    """Place everything once and for all, so that each format shows the same and is drawn only once."""
    engine = figure.get_layout_engine()
    if not isinstance(engine, ConstrainedLayoutEngine):
        return
    grid = figure.axes[0].get_gridspec()
    rows, columns = grid.get_geometry() if grid else (1, 1)
    for axes in figure.axes:
        _rewrap(axes.yaxis.label, figure.get_figheight() / rows - 0.65)
        _spell_out_powers(axes)
    band = sum(each.get_window_extent().height for each in figure.legends) / figure.dpi

    def place(extra: float) -> None:
        figure.set_figheight(height := figure.get_figheight() + extra)
        engine.set(rect=(0, 0, 1, 1 - band / height))
        engine.execute(figure)

    place(band)
    shown = [axes for axes in figure.axes if axes.xaxis.get_visible()]
    ticks = [_fit_ticks(axes) for axes in shown]
    extras = [_fit_labels(axes, columns) + (extra or 0) for axes, extra in zip(shown, ticks, strict=True)]
    if any(extras) or any(extra is not None for extra in ticks):
        place(sum(max(extras[start : start + columns]) for start in range(0, len(extras), columns)))
    figure.set_layout_engine(None)


def _rewrap(text: Text, room: float) -> float:
    """Returns the height that it gained."""
    before = text.get_text()
    text.set_text("\n".join(wrapped(line, room) for line in before.split("\n")))
    return text_height(text.get_text()) - text_height(before)


def _fit_labels(axes: Axes, columns: int) -> float:
    """Matplotlib's layout makes room for the height of these, but never for their width."""
    box, page = axes.get_position(), axes.figure.bbox.width / axes.figure.dpi
    middle = (box.x0 + box.x1) / 2
    room = 2 * min(middle, 1 - middle) * page - 2 * MARGIN
    if columns > 1:
        room = min(room, box.width * page)
    return _rewrap(axes.xaxis.label, room) + _rewrap(axes.title, room)


def _spell_out_powers(axes: Axes) -> None:
    """A common factor, such as 1e-7, would stand in a corner where a label may be."""
    for axis in (axes.xaxis, axes.yaxis):
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            formatter.set_locs(list(axis.get_majorticklocs()))
            if formatter.get_offset():
                axis.set_major_formatter("{x:g}")


def _fit_ticks(axes: Axes) -> float | None:
    """Have fewer numbers, or turn names upright. Returns the height gained, or None if all was well."""
    if not _is_crowded(axes):
        return None
    locator, extra = axes.xaxis.get_major_locator(), 0.0
    if isinstance(locator, MaxNLocator):
        for bins in (4, 3, 2):
            locator.set_params(nbins=bins)
            if not _is_crowded(axes):
                return extra
    upright = isinstance(locator, FixedLocator)
    places, labels = zip(*_ticks(axes), strict=True)
    if upright:
        axes.tick_params(axis="x", labelrotation=90)
        extra = max(map(text_width, labels))
    for step in range(1, len(places) + 1):
        axes.set_xticks(places[::step], labels[::step])
        if not _is_crowded(axes, upright):
            break
    return extra


def _ticks(axes: Axes) -> list[tuple[float, str]]:
    places, (low, high) = list(axes.get_xticks()), sorted(axes.get_xlim())
    labels, slack = axes.xaxis.get_major_formatter().format_ticks(places), 1e-9 * (high - low)
    return [tick for tick in zip(places, labels, strict=True) if low - slack <= tick[0] <= high + slack]


def _is_crowded(axes: Axes, upright: bool = False) -> bool:
    extent, to_pixels = text_height if upright else text_width, axes.get_xaxis_transform().transform
    ticks = [(to_pixels((place, 0))[0] / axes.figure.dpi, label) for place, label in _ticks(axes)]
    return any(
        right - left < (extent(first) + extent(second)) / 2 + (0.01 if upright else MARGIN)
        for (left, first), (right, second) in pairwise(ticks)
    )
