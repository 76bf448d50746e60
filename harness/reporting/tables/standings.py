"""Lay out one board's leaderboard: its columns, marks and notes."""

from collections.abc import Iterator, Sequence

from harness.reporting.boards import Board, Requests
from harness.reporting.stats.comparisons import TOP_MARK, UNSURE_MARK, PairedTests, has_one_seed
from harness.reporting.stats.samples import SHUFFLES, Null, read_nulls
from harness.reporting.summary import summarise
from harness.reporting.tables.grids import CAP_MARK, Cell, Grid, Section, count_cell, summary_cell
from harness.reporting.tables.notes import cap_notes, names, reference_notes, run_notes, settings_notes
from harness.results.rows import Row
from harness.results.store import Store
from harness.settings import as_list
from harness.tasks.base import BEST
from harness.tasks.layout import Panel

Marks = dict[str, dict[Row, str]]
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
    marks = {column: tests.marks(column) for column in shown}
    nulls = {name: by_row for name, by_row in read_nulls(store, board, shown).items() if by_row}
    order = board.resolve(sort or board.newest.accuracy_metric)
    grids = [_grid(board, panel, marks, order) for panel in panels]
    grids += [_null_grid(board, name, by_row) for name, by_row in nulls.items()]
    grids += period_grids(board, panels[0]) if by_period else []
    notes = [
        *mark_notes(tests, marks),
        *cap_notes(board.rows),
        *reference_notes(tests),
        *_column_notes(board, shown, bool(nulls)),
    ]
    notes += [*board.layout.notes(), *run_notes(board)]
    return Section(board.title, grids, notes, summarise(tests), settings_notes(board.rows))


def _grid(board: Board, panel: Panel, marks: Marks, order: list[str]) -> Grid:
    lines, best = [], {column: board.best(column) for column in panel.metrics}
    for row in board.rows:
        cells = [
            summary_cell(row.metrics.get(column), marks[column].get(row, ""), row in best[column])
            for column in panel.metrics
        ]
        runs = _qualified(board, row) if panel.scope == BEST else len(row.finished)
        lines.append((row.model, [*cells, count_cell(runs), count_cell(len(row.failed))]))
    return Grid(
        panel.caption,
        [*(board.header(column, panel.scope) for column in panel.metrics), *COUNTS],
        lines,
        groups=[*panel.groups.values(), *[""] * len(COUNTS)],
        explanations=[*_explanations(board, panel), *COUNTS.values()],
        sorted_by=next((place for place, column in enumerate(panel.metrics) if column in order), None),
        marks={row.model: CAP_MARK for row in board.rows if row.runs_at_epoch_cap},
    )


def _null_grid(board: Board, name: str, nulls: dict[Row, Null]) -> Grid:
    lines = []
    for row, null in nulls.items():
        observed = row.metrics[name].mean
        cells = [
            Cell(f"{observed:.4f}", value=observed),
            Cell(f"{null.low:.4f} to {null.high:.4f}", value=null.high),
        ]
        lines.append((row.model, [*cells, Cell(f"{null.p_value:.3f}", value=null.p_value)]))
    return Grid(
        f"{board.title_of(name, board.scope)} against chance",
        ["Measured", "By chance", "p"],
        lines,
        explanations=NULL_COLUMNS,
    )


def period_grids(board: Board, panel: Panel) -> Iterator[Grid]:
    periods = board.newest.facts.periods
    for number, facts in enumerate(periods if len(periods) > 1 else []):
        lines = [
            (row.model, [summary_cell(row.periods[number].get(column)) for column in panel.metrics])
            for row in board.rows
            if row.periods
        ]
        caption = f"Test period {number + 1}: {facts.dates}, {facts.evaluated_users:,} users"
        headers = [board.header(column, panel.scope) for column in panel.metrics]
        yield Grid(caption, headers, lines, list(panel.groups.values()), _explanations(board, panel))


def _explanations(board: Board, panel: Panel) -> list[str]:
    return [board.metric(column).explanation for column in panel.metrics]


def _qualified(board: Board, row: Row) -> int:
    return sum(BEST + board.newest.accuracy_metric in record.metrics for record in row.finished)


def mark_notes(tests: PairedTests, marks: Marks) -> list[str]:
    board, metric = tests.board, tests.board.newest.accuracy_metric
    used = {mark for by_row in marks.values() for mark in by_row.values()}
    notes = []
    if TOP_MARK in used:
        notes.append(f"{TOP_MARK} the best, and all that cannot be told from it (paired, Holm, 5%).")
    if UNSURE_MARK in used:
        notes.append(f"{UNSURE_MARK} behind the best, but with too few runs to be sure.")
    rivals = {name: board.rivals(name) for name in marks}
    if aside := {row: None for name in marks for row in board.having(name) if row not in rivals[name]}:
        notes.append(f"No rival for the fairest, as it knows nothing of the users: {names(aside)}.")
    rows = board.having(metric)
    if single := [row for row in rows if has_one_seed(row, metric)]:
        notes.append(f"One run is too few for a deviation or a test: {names(single, board)}.")
    if unread := [row for row in rows if row not in tests.samples[metric]]:
        notes.append(f"Not tested, as values by user are damaged or for other users: {names(unread)}.")
    return notes


def _column_notes(board: Board, shown: Sequence[str], has_nulls: bool) -> Iterator[str]:
    explained = [*board.resolve(board.layout.explained), *board.asked.values()]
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
