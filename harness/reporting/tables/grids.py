"""A table as text, which the terminal, Markdown, LaTeX and HTML all draw."""

from dataclasses import dataclass, field

from harness.results.rows import Summary

DASH = "–"


@dataclass(frozen=True)
class Cell:
    text: str = DASH
    deviation: str = ""
    mark: str = ""
    value: float | None = None
    """What a sortable column sorts by."""


@dataclass(frozen=True)
class Grid:
    caption: str
    headers: list[str]
    lines: list[tuple[str, list[Cell]]]
    """A model's label, and one cell a header."""


@dataclass(frozen=True)
class Section:
    title: str
    grids: list[Grid]
    notes: list[str] = field(default_factory=list)


def summary_cell(summary: Summary | None, mark: str = "") -> Cell:
    if summary is None:
        return Cell()
    deviation = "" if summary.std is None else f"{summary.std:.4f}"
    return Cell(f"{summary.mean:.4f}", deviation, mark, summary.mean)


def count_cell(count: int) -> Cell:
    return Cell(str(count), value=count)
