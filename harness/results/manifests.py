"""What the output folder remembers about suites and searches, beside their trials."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel

from harness.results.record import FORMAT_VERSION
from harness.tasks.metric import Direction

TRADE_OFF = "trade-off"
"""The kind of plot that holds a trade-off setting's rows or, without a setting, a search's front."""
GRID = "grid"


class Skip(BaseModel):
    """A row of a suite that cannot run, and why."""

    dataset: str
    protocol: str
    model: str
    reason: str


class Plot(BaseModel):
    """A figure that a suite asks the report for, and the trials that it shows."""

    kind: str
    setting: str | None = None
    """The swept model or data setting."""
    second: str | None = None
    """A grid's other setting."""
    keys: list[str] = []
    base: dict[str, str] = {}
    """The trials at a sweep's base value, each with the name of its line."""


class DataRecipe(BaseModel):
    """How a split was made. Paths count from the output folder."""

    source: str | None
    """None for a frame."""
    settings: dict[str, Any]


class SuiteRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    keys: list[str] = []
    """Every final trial that the suite has asked for in this folder."""
    searches: list[str] = []
    skipped: list[Skip] = []
    plots: list[Plot] = []
    fairness_level: float | None = None
    names: dict[str, str] = {}
    """What it calls its rows, by the keys of their trials."""
    named_at: float = 0.0
    data: dict[str, DataRecipe] = {}
    """By the hash of the prepared data."""

    def merged(self, newer: "SuiteRecord") -> "SuiteRecord":
        plots: dict[tuple[str | None, ...], Plot] = {}
        for plot in (*self.plots, *newer.plots):
            merged = plots.setdefault((plot.kind, plot.setting, plot.second), plot.model_copy())
            merged.keys, merged.base = _union(merged.keys, plot.keys), merged.base | plot.base
        skipped = {
            (skip.dataset, skip.protocol, skip.model): skip for skip in (*self.skipped, *newer.skipped)
        }
        kept_names = {key: name for key, name in self.names.items() if key not in newer.keys}
        return SuiteRecord(
            name=self.name,
            keys=_union(self.keys, newer.keys),
            searches=_union(self.searches, newer.searches),
            skipped=list(skipped.values()),
            plots=list(plots.values()),
            fairness_level=self.fairness_level if newer.fairness_level is None else newer.fairness_level,
            names=kept_names | newer.names,
            named_at=max(self.named_at, newer.named_at),
            data=self.data | newer.data,
        )

    def without(self, successors: Mapping[str, list[str]]) -> "SuiteRecord":
        """Each of these trials is gone, and leaves its place to its successors."""

        def renamed(names: dict[str, str]) -> dict[str, str]:
            inherited = {new: name for key, name in names.items() for new in successors.get(key, [])}
            return inherited | {key: name for key, name in names.items() if key not in successors}

        plots = [
            plot.model_copy(update={"keys": _replaced(plot.keys, successors), "base": renamed(plot.base)})
            for plot in self.plots
        ]
        changes = {"keys": _replaced(self.keys, successors), "names": renamed(self.names), "plots": plots}
        return self.model_copy(update=changes)


class Candidate(BaseModel):
    """One proposal of a search."""

    number: int
    settings: dict[str, Any]
    """The searched settings only."""
    keys: list[str]
    """One trial a seed."""
    state: Literal["complete", "pruned", "failed"]
    values: list[float] | None = None
    """The objectives on validation, as means over the seeds."""
    error: str | None = None


class Selection(BaseModel):
    """A candidate that was taken from the first `budget`, and a row's repeats with its settings."""

    budget: int
    number: int
    keys: list[str]


class SearchRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    id: str
    dataset: str
    protocol: str
    model: str
    objectives: list[str]
    directions: list[Direction]
    titles: list[str] = []
    space: dict[str, Any]
    optuna_version: str
    candidates: list[Candidate] = []
    front: list[int] = []
    """The numbers of the candidates that no other one dominates."""
    selections: list[Selection] = []
    """The last is the latest choice. Others are earlier ones, the rest of a tested front, and inheritors'."""

    def without(self, successors: Mapping[str, list[str]]) -> "SearchRecord":
        selections = [
            each.model_copy(update={"keys": _replaced(each.keys, successors)}) for each in self.selections
        ]
        return self.model_copy(update={"selections": selections})


def _replaced(keys: list[str], successors: Mapping[str, list[str]]) -> list[str]:
    return list(dict.fromkeys(new for key in keys for new in successors.get(key, [key])))


def _union(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))
