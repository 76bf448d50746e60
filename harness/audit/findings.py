"""What an audit found."""

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from harness.errors import InputError, unknown_name

WHOLE_LOG = "none"
REFERENCES = ("demand", "catalogue")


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

    @property
    def protected_line(self) -> Any:
        """Its line of `groups`; None if there are too few such items."""
        lines = self.groups[self.groups["group"] == self.protected] if len(self.groups) else self.groups
        return lines.iloc[0] if len(lines) else None

    def shortfall(self, reference: str = "demand") -> float:
        """How far the protected items' exposure is below their share of `demand` or of the `catalogue`."""
        if reference not in REFERENCES:
            raise unknown_name("reference", reference, REFERENCES)
        if self.protected is None:
            raise InputError(f"No threshold can be checked. {self.summary}")
        if (line := self.protected_line) is None:
            return 0.0
        return -float(line[f"{self.usable_reference(reference)}_gap"])

    def usable_reference(self, reference: str) -> str:
        """The catalogue stands in where demand is unknown, so that a threshold can still fail."""
        line = self.protected_line
        return "catalogue" if line is not None and math.isnan(line["demand"]) else reference
