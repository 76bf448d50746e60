"""Each method's test accuracy at one level of fairness."""

from dataclasses import replace
from typing import Any

import pandas as pd

from harness.reporting.stats.comparisons import PairedTests
from harness.reporting.tables.grids import Cell, Grid, Section, summary_cell
from harness.reporting.tables.notes import mark_legend, names, untested_notes
from harness.reporting.tables.standings import metric_cells
from harness.reporting.trade_offs import Curve, TradeOffs, on_validation
from harness.results.rows import Row, Summary
from harness.results.store import Store


def level_section(store: Store, trade_offs: TradeOffs) -> Section:
    board, choices, level = trade_offs.board, _choices(trade_offs), trade_offs.level
    accuracy, fairness = board.headline
    reached = [(curve, row) for curve, row in choices if row]
    title, grids, notes = board.title_of(fairness, board.scope), [], []
    if reached:
        # A row that is unfairer than the level on the test has not won at that level.
        rivals = replace(board, rows=list(dict.fromkeys(row for _, row in reached if trade_offs.is_met(row))))
        tested = [PairedTests(store, rivals, [accuracy])] if rivals.rows else []
        marked, lines = metric_cells(tested[0], accuracy) if tested else {}, []
        for curve, row in reached:
            point, validated = curve.point_name(row), Summary(on_validation(row, fairness), None, 1)
            label = f"{row.variant.name}[{point}]" if point else row.model
            cells = [
                marked.get(row) or summary_cell(row.metrics[accuracy], board.decimals(accuracy)),
                *(
                    summary_cell(each, board.decimals(fairness))
                    for each in (row.metrics[fairness], validated)
                ),
                Cell("yes" if trade_offs.is_met(row) else "no"),
            ]
            lines.append((label + row.code_mark, cells))
        headers = [
            *(board.header(name, board.scope) for name in board.headline),
            "On validation",
            "Level met",
        ]
        explanations = [board.metric(name).explanation for name in board.headline]
        caption = f"Each method's most accurate setting with {title} at most {level:g} on validation"
        grids = [
            Grid(caption, headers, lines, explanations=[*explanations, f"{title} there.", "On the test."])
        ]
        notes = [
            *mark_legend(tested, [accuracy]),
            "Only the rows that meet the level on the test too are compared.",
        ]
        notes += [note for tests in tested for note in untested_notes(tests, [accuracy])]
    notes.append(f"The level, {level:g}, is {trade_offs.origin}.")
    if missed := [curve.name for curve, row in choices if not row]:
        notes.append(f"{title} is above it on validation for: {'; '.join(missed)}.")
    return Section(
        f"{board.title}, at {title} of {level:g} or less",
        grids,
        [*notes, *_passed_over(trade_offs, choices)],
        "Which method is the most accurate when all must meet one level of fairness.",
    )


def _passed_over(trade_offs: TradeOffs, choices: list[tuple[Curve, Row | None]]) -> list[str]:
    """Where a reader of the curves, which show test values, would choose otherwise."""
    accuracy, rows = trade_offs.board.headline[0], []
    for curve, chosen in choices:
        best = max(
            filter(trade_offs.is_met, curve.rows), key=lambda row: row.metrics[accuracy].mean, default=None
        )
        if best and best is not chosen:
            rows.append(best)
    return (
        [f"Would do best at this level on the test, but validation did not choose it: {names(rows)}."]
        if rows
        else []
    )


def level_frame(found: list[TradeOffs]) -> pd.DataFrame:
    """One line a method. `model` is the label of the chosen row, and is empty if none meets the level."""
    lines = []
    for trade_offs in found:
        board = trade_offs.board
        for curve, row in _choices(trade_offs):
            about = {"dataset": board.dataset, "protocol": board.protocol, "level": trade_offs.level}
            lines.append(
                {**about, "method": curve.name, "model": None} | (_values(trade_offs, row) if row else {})
            )
    return pd.DataFrame(lines)


def _values(trade_offs: TradeOffs, row: Row) -> dict[str, Any]:
    values: dict[str, Any] = {"model": row.model}
    for metric in trade_offs.board.headline:
        mean, std, _ = row.metrics[metric]
        values |= {metric: mean, f"{metric}_std": std, f"valid/{metric}": on_validation(row, metric)}
    return values | {"level_met": trade_offs.is_met(row)}


def _choices(trade_offs: TradeOffs) -> list[tuple[Curve, Row | None]]:
    """Those that meet the level on the test first, and among them the most accurate."""
    accuracy = trade_offs.board.headline[0]

    def place(row: Row | None) -> tuple[bool, float]:
        return (not trade_offs.is_met(row), -row.metrics[accuracy].mean) if row else (True, float("inf"))

    choices = [(curve, trade_offs.chosen(curve)) for curve in trade_offs.methods]
    return sorted(choices, key=lambda each: place(each[1]))
