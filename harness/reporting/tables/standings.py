"""Lay out one board's leaderboard: its columns, marks and notes."""

from collections.abc import Iterator, Sequence

from harness.reporting.boards import Board, Requests
from harness.reporting.stats.comparisons import PairedTests
from harness.reporting.stats.draws import SHUFFLES
from harness.reporting.stats.samples import Null, read_nulls
from harness.reporting.summary import summarise
from harness.reporting.tables.grids import CAP_MARK, Cell, Grid, Section, count_cell, summary_cell
from harness.reporting.tables.notes import (
    cap_notes,
    cost_notes,
    mark_legend,
    reference_notes,
    run_notes,
    settings_notes,
    untested_notes,
)
from harness.results.rows import Row
from harness.results.store import Store
from harness.settings import as_list
from harness.tasks.base import BEST
from harness.tasks.layout import Panel

COUNTS = {"Runs": "Runs behind the means.", "Failed": "Runs left out."}
NULL_COLUMNS = [
    "The gap on the test.",
    "95% of the gaps with shuffled groups.",
    "Under 0.05 is beyond chance.",
]


def standings(
    store: Store,
    board: Board,
    metric: Requests = None,
    sort: str | type | None = None,
    by_period: bool = False,
    also: Requests = None,
) -> Section:
    """The board's usual columns, or those of `metric`. Those of `sort` and `also` are always shown."""
    panels = board.panels(board.resolve(metric))
    shown = [column for panel in panels for column in panel.metrics]
    extra = [column for column in board.resolve([*as_list(sort), *as_list(also)]) if column not in shown]
    panels[0] = panels[0]._replace(chosen=[*panels[0].chosen, *extra])
    shown += extra
    tests = PairedTests(store, board, [*shown, *board.headline])
    nulls = {name: by_row for name, by_row in read_nulls(store, board, shown).items() if by_row}
    order = board.resolve(sort or board.newest.accuracy_metric)
    grids = [_grid(tests, panel, order) for panel in panels]
    grids += [_null_grid(board, name, by_row) for name, by_row in nulls.items()]
    notes = [*mark_legend([tests], shown), *cap_notes(board.rows), *_column_notes(board, shown, bool(nulls))]
    if by_period:
        periods = period_section(store, board, panels[0])
        grids, notes = [*grids, *periods.grids], list(dict.fromkeys([*periods.notes, *notes]))
    if not all(map(board.is_cost, shown)):
        notes += [*untested_notes(tests, shown), *reference_notes(tests), *board.layout.notes()]
    notes += [*cost_notes(board, shown), *run_notes(board)]
    return Section(board.title, grids, notes, summarise(tests), settings_notes(board.rows))


def metric_cells(tests: PairedTests, metric: str) -> dict[Row, Cell]:
    """Of the rows that have it."""
    board, marks, best = tests.board, tests.marks(metric), tests.board.best(metric)
    return {
        row: summary_cell(row.metrics[metric], board.decimals(metric), marks.get(row, ""), row in best)
        for row in board.having(metric)
    }


def _grid(tests: PairedTests, panel: Panel, order: list[str]) -> Grid:
    board, lines = tests.board, []
    columns = [metric_cells(tests, metric) for metric in panel.metrics]
    counts = list(COUNTS) if any(row.failed for row in board.rows) else ["Runs"]
    for row in board.rows:
        runs = _qualified(board, row) if panel.scope == BEST else len(row.finished)
        counted = {"Runs": runs, "Failed": len(row.failed)}
        cells = [column.get(row, Cell()) for column in columns]
        lines.append((row.model, [*cells, *(count_cell(counted[name]) for name in counts)]))
    return Grid(
        "The cost of a run" if all(map(board.is_cost, panel.metrics)) else panel.caption,
        [*(board.header(column, panel.scope) for column in panel.metrics), *counts],
        lines,
        groups=[*panel.groups.values(), *[""] * len(counts)],
        explanations=[*_explanations(board, panel), *(COUNTS[name] for name in counts)],
        sorted_by=next((place for place, column in enumerate(panel.metrics) if column in order), None),
        marks={row.model: CAP_MARK for row in board.rows if row.runs_at_epoch_cap},
    )


def _null_grid(board: Board, name: str, nulls: dict[Row, Null]) -> Grid:
    lines = []
    for row, null in nulls.items():
        observed, decimals = row.metrics[name].mean, board.decimals(name)
        cells = [
            Cell(f"{observed:.{decimals}f}", value=observed),
            Cell(f"{null.low:.{decimals}f} to {null.high:.{decimals}f}", value=null.high),
        ]
        lines.append((row.model, [*cells, Cell(f"{null.p_value:.3f}", value=null.p_value)]))
    return Grid(
        f"{board.title_of(name, board.scope)} against chance",
        ["Measured", "By chance", "p"],
        lines,
        explanations=NULL_COLUMNS,
    )


def period_section(store: Store, board: Board, panel: Panel) -> Section:
    """Each test period is tested by itself. There are no grids unless there are several."""
    periods, grids, tested = board.newest.facts.periods, [], []
    metrics = [metric for metric in panel.metrics if not board.is_cost(metric)]
    headers = [board.header(metric, panel.scope) for metric in metrics]
    groups, explanations = (
        [panel.groups[metric] for metric in metrics],
        [board.metric(metric).explanation for metric in metrics],
    )
    for number, facts in enumerate(periods if len(periods) > 1 else []):
        if not (alone := board.in_period(number)).rows:
            continue
        tested.append(tests := PairedTests(store, alone, metrics))
        columns = [metric_cells(tests, metric) for metric in metrics]
        lines = [(row.model, [column.get(row, Cell()) for column in columns]) for row in alone.rows]
        caption = f"Test period {number + 1}: {facts.dates}, {facts.evaluated_users:,} users"
        grids.append(Grid(caption, headers, lines, groups, explanations))
    summary = "The same columns for each test period alone, to show whether a lead holds in all of them."
    return Section(board.title, grids, mark_legend(tested, metrics), summary)


def _explanations(board: Board, panel: Panel) -> list[str]:
    return [board.metric(column).explanation for column in panel.metrics]


def _qualified(board: Board, row: Row) -> int:
    return sum(BEST + board.newest.accuracy_metric in record.metrics for record in row.finished)


def _column_notes(board: Board, shown: Sequence[str], has_nulls: bool) -> Iterator[str]:
    explained = [*board.resolve(board.layout.explained), *board.asked.values(), *filter(board.is_cost, shown)]
    metrics = [board.metric(name) for name in shown if name in explained]
    yield from dict.fromkeys(f"{each.title}: {each.explanation}" for each in metrics if each.explanation)
    if has_nulls:
        yield (
            f"By chance: where 95% of {SHUFFLES} shuffles of the groups among the users fall. "
            "p is the share of shuffles that are at least as large."
        )
    if any(column.startswith(BEST) for column in shown):
        missed = [
            f"{row.model} ({len(row.finished) - _qualified(board, row)} of {len(row.finished)} runs)"
            for row in board.rows
            if row.first.trains and _qualified(board, row) < len(row.finished)
        ]
        if missed:
            yield f"No epoch was accurate enough to qualify as best: {', '.join(missed)}."
