"""What an audit found, and that as tables of text for the terminal and the page."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from harness.errors import InputError, unknown_name

WHOLE_LOG, END = "none", "end"
"""As in `--protocol none` and `--as-of end`, which mean the same."""
REFERENCES = ("demand", "catalogue")
Span = dict[str, str]


@dataclass
class Audit:
    dataset: str
    protocol: str
    generated: bool
    k: int
    listed_users: int
    evaluated_users: int = 0
    summary: str = ""
    """The finding in a plain sentence."""
    protected: str | None = None
    groups: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Each item group's share of exposure beside its shares of the catalogue and of demand."""
    worst_served: pd.DataFrame = field(default_factory=pd.DataFrame)
    trend: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The protected items' share of the events in each snapshot."""
    metrics: dict[str, float] = field(default_factory=dict)
    nulls: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each difference between user groups, what shuffling the groups gives."""
    notes: list[str] = field(default_factory=list)
    system: str = ""
    labeller: str = ""
    """What made the groups."""
    protected_word: str = ""
    as_of: str | None = None
    """When the lists were made: a time, or `end`. None under `paper`, which cuts each user's events."""
    history: Span | None = None
    """The `first` and `last` time of the events before the lists. None for a log without times."""
    judged: Span | None = None
    """The same for the events that give the demand. For a forecast, those are the history's last period."""
    active_users: int = 0
    """The users of those events. Every share is a mean over the ones who have a list."""
    problems: list[str] = field(default_factory=list)
    """Why the shares cannot be trusted."""
    verdict: str = ""
    next_step: str = ""
    passed: bool | None = None
    """None if no threshold was given."""
    failures: list[str] = field(default_factory=list)

    @property
    def dates(self) -> str:
        """The history and the judged events in a sentence."""
        if not (self.history and self.judged):
            return "The log has no times."
        history, judged = (span_text(each) for each in (self.history, self.judged))
        if self.protocol == WHOLE_LOG:
            return f"History: {history}. Nothing later is known, so demand is forecast from {judged}."
        by_user = ", each user's last" if self.protocol == "paper" else ""
        return f"History: {history}. Judged by the events of {judged}{by_user}."

    @property
    def weighted_gap(self) -> float | None:
        """The share of the places, weighted by rank, that would have to change group to match demand."""
        gaps = self.groups.get("weighted_gap")
        return None if gaps is None or len(gaps) < 2 or gaps.isna().any() else float(gaps.abs().sum() / 2)

    @property
    def protected_line(self) -> Any:
        """Its line of `groups`; None if there are too few such items."""
        lines = self.groups[self.groups["group"] == self.protected] if len(self.groups) else self.groups
        return lines.iloc[0] if len(lines) else None

    def shortfall(self, reference: str = "demand") -> float:
        """How far the protected items' exposure is below their share of `demand` or of the `catalogue`."""
        if reference not in REFERENCES:
            raise unknown_name("reference", reference, REFERENCES)
        if (line := self.protected_line) is None or math.isnan(gap := line[f"{reference}_gap"]):
            raise InputError(f"The shortfall is unknown. {self.summary}")
        return -float(gap)


def span_of(times: np.ndarray | None, chosen: np.ndarray) -> Span | None:
    """Of the chosen ones among times that are in order."""
    if times is None:
        return None
    first, last = pd.to_datetime(times[chosen][[0, -1]], utc=True)
    return {"first": first.isoformat(), "last": last.isoformat()}


def span_text(span: Span) -> str:
    """To the minute where it is under a week."""
    first, last = pd.Timestamp(span["first"]), pd.Timestamp(span["last"])
    if last - first < pd.Timedelta(days=7):
        return f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC"
    return f"{first:%Y-%m-%d} to {last:%Y-%m-%d}"
