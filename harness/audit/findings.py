"""What an audit found, and that as tables of text for the terminal and the page."""

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from harness.errors import InputError, unknown_name

WHOLE_LOG = "none"
REFERENCES = ("demand", "catalogue")
MOST_GROUPS = 30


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
        if self.protected is None:
            raise InputError(f"No threshold can be checked. {self.summary}")
        if (line := self.protected_line) is None:
            return 0.0
        return -float(line[f"{self.usable_reference(reference)}_gap"])

    def usable_reference(self, reference: str) -> str:
        """The catalogue stands in where demand is unknown, so that a threshold can still fail."""
        line = self.protected_line
        return "catalogue" if line is not None and math.isnan(line["demand"]) else reference


def audit_tables(result: Audit) -> dict[str, pd.DataFrame]:
    """By caption."""
    tables = {}
    if len(result.groups):
        groups = shown_groups(result, MOST_GROUPS)
        cut = f" (the {len(groups)} largest groups)" if len(groups) < len(result.groups) else ""
        demand = "expected demand" if result.protocol == WHOLE_LOG else "demand"
        shares = pd.DataFrame({"group": groups["title"], "items": groups["items"]})
        shares["catalogue"] = groups["catalogue"].map("{:.1%}".format)
        shares[demand], shares["exposure"] = (
            _intervals(groups, key, "{:.1f}% [{:.1f}, {:.1f}]") for key in ("demand", "exposure")
        )
        tables[f"Shares of the catalogue, of {demand} and of the top {result.k}, with 95% intervals{cut}"] = (
            shares
        )
        gaps = {
            f"minus {key}": _intervals(groups, f"{key}_gap", "{:+.1f} [{:+.1f}, {:+.1f}]")
            for key in REFERENCES
        }
        tables["Exposure gaps in points (negative: starved)"] = pd.DataFrame(
            {"group": groups["title"], **gaps}
        )
        weighted = {
            "group": groups["title"],
            "exposure": _intervals(groups, "weighted_exposure", "{:.1f}% [{:.1f}, {:.1f}]"),
            "minus demand": _intervals(groups, "weighted_gap", "{:+.1f} [{:+.1f}, {:+.1f}]"),
        }
        overall = "" if result.weighted_gap is None else f": the weighted gap is {result.weighted_gap:.1%}"
        tables[f"With higher places counting more{overall}"] = pd.DataFrame(weighted)
    if len(result.worst_served):
        worst = result.worst_served.rename(columns=lambda name: name.replace("_", " ")).round(1)
        tables[f"The {result.protected_line['title']} items that are served worst"] = worst
    if result.metrics:
        cutoff = next(k for k in (result.k, 20, 15, 10, 5, 1) if f"full/hr_{k}" in result.metrics)
        fairness = ("rhr", "rnd") if result.protocol == "paper" else (f"weighted_gap_{cutoff}",)
        names = [f"full/{name}" for name in (f"hr_{cutoff}", f"ndcg_{cutoff}", f"prec_{cutoff}", *fairness)]
        shown = {name: [f"{result.metrics[name]:.4f}"] for name in names if name in result.metrics}
        tables[f"On the held-out events of {result.evaluated_users:,} users"] = pd.DataFrame(shown)
    if result.nulls:
        lines = [
            (name, f"{value:.4f}", "", "") for name, value in result.metrics.items() if "_users_" in name
        ]
        lines += [
            (
                name,
                f"{result.metrics[name]:.4f}",
                f"{null['low']:.4f} to {null['high']:.4f}",
                f"{null['p_value']:.3f}",
            )
            for name, null in result.nulls.items()
        ]
        tables["By user group"] = pd.DataFrame(lines, columns=["metric", "measured", "by chance", "p"])
    return tables


def shown_groups(result: Audit, most: int) -> pd.DataFrame:
    """The protected group and the largest others, in their own order."""
    sizes = (
        result.groups["items"].astype(float).mask(result.groups["group"] == result.protected, float("inf"))
    )
    return result.groups.loc[sizes.nlargest(most).index.sort_values()]


def _intervals(groups: pd.DataFrame, key: str, pattern: str) -> pd.Series:
    bounds = 100 * groups[[key, f"{key}_low", f"{key}_high"]]
    return bounds.apply(
        lambda line: "unknown" if line.isna().any() else pattern.format(*line), axis="columns"
    )
