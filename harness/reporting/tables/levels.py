"""Each method's test accuracy at one level of fairness."""

from typing import Any

import pandas as pd

from harness.reporting.boards import Board
from harness.reporting.stats.comparisons import PairedTests
from harness.reporting.tables.grids import Cell, Grid, Section, summary_cell
from harness.reporting.tables.standings import mark_notes
from harness.reporting.trade_offs import Curve, TradeOffs, on_validation
from harness.results.rows import Row
from harness.results.store import Store


def level_section(store: Store, trade_offs: TradeOffs) -> Section:
    board, choices = trade_offs.board, _choices(trade_offs)
    accuracy, fairness = board.headline
    reached = [(curve, row) for curve, row in choices if row]
    title, grids, notes = board.title_of(fairness, board.scope), [], []
    if reached:
        tests = PairedTests(store, Board(list(dict.fromkeys(row for _, row in reached))), [accuracy])
        marks, lines = tests.marks(accuracy), []
        for curve, row in reached:
            point, validated = curve.point_name(row), on_validation(row, fairness)
            cells = [
                summary_cell(row.metrics[accuracy], marks.get(row, ""), row in tests.board.best(accuracy)),
                summary_cell(row.metrics[fairness]),
            ]
            label = f"{row.variant.name}[{point}]" if point else row.model
            lines.append((label, [*cells, Cell(f"{validated:.4f}", value=validated)]))
        headers = [board.header(accuracy, board.scope), board.header(fairness, board.scope), "On validation"]
        grids = [
            Grid(
                f"Each method's most accurate setting with {title} at most {trade_offs.level:g}",
                headers,
                lines,
                explanations=[
                    *(board.metric(name).explanation for name in board.headline),
                    f"{title} there.",
                ],
            )
        ]
        notes = [
            *mark_notes(tests, {accuracy: marks}),
            "The setting is chosen on validation, so on the test it may miss the level.",
        ]
    if missed := [curve.name for curve, row in choices if not row]:
        notes.append(f"{title} is above {trade_offs.level:g} on validation for: {'; '.join(missed)}.")
    return Section(
        f"{board.title}, at one level of fairness",
        grids,
        notes,
        "Which method is the most accurate when all must be equally fair.",
    )


def level_frame(found: list[TradeOffs]) -> pd.DataFrame:
    """One line a method. `model` is the label of the chosen row, and is empty if none meets the level."""
    lines = []
    for trade_offs in found:
        board = trade_offs.board
        for curve, row in _choices(trade_offs):
            about = {"dataset": board.dataset, "protocol": board.protocol, "level": trade_offs.level}
            lines.append(
                {**about, "method": curve.name, "model": None} | (_values(board, row) if row else {})
            )
    return pd.DataFrame(lines)


def _values(board: Board, row: Row) -> dict[str, Any]:
    values: dict[str, Any] = {"model": row.model}
    for metric in board.headline:
        mean, std, _ = row.metrics[metric]
        values |= {metric: mean, f"{metric}_std": std, f"valid/{metric}": on_validation(row, metric)}
    return values


def _choices(trade_offs: TradeOffs) -> list[tuple[Curve, Row | None]]:
    """The most accurate first."""
    accuracy = trade_offs.board.headline[0]
    choices = [(curve, trade_offs.chosen(curve)) for curve in trade_offs.methods]
    return sorted(choices, key=lambda each: -each[1].metrics[accuracy].mean if each[1] else float("inf"))
