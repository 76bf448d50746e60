"""Stored results as pandas frames."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from harness.reporting.boards import Board, Names, check_metrics, make_boards, select_rows
from harness.reporting.stats.comparisons import BEST
from harness.reporting.tables.differences import compare_boards, comparison_frame
from harness.results.rows import Row
from harness.results.store import Store
from harness.settings import as_list


def leaderboard(
    out: Path | str = "runs",
    *,
    dataset: Names = None,
    protocol: Names = None,
    model: Names = None,
    suite: Names = None,
    sort: str | None = None,
    against: str | None = None,
    metric: Names = None,
) -> pd.DataFrame:
    """One line a row, best first within each data set and protocol, with the columns of `rows_frame`.

    A filter takes one name or several. `metric` keeps only those metrics. With `against` the frame is
    that of `compare`.
    """
    store = Store(out)
    boards = read_boards(store, dataset, protocol, model, suite, sort, against)
    if against is not None:
        return comparison_frame(compare_boards(store, boards, against, metric))
    return rows_frame((row for board in boards for row in board.rows), chosen_metrics(boards, metric))


def compare(
    out: Path | str = "runs",
    against: str = BEST,
    *,
    metric: Names = None,
    dataset: Names = None,
    protocol: Names = None,
    model: Names = None,
    suite: Names = None,
) -> pd.DataFrame:
    """Each model minus `against`, on the accuracy and fairness metrics or on `metric`.

    `low` and `high` bound the 95% interval of `difference`. `p_holm` is corrected over the models of one
    data set, protocol and metric. `deviation_ratio` compares the deviations across runs.
    """
    return leaderboard(
        out, dataset=dataset, protocol=protocol, model=model, suite=suite, against=against, metric=metric
    )


def rows_frame(rows: Iterable[Row], metrics: list[str] | None = None) -> pd.DataFrame:
    """Each metric's mean under its own name, and its deviation under `<name>_std`."""
    lines = []
    for row in rows:
        line = describe_row(row)
        for name in row.metrics if metrics is None else metrics:
            if summary := row.metrics.get(name):
                line |= {
                    name: summary.mean,
                    f"{name}_std": float("nan") if summary.std is None else summary.std,
                }
        lines.append(line)
    return pd.DataFrame(lines)


def describe_row(row: Row) -> dict[str, Any]:
    return {
        "dataset": row.dataset,
        "protocol": row.protocol,
        "model": row.model,
        "runs": len(row.finished),
        "failed": len(row.failed),
        "evaluated_users": row.first.facts["evaluated_users"],
        "generated": bool(row.first.facts.get("generated")),
        "repeat": row.first.repeat,
        "search_trials": row.search_trials,
        "stale": row.stale,
    }


def read_boards(
    store: Store,
    dataset: Names = None,
    protocol: Names = None,
    model: Names = None,
    suite: Names = None,
    sort: str | None = None,
    against: str | None = None,
) -> list[Board]:
    if model and against not in (None, BEST):
        model = [*as_list(model), *as_list(against)]
    return make_boards(select_rows(store, dataset, protocol, model, suite), sort)


def chosen_metrics(boards: list[Board], metric: Names) -> list[str] | None:
    """The full names of the asked-for metrics, or None for all of them."""
    check_metrics(boards, metric)
    return list(dict.fromkeys(name for board in boards for name in board.resolve(metric))) or None
