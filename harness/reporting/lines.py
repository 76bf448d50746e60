"""Which rows of a suite's plot belong on one line."""

from typing import Any

from harness.reporting.boards import Board
from harness.results.manifests import Plot
from harness.results.rows import Row
from harness.results.versions import group_by


def plotted_rows(plot: Plot, rows: list[Row]) -> list[Row]:
    keys = set(plot.keys)
    return [row for row in rows if row.finished and any(record.key in keys for record in row.records)]


def value_of(row: Row, plot: Plot) -> Any:
    return (row.first.data_settings | row.first.settings).get(plot.setting or "")


def swept_values(board: Board, plot: Plot) -> list[Any]:
    values = [same[0] for same in group_by((value_of(row, plot) for row in board.rows), repr)]
    return sorted(value for value in values if value is not None)


def lines_of(board: Board, plot: Plot) -> dict[str, list[Row]]:
    """One line a model, unless it has two rows at one value: then one for each set of its other settings."""
    lines: dict[str, list[Row]] = {}
    for rows in group_by(board.rows, lambda row: row.variant.name):
        others = {row: _other_settings(row, plot) for row in rows}
        differing: list[str] = []
        if len({repr(value_of(row, plot)) for row in rows}) < len(rows):
            keys = dict.fromkeys(key for settings in others.values() for key in settings)
            differing = [key for key in keys if len({repr(each.get(key)) for each in others.values()}) > 1]
        for row in rows:
            details = ",".join(f"{key}={others[row].get(key)}" for key in differing)
            lines.setdefault(row.variant.name + (details and f"[{details}]"), []).append(row)
    order = [*swept_values(board, plot), None]
    return {
        name: sorted(rows, key=lambda row: order.index(value_of(row, plot))) for name, rows in lines.items()
    }


def _other_settings(row: Row, plot: Plot) -> dict[str, Any]:
    record = row.first
    settings = (
        record.data_settings | record.settings | {"repeat": record.repeat, "data": record.fingerprint[:6]}
    )
    return {key: value for key, value in settings.items() if key != plot.setting}
