"""Measure and wrap text. Every length is in inches."""

import re
from functools import cache

from matplotlib import rcParams
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from harness.messages import printable

SMALL = 7.5
"""Points. No text is smaller."""
LONGEST_LINE = 2.4
BREAKS = (r"(?<=[ ,])|(?=[\[+])", r"(?<=[_=/-])", "")
"""Where a line may end, best first: between words and settings, inside a setting, anywhere."""


def page_width() -> float:
    return rcParams["figure.figsize"][0]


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
