"""An audit's findings as tables of text, for the terminal and for the page."""

import pandas as pd

from harness.audit.findings import REFERENCES, WHOLE_LOG, Audit

MOST_GROUPS = 30


def audit_tables(result: Audit) -> dict[str, pd.DataFrame]:
    """By caption."""
    tables = {}
    if len(result.groups):
        groups = shown_groups(result, MOST_GROUPS)
        cut = f" (the {len(groups)} largest groups)" * (len(groups) < len(result.groups))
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
    if len(result.worst_served):
        worst = result.worst_served.rename(columns=lambda name: name.replace("_", " ")).round(1)
        tables[f"The {result.protected_line['title']} items that are served worst"] = worst
    if result.metrics:
        cutoff = next(k for k in (20, 15, 10, 5, 1) if f"full/hr_{k}" in result.metrics)
        fairness = ("rhr", "rnd") if result.protocol == "paper" else ("demand_gap_20",)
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
