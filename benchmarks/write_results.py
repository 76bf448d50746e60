"""Write docs/results.md, the README's findings and its picture from the kept leaderboards.

python benchmarks/write_results.py
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

FOLDER = Path(__file__).parent / "results"
ROOT = FOLDER.parents[1]
FINDINGS = re.compile(r"(?<=<!-- findings -->\n).*(?=<!-- end of findings -->)", re.DOTALL)
NDCG, GAP, TOP_GAP = "full/ndcg_20", "full/weighted_gap_20", "full/weighted_gap_5"
SIMPLE = ("popularity", "recent-popularity", "recency", "itemknn", "ease", "tale")
DRAWN = {"The best simple rival": "#999999", "trend-ease": "#56B4E9", "trend-ease+calibrate": "#0072B2"}


class Kept:
    """One result. A metric is named with its scope, and a data set only where there are several."""

    def __init__(self, rows: list[dict[str, Any]], differences: Sequence[dict[str, Any]] = ()) -> None:
        self.rows, self.differences = rows, differences
        self.datasets = sorted({row["dataset"] for row in rows})

    def under(self, protocol: str) -> "Kept":
        return Kept(
            *(
                [line for line in lines if line["protocol"] == protocol]
                for lines in (self.rows, self.differences)
            )
        )

    def row(self, **fields: str | None) -> dict[str, Any]:
        return _only(self.rows, fields)

    def mean(self, model: str, metric: str, dataset: str | None = None) -> float:
        return self.row(model=model, dataset=dataset)["metrics"][metric]["mean"]

    def value(self, model: str, metric: str, dataset: str | None = None, digits: int = 3) -> str:
        found = self.row(model=model, dataset=dataset)["metrics"].get(metric)
        if not found:
            return "–"
        deviation = f"±{found['std']:.{digits}f}" if found["std"] else ""
        return _signed(f"{found['mean']:.{digits}f}{deviation}")

    def interval(self, model: str, metric: str, dataset: str | None = None) -> str:
        return "[{low:.3f}, {high:.3f}]".format(**self.row(model=model, dataset=dataset)["metrics"][metric])

    def accuracy_and_gaps(self, model: str, dataset: str) -> str:
        gaps = (f"{self.mean(model, metric, dataset):.1%}" for metric in (GAP, TOP_GAP))
        return ", ".join([self.value(model, NDCG, dataset), *gaps])

    def order(self, dataset: str) -> list[str]:
        models = [row["model"] for row in self.rows if row["dataset"] == dataset]
        return sorted(models, key=lambda model: -self.mean(model, NDCG, dataset))

    def rival(self, dataset: str) -> str:
        """Chosen on the test, which can only flatter it."""
        return next(model for model in self.order(dataset) if model in SIMPLE)

    def moves(self, other: "Kept", dataset: str) -> str:
        """The models whose places here and there are two or more apart."""
        here, there = self.order(dataset), other.order(dataset)
        places = ((model, here.index(model) + 1, there.index(model) + 1) for model in here)
        return ", ".join(
            f"`{model}` {first}→{second}" for model, first, second in places if abs(first - second) > 1
        )

    def difference(
        self, model: str, against: str, metric: str, dataset: str | None = None, sign: int = 1
    ) -> str:
        """With a sign of -1 it is `against` minus `model`."""
        found = _only(
            self.differences, {"model": model, "against": against, "metric": metric, "dataset": dataset}
        )
        low, high = sorted(sign * found[end] for end in ("low", "high"))
        is_fragile = low * high > 0 and found["verdict"] not in ("better", "worse")
        return _signed(f"{sign * found['difference']:+.3f} [{low:.3f}, {high:.3f}]") + "‡" * is_fragile

    def table(self, columns: dict[str, str]) -> str:
        """Best first by the first column, and with each row's source if they differ."""
        has_sources, first = len({row["source"] for row in self.rows}) > 1, next(iter(columns.values()))
        lines = [["Model", *columns, "Code"], ["---"] * (len(columns) + 2)]
        for row in sorted(self.rows, key=lambda row: -row["metrics"][first]["mean"]):
            name = f"`{row['model']}`†" if row["runs_at_epoch_cap"] else f"`{row['model']}`"
            lines.append(
                [name, *(self.value(row["model"], metric) for metric in columns.values()), row["source"]]
            )
        return "\n".join(f"| {' | '.join(line if has_sources else line[:-1])} |" for line in lines)


def read_kept(name: str) -> Kept:
    return Kept(**json.loads((FOLDER / f"{name}.json").read_text()))


def _only(lines: Sequence[dict[str, Any]], fields: dict[str, str | None]) -> dict[str, Any]:
    (found,) = (line for line in lines if all(value in (None, line[key]) for key, value in fields.items()))
    return found


def _signed(text: str) -> str:
    return text.replace("-", "−")


def pages() -> dict[Path, str]:
    templates = Environment(loader=FileSystemLoader(FOLDER), undefined=StrictUndefined, trim_blocks=True)
    templates.filters |= {"percent": "{:.0%}".format, "plain": "{:.3f}".format, "count": "{:,}".format}
    kept = {path.stem: read_kept(path.stem) for path in FOLDER.glob("*.json")}
    results, findings = (
        templates.get_template(f"{name}.md.j2").render(kept) + "\n" for name in ("results", "findings")
    )
    readme = FINDINGS.sub(lambda _: findings, (ROOT / "README.md").read_text())
    return {ROOT / "docs" / "results.md": results, ROOT / "README.md": readme}


def draw_headline(rising: Kept) -> None:
    figure = Figure((8.5, 3.3), layout="constrained")
    accuracy, gap = figure.subplots(1, 2, sharey=True)
    for axes, metric, title in (
        (accuracy, NDCG, "Accuracy: NDCG@20 (higher is better)"),
        (gap, GAP, "Unfairness: weighted gap@20 (lower is better)"),
    ):
        for shift, (name, colour) in zip((-0.27, 0, 0.27), DRAWN.items(), strict=True):
            means = [
                rising.mean(name if name in rising.order(log) else rising.rival(log), metric, log)
                for log in rising.datasets
            ]
            bars = axes.barh(
                [place + shift for place in range(len(means))], means, 0.27, color=colour, label=name
            )
            axes.bar_label(bars, fmt="{:.1%}" if axes is gap else "{:.3f}", fontsize=7.5, padding=2)
        axes.margins(x=0.1)
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    accuracy.set_yticks(
        range(len(rising.datasets)),
        [f"{log}\n(rival: {rising.rival(log)})" for log in rising.datasets],
        fontsize=8.5,
    )
    accuracy.invert_yaxis()
    gap.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(*gap.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(ROOT / "docs" / "images" / "headline.png", dpi=130)


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
    draw_headline(read_kept("rising").under("live"))
