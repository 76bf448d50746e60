"""A table as text, which the terminal, Markdown, LaTeX and HTML all draw."""

from dataclasses import dataclass, field

from harness.results.rows import Summary

DASH = "–"
CAP_MARK = "†"
"""After a row whose best epoch was its last."""


@dataclass(frozen=True)
class Cell:
    text: str = DASH
    deviation: str = ""
    mark: str = ""
    value: float | None = None
    """What a sortable column sorts by."""
    is_best: bool = False


@dataclass(frozen=True)
class Grid:
    caption: str
    headers: list[str]
    lines: list[tuple[str, list[Cell]]]
    """A model's label, and one cell a header."""
    groups: list[str] = field(default_factory=list)
    """What stands above each header, such as `Accuracy` or a data set, if anything does."""
    explanations: list[str] = field(default_factory=list)
    """Of each header, for the page."""
    sorted_by: int | None = None
    marks: dict[str, str] = field(default_factory=dict)
    """What follows a model's label."""


@dataclass(frozen=True)
class Section:
    title: str
    grids: list[Grid]
    notes: list[str] = field(default_factory=list)
    summary: str = ""
    """What the page says before the table."""
    settings: list[str] = field(default_factory=list)
    """Sentences that give the rows' settings."""


def summary_cell(summary: Summary | None, decimals: int, mark: str = "", is_best: bool = False) -> Cell:
    if summary is None:
        return Cell()
    deviation = "" if summary.std is None else f"{summary.std:.{decimals}f}"
    return Cell(f"{summary.mean:.{decimals}f}", deviation, mark, summary.mean, is_best)


def count_cell(count: int) -> Cell:
    return Cell(str(count), value=count)
