"""A table as text, which the terminal, Markdown, LaTeX and HTML all draw."""

from dataclasses import dataclass, field

from harness.results.rows import Summary
from harness.tasks.directions import direction

DASH = "–"
ARROWS = {"maximize": "↑", "minimize": "↓", None: ""}

_TITLES = {
    "accuracy": "Accuracy",
    "auroc": "AUROC",
    "eo_gap": "EO gap",
    "eo_gap_floor": "Floor",
    "rhr": "rHR",
    "rnd": "rND",
    "t2h_top1": "T2H first",
    "t2h_gap_20": "T2H gap@20",
}
_AT_CUTOFF = {
    "hr": "HR",
    "ndcg": "NDCG",
    "prec": "PREC",
    "coverage": "Coverage",
    "gini": "Gini",
    "exposure": "Exposure",
}
GROUP_TITLES = {"fat": "FaT", "t2h": "T2H", "sfh": "SfH"}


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


def metric_title(metric: str, prefix: str = "") -> str:
    """`sampled/hr_20` as `sampled HR@20`, or as `HR@20` when `sampled/` is the understood prefix."""
    *scopes, name = metric.removeprefix(prefix).split("/")
    family, _, rest = name.partition("_")
    cutoff, _, group = rest.partition("_")
    if name in _TITLES:
        name = _TITLES[name]
    elif family in _AT_CUTOFF:
        name = f"{_AT_CUTOFF[family]}@{cutoff} {GROUP_TITLES.get(group, group)}".strip()
    return " ".join([*scopes, name])


def metric_header(metric: str, prefix: str = "") -> str:
    return metric_title(metric, prefix) + ARROWS[direction(metric)]
