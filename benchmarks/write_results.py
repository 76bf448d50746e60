"""Write docs/results.md, the README's findings and its picture from the kept leaderboards.

python benchmarks/write_results.py
"""

import json
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

FOLDER = Path(__file__).parent / "results"
ROOT = FOLDER.parents[1]
FINDINGS = re.compile(r"(?<=<!-- findings -->\n).*(?=<!-- end of findings -->)", re.DOTALL)
DRAWN = {"ease": "#999999", "trend-ease+calibrate": "#0072B2"}


class Kept:
    """One result. A metric is named with its scope, and a data set only where there are several."""

    def __init__(self, name: str) -> None:
        content = json.loads((FOLDER / f"{name}.json").read_text())
        self.rows, self.differences = content["rows"], content.get("differences", [])
        self.datasets = list(dict.fromkeys(row["dataset"] for row in self.rows))

    def row(self, **fields: str | None) -> dict[str, Any]:
        return _only(self.rows, fields)

    def mean(self, model: str, metric: str, dataset: str | None = None) -> float:
        return self.row(model=model, dataset=dataset)["metrics"][metric]["mean"]

    def value(self, model: str, metric: str, dataset: str | None = None, digits: int = 3) -> str:
        found = self.row(model=model, dataset=dataset)["metrics"].get(metric)
        if not found:
            return "–"
        deviation = f" ± {found['std']:.{digits}f}" if found["std"] else ""
        return _signed(f"{found['mean']:.{digits}f}{deviation}")

    def difference(self, model: str, against: str, metric: str, dataset: str | None = None) -> str:
        found = _only(
            self.differences, {"model": model, "against": against, "metric": metric, "dataset": dataset}
        )
        is_fragile = found["low"] * found["high"] > 0 and found["verdict"] not in ("better", "worse")
        return _signed("{difference:+.3f} [{low:.3f}, {high:.3f}]".format(**found)) + "‡" * is_fragile

    def table(self, columns: dict[str, str], dataset: str | None = None) -> str:
        lines = [["Model", *columns, "Runs"], ["---"] * (len(columns) + 2)]
        for row in self.rows:
            if dataset in (None, row["dataset"]):
                cells = [self.value(row["model"], metric, dataset) for metric in columns.values()]
                lines.append(
                    [f"`{row['model']}`" + " †" * bool(row["runs_at_epoch_cap"]), *cells, str(row["runs"])]
                )
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _only(lines: list[dict[str, Any]], fields: dict[str, str | None]) -> dict[str, Any]:
    (found,) = (line for line in lines if all(value in (None, line[key]) for key, value in fields.items()))
    return found


def _signed(text: str) -> str:
    return text.replace("-", "−")


def pages() -> dict[Path, str]:
    templates = Environment(loader=FileSystemLoader(FOLDER), undefined=StrictUndefined, trim_blocks=True)
    templates.filters |= {"percent": "{:.0%}".format, "plain": "{:.3f}".format, "count": "{:,}".format}
    kept = {path.stem: Kept(path.stem) for path in FOLDER.glob("*.json")}
    results, findings = (
        templates.get_template(f"{name}.md.j2").render(kept) + "\n" for name in ("results", "findings")
    )
    readme = FINDINGS.sub(lambda _: findings, (ROOT / "README.md").read_text())
    return {ROOT / "docs" / "results.md": results, ROOT / "README.md": readme}


def draw_headline(rising: Kept) -> None:
    figure = Figure((8.5, 2.9), layout="constrained")
    accuracy, gap = figure.subplots(1, 2, sharey=True)
    for axes, metric, title in (
        (accuracy, "full/ndcg_20", "Accuracy: NDCG@20 (higher is better)"),
        (gap, "full/demand_gap_20", "Fairness: demand gap (lower is better)"),
    ):
        for shift, (model, colour) in zip((-0.2, 0.2), DRAWN.items(), strict=True):
            means = [rising.mean(model, metric, dataset) for dataset in rising.datasets]
            axes.barh([place + shift for place in range(len(means))], means, 0.4, color=colour, label=model)
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    accuracy.set_yticks(range(len(rising.datasets)), rising.datasets)
    accuracy.invert_yaxis()
    gap.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(*gap.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(ROOT / "docs" / "images" / "headline.png", dpi=130)


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
    draw_headline(Kept("rising"))
