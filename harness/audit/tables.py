"""An audit's findings as tables of text, for the terminal and the page."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from harness.audit.findings import REFERENCES, WHOLE_LOG, Audit

MOST_GROUPS = 30
SHARE, POINTS = "{:.1f}% [{:.1f}, {:.1f}]", "{:+.1f} [{:+.1f}, {:+.1f}]"


class Table(NamedTuple):
    caption: str
    explanation: str
    cells: pd.DataFrame


def audit_tables(result: Audit) -> list[Table]:
    tables = list(_group_tables(result)) if len(result.groups) else []
    if len(result.worst_served):
        tables.append(
            Table(
                f"The {result.protected_line['title']} items that are served worst",
                "An item's places count the lists that show it. Its places by demand are what it would get "
                "if its group had its share, split by recent events. The shortfall is the difference.",
                result.worst_served.rename(columns=lambda name: name.replace("_", " ")).round(1),
            )
        )
    if result.metrics:
        tables.append(_accuracy_table(result))
    if result.nulls:
        tables.append(_user_group_table(result))
    return tables


def _group_tables(result: Audit) -> Iterator[Table]:
    groups = shown_groups(result, MOST_GROUPS)
    cut = f" (the {len(groups)} largest groups)" if len(groups) < len(result.groups) else ""
    is_forecast, names = result.protocol == WHOLE_LOG, pd.DataFrame({"group": groups["title"]})
    demand = "expected demand" if is_forecast else "demand"
    shares = {
        "items": groups["items"],
        "catalogue": groups["catalogue"].map("{:.1%}".format),
        demand: _intervals(groups, "demand", SHARE),
        "exposure": _intervals(groups, "exposure", SHARE),
    }
    forecast = (
        " Expected demand is what the same kind of item drew in the last period. Its interval comes from "
        "how wrong that forecast was in earlier periods."
    )
    yield Table(
        f"Shares of the catalogue, of {demand} and of the top {result.k}, with 95% intervals{cut}",
        "Exposure is a group's share of the places in the lists." + (forecast if is_forecast else ""),
        names.assign(**shares),
    )
    yield Table(
        "Exposure gaps in points (negative: starved)",
        "Exposure minus each of the other two shares, in percentage points.",
        names.assign(**{f"minus {key}": _intervals(groups, f"{key}_gap", POINTS) for key in REFERENCES}),
    )
    overall = "" if result.weighted_gap is None else f": the weighted gap is {result.weighted_gap:.1%}"
    weighted = {
        "exposure": _intervals(groups, "weighted_exposure", SHARE),
        "minus demand": _intervals(groups, "weighted_gap", POINTS),
    }
    yield Table(
        f"With higher places counting more{overall}",
        "People look at the top of a list, so here the first place counts twice as much as the third. The "
        "weighted gap is the share of this exposure that would have to change group to match demand.",
        names.assign(**weighted),
    )


def _accuracy_table(result: Audit) -> Table:
    cutoff = next(k for k in (result.k, 20, 15, 10, 5, 1) if f"full/hr_{k}" in result.metrics)
    fairness = ("rhr", "rnd") if result.protocol == "paper" else (f"weighted_gap_{cutoff}",)
    names = [f"full/{name}" for name in (f"hr_{cutoff}", f"ndcg_{cutoff}", f"prec_{cutoff}", *fairness)]
    lines = [(name, f"{result.metrics[name]:.4f}") for name in names if name in result.metrics]
    return Table(
        f"On the held-out events of {result.evaluated_users:,} users",
        "How well the lists foresaw what people chose, from 0 to 1. hr is the share of a user's choices that "
        "were in their list, ndcg counts those more the higher they stood, and prec is the share of the "
        "places that were chosen. Any others measure unfairness, and lower is better.",
        pd.DataFrame(lines, columns=["metric", "value"]),
    )


def _user_group_table(result: Audit) -> Table:
    lines = [(name, f"{value:.4f}", "", "") for name, value in result.metrics.items() if "_users_" in name]
    for name, null in result.nulls.items():
        by_chance = f"{null['low']:.4f} to {null['high']:.4f}"
        lines.append((name, f"{result.metrics[name]:.4f}", by_chance, f"{null['p_value']:.3f}"))
    return Table(
        "By user group",
        "The same for each group of users, and their differences. By chance is what shuffling the users "
        "among the groups gives, and a p below 0.05 means that chance seldom gives as much.",
        pd.DataFrame(lines, columns=["metric", "measured", "by chance", "p"]),
    )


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
