"""Stored results as pandas frames."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from harness.errors import InputError
from harness.messages import slow_step
from harness.reporting.boards import Board, Requests, make_boards
from harness.reporting.filters import Names, named_rows, select_rows
from harness.reporting.on_request import with_metrics
from harness.reporting.stats.comparisons import BEST
from harness.reporting.stats.samples import read_nulls
from harness.reporting.tables.across import Across, across_tables
from harness.reporting.tables.differences import compare_boards, comparison_frame
from harness.reporting.tables.levels import level_frame
from harness.reporting.trade_offs import at_level
from harness.results.rows import Row, Summary
from harness.results.store import Store
from harness.settings import as_list

ACROSS_FACTS = {
    "runs": "Int64",
    "failed": "Int64",
    "search_trials": "Int64",
    "stale": "boolean",
    "generated": "boolean",
}
"""What a frame across data sets says of each row, in types that allow a gap."""


def leaderboard(
    out: Path | str = "runs",
    *,
    dataset: Names = None,
    protocol: Names = None,
    model: Names = None,
    suite: Names = None,
    row: Names = None,
    sort: str | type | None = None,
    against: str | None = None,
    metric: Requests = None,
    by_period: bool = False,
    fairness_level: float | None = None,
    across_datasets: bool = False,
) -> pd.DataFrame:
    """One line a row, best first within each data set and protocol, with the columns of `rows_frame`.

    A filter takes one name or several, and `row` takes exact labels in the order wanted. `metric` keeps only
    those metrics, and computes any that are not stored.
    With `against` the frame is that of `compare`, and with `fairness_level` it has a line a method.
    With `across_datasets` it has a line a configuration, and columns such as `ml-100k:full/ndcg_20`.
    """
    require_one_view(metric, against, fairness_level, across_datasets, by_period)
    store = Store(out)
    boards = read_boards(store, dataset, protocol, model, suite, sort, against, metric, row)
    if across_datasets:
        return across_frame(store, across_tables(boards, metric, sort, as_list(row)))
    if fairness_level is not None:
        return level_frame(at_level(store, boards, fairness_level))
    if against is not None:
        return comparison_frame(compare_boards(store, boards, against, metric))
    return rows_frame(store, boards, metric, by_period)


def compare(
    out: Path | str = "runs",
    against: str = BEST,
    *,
    metric: Requests = None,
    dataset: Names = None,
    protocol: Names = None,
    model: Names = None,
    suite: Names = None,
) -> pd.DataFrame:
    """Each model minus `against`, on the accuracy and fairness metrics or on `metric`.

    `low` and `high` bound the 95% interval of `difference`. `p_holm` is corrected over the `comparisons`
    of one data set, protocol and metric. `deviation_ratio` compares the deviations across runs.
    """
    return leaderboard(
        out, dataset=dataset, protocol=protocol, model=model, suite=suite, against=against, metric=metric
    )


def require_one_view(
    metric: Requests,
    against: str | None,
    fairness_level: float | None,
    across_datasets: bool,
    by_period: bool,
    published: bool = False,
) -> None:
    """Refuse options of which one would be ignored."""
    with_own_columns = {"--published": published, "--fairness-level": fairness_level is not None}
    others = {
        "--across-datasets": across_datasets,
        "--against": against is not None,
        "--by-period": by_period,
    }
    views = [flag for flag, is_asked in (others | with_own_columns).items() if is_asked]
    if len(views) > 1:
        raise InputError(f"Use {views[0]} without {' and '.join(views[1:])}: each is a table of its own.")
    if metric and any(with_own_columns.values()):
        raise InputError(f"{views[0]} has its own columns. Use it without --metric.")


@slow_step("Reading the results")
def read_boards(
    store: Store,
    dataset: Names = None,
    protocol: Names = None,
    model: Names = None,
    suite: Names = None,
    sort: str | type | None = None,
    against: str | None = None,
    metric: Requests = None,
    row: Names = None,
) -> list[Board]:
    if model and against not in (None, BEST):
        model = [*as_list(model), *as_list(against)]
    boards = make_boards(
        named_rows(select_rows(store, dataset, protocol, model, suite), as_list(row), against)
    )
    requests = [*as_list(metric), *as_list(None if sort == "model" else sort)]
    return [
        board.sorted_by(sort) if sort else board.in_order(as_list(row))
        for board in with_metrics(store, boards, requests)
    ]


def row_entries(store: Store, boards: Sequence[Board], metric: Requests = None) -> list[dict[str, Any]]:
    """Each row as JSON, with all its metrics or those that were asked for."""
    entries = []
    for board in boards:
        chosen = board.resolve(metric) if metric else None
        nulls = read_nulls(store, board, sorted(board.measured) if chosen is None else chosen)
        for row in board.rows:
            metrics = _summaries(row.metrics, chosen)
            for name, by_row in nulls.items():
                if row in by_row:
                    metrics[name]["null"] = by_row[row]._asdict()
            failures = [{"seed": record.seed, "error": record.error} for record in row.failed]
            periods = [_summaries(period, chosen) for period in row.periods]
            entries.append(
                describe_row(row)
                | {"settings": row.settings, "runs_at_epoch_cap": row.runs_at_epoch_cap}
                | {"failures": failures, "metrics": metrics, "periods": periods}
            )
    return entries


def rows_frame(
    store: Store, boards: Sequence[Board], metric: Requests = None, by_period: bool = False
) -> pd.DataFrame:
    """Each metric's mean under its own name, its deviation as `<name>_std` and a null as `<name>_null_*`."""
    lines = []
    for entry in row_entries(store, boards, metric):
        metrics, periods, *_ = map(
            entry.pop, ("metrics", "periods", "failures", "settings", "runs_at_epoch_cap")
        )
        for number, values in enumerate((periods or [metrics]) if by_period else [metrics], 1):
            lines.append(entry | ({"period": number} if by_period else {}) | _flat(values))
    return pd.DataFrame(lines)


def across_entries(store: Store, tables: Sequence[Across]) -> list[dict[str, Any]]:
    """Each line as JSON, with its row's entry under each data set that has one."""
    entries = []
    for table in tables:
        found: dict[str, dict[str, Any]] = {label: {} for label in table.lines}
        for entry in row_entries(store, table.boards, list(table.columns)):
            model, dataset, _ = map(entry.pop, ("model", "dataset", "protocol"))
            found[model][dataset] = entry
        protocol = table.boards[0].protocol
        entries += [{"protocol": protocol, "model": label, "datasets": each} for label, each in found.items()]
    return entries


def across_frame(store: Store, tables: Sequence[Across]) -> pd.DataFrame:
    """The metrics of `rows_frame` and then `ACROSS_FACTS`, each as `<data set>:<column>`."""
    lines, metrics, facts = [], dict[str, dict[str, None]](), dict[str, str]()
    for entry in across_entries(store, tables):
        for dataset, row in entry.pop("datasets").items():
            values = {f"{dataset}:{name}": value for name, value in _flat(row["metrics"]).items()}
            metrics.setdefault(dataset, {}).update(dict.fromkeys(values))
            facts |= {f"{dataset}:{name}": kind for name, kind in ACROSS_FACTS.items()}
            entry |= values | {f"{dataset}:{name}": row[name] for name in ACROSS_FACTS}
        lines.append(entry)
    columns = [column for dataset in sorted(metrics) for column in metrics[dataset]]
    return pd.DataFrame(lines, columns=["protocol", "model", *columns, *sorted(facts)]).astype(facts)


def describe_row(row: Row) -> dict[str, Any]:
    return {
        "dataset": row.dataset,
        "protocol": row.protocol,
        "model": row.model,
        "runs": len(row.finished),
        "failed": len(row.failed),
        "evaluated_users": row.first.facts.evaluated_users,
        "scored_share": row.first.facts.scored_share,
        "generated": row.first.facts.generated,
        "repeat": row.first.repeat,
        "search_trials": row.search_trials,
        "stale": row.stale,
    }


def _flat(metrics: dict[str, dict[str, Any]]) -> dict[str, float]:
    line: dict[str, float] = {}
    for name, each in metrics.items():
        line |= {name: each["mean"], f"{name}_std": float("nan") if each["std"] is None else each["std"]}
        line |= {f"{name}_null_{key}": value for key, value in each.get("null", {}).items()}
    return line


def _summaries(metrics: dict[str, Summary], chosen: list[str] | None) -> dict[str, dict[str, Any]]:
    names = metrics if chosen is None else [name for name in chosen if name in metrics]
    return {name: {"mean": metrics[name].mean, "std": metrics[name].std} for name in names}
