"""Which rows of a sweep belong on one line, and the lines of accuracy against fairness."""

import math
import statistics
from dataclasses import dataclass
from typing import Any

from harness.errors import InputError
from harness.reporting.boards import Board
from harness.results.manifests import TRADE_OFF, Plot, SuiteRecord
from harness.results.rows import Row
from harness.results.store import Store
from harness.results.versions import group_by


def plotted_rows(plot: Plot, rows: list[Row]) -> list[Row]:
    keys = {*plot.keys, *plot.base}
    return [row for row in rows if row.finished and not keys.isdisjoint(row.keys)]


def is_base(row: Row, plot: Plot) -> bool:
    return not row.keys.isdisjoint(plot.base)


def value_of(row: Row, setting: str | None) -> Any:
    return (row.first.data_settings | row.first.settings).get(setting or "")


def swept_values(rows: list[Row], setting: str | None) -> list[Any]:
    values = [same[0] for same in group_by((value_of(row, setting) for row in rows), repr)]
    return sorted(
        (value for value in values if value is not None), key=lambda value: (isinstance(value, str), value)
    )


def lines_of(rows: list[Row], plot: Plot) -> dict[str, list[Row]]:
    """One line a model, unless it has two rows at one value: then one for each set of its other settings."""

    def name_of(row: Row) -> str:
        return next((plot.base[key] for key in sorted(row.keys & plot.base.keys())), row.variant.name)

    def place(row: Row) -> str:
        return repr([value_of(row, plot.setting), value_of(row, plot.second)])

    lines: dict[str, list[Row]] = {}
    for same in group_by(rows, lambda row: (name_of(row), row.code_mark)):
        varied = [row for row in same if not row.keys.isdisjoint(plot.keys)]
        # A searched base can land on a value that the sweep has too.
        same = [row for row in same if row in varied or place(row) not in map(place, varied)]
        others = {row: _other_settings(row, plot) for row in same}
        differing: list[str] = []
        if len(set(map(place, same))) < len(same):
            keys = dict.fromkeys(key for settings in others.values() for key in settings)
            differing = [key for key in keys if len({repr(each.get(key)) for each in others.values()}) > 1]
        for row in same:
            details = ",".join(f"{key}={others[row].get(key)}" for key in differing)
            name = f"{name_of(row)}[{details}]" if details else name_of(row)
            lines.setdefault(name + row.code_mark, []).append(row)
    order = [*swept_values(rows, plot.setting), None]
    return {
        name: sorted(line, key=lambda row: order.index(value_of(row, plot.setting)))
        for name, line in lines.items()
    }


def _other_settings(row: Row, plot: Plot) -> dict[str, Any]:
    record = row.first
    origin = {"repeat": record.repeat, "data": record.fingerprint[:6], "code": record.code_hash[:6]}
    settings = record.data_settings | record.settings | origin
    return {key: value for key, value in settings.items() if key not in (plot.setting, plot.second)}


@dataclass(frozen=True)
class Curve:
    name: str
    rows: list[Row]
    setting: str | None = None
    """What varies along it. None for a search's front, and for a method with one row."""

    def point_name(self, row: Row) -> str:
        if self.setting:
            return f"{self.setting}={row.first.settings[self.setting]:g}"
        return row.model.removeprefix(row.variant.name).strip("[]") if len(self.rows) > 1 else ""


@dataclass(frozen=True)
class TradeOffs:
    board: Board
    curves: list[Curve]
    level: float
    """The most that the fairness metric may be."""
    origin: str = "the one asked for"

    @classmethod
    def of(cls, store: Store, board: Board, level: float | None = None) -> "TradeOffs":
        """Unless a suite states the level, it is the median over the curves' points, on validation."""
        rows, joined, stated = _comparable(board), SuiteRecord(name=""), []
        for suite in store.suites():
            if plots := [plot for plot in suite.plots if plot.kind == TRADE_OFF and plotted_rows(plot, rows)]:
                joined = joined.merged(SuiteRecord(name="", plots=plots))
                stated.append(suite.fairness_level)
        curves = [curve for plot in joined.plots for curve in _curves(plot, plotted_rows(plot, rows))]
        values = [on_validation(row, board.headline[1]) for curve in curves for row in curve.rows]
        median = float(f"{statistics.median(values or [0]):.2g}")
        if level is not None:
            return cls(board, curves, level)
        if levels := [each for each in stated if each is not None]:
            return cls(board, curves, levels[0], "the suite's")
        return cls(board, curves, median, "the median of the curves' points on validation, as none was given")

    @property
    def methods(self) -> list[Curve]:
        """The curves, and each other row as a curve of one point."""
        on_curves = {row for curve in self.curves for row in curve.rows}
        return [
            *self.curves,
            *(Curve(row.marked, [row]) for row in _comparable(self.board) if row not in on_curves),
        ]

    def is_met(self, row: Row) -> bool:
        """On the test."""
        return row.metrics[self.board.headline[1]].mean <= self.level

    def chosen(self, curve: Curve) -> Row | None:
        """The most accurate of its rows that meet the level. No test value has a part in this."""
        accuracy, fairness = self.board.headline
        fair = [row for row in curve.rows if on_validation(row, fairness) <= self.level]
        return max(
            fair,
            key=lambda row: (on_validation(row, accuracy), -on_validation(row, fairness), row.model),
            default=None,
        )


def at_level(store: Store, boards: list[Board], level: float) -> list[TradeOffs]:
    if not 0 <= level < math.inf:
        raise InputError(f"The fairness level is a value of the fairness metric, 0 or more, not {level}.")
    if not (found := [TradeOffs.of(store, board, level) for board in boards if _comparable(board)]):
        raise InputError("None of these rows has a fairness metric on both validation and test.")
    return found


def on_validation(row: Row, metric: str) -> float:
    return statistics.fmean(record.validation[metric] for record in row.finished)


def _comparable(board: Board) -> list[Row]:
    rows = board.having(*board.headline) if len(board.headline) == 2 else []
    return [
        row for row in rows if all(each.validation.keys() >= set(board.headline) for each in row.finished)
    ]


def _curves(plot: Plot, rows: list[Row]) -> list[Curve]:
    if plot.setting:
        lines = lines_of(rows, plot)
        return [Curve(f"{name} by {plot.setting}", line, plot.setting) for name, line in lines.items()]
    fronts = group_by(rows, lambda row: (row.variant.name, row.code_mark))
    return [
        Curve(
            f"{front[0].variant.name}, searched{front[0].code_mark}",
            sorted(front, key=lambda row: on_validation(row, Board(rows).headline[1])),
        )
        for front in fronts
    ]
