"""Lay out one board's leaderboard: its columns, marks and notes."""

from collections.abc import Sequence

from harness.reporting.boards import Board, Names
from harness.reporting.stats.comparisons import TOP_MARK, UNSURE_MARK, Evidence, has_one_seed
from harness.reporting.tables.grids import Grid, Section, count_cell, metric_header, summary_cell
from harness.reporting.tables.notes import data_notes, names, reference_notes, run_notes
from harness.results.rows import Row
from harness.results.store import Store

RANKING_COLUMNS = ("hr_20", "ndcg_20", "prec_20", "rhr", "rnd")
RATING_COLUMNS = ("accuracy", "auroc", "eo_gap", "eo_gap_floor")
SWING = "swing/eo_gap"
CANDIDATES = {"sampled/": "Ranking among sampled candidates", "full/": "Ranking the full catalogue"}


def standings(store: Store, board: Board, metric: Names = None, sort: str | None = None) -> Section:
    """The board's usual columns, or those of `metric`. The column that it is sorted by is always shown."""
    panels = _panels(board, board.resolve(metric))
    shown = [column for _, _, columns in panels for column in columns]
    extra = [column for column in board.resolve(sort) if column not in shown]
    panels[0][2].extend(extra)
    evidence = Evidence(store, board, [*shown, *extra, board.sample.accuracy_metric])
    marks = {column: evidence.marks(column) for column in [*shown, *extra]}
    grids = [_grid(board, caption, prefix, columns, marks) for caption, prefix, columns in panels]
    notes = [*_mark_notes(evidence, marks), *reference_notes(evidence), *_rating_notes(board, shown)]
    return Section(board.title, grids, [*notes, *data_notes(board), *run_notes(board)])


def _panels(board: Board, chosen: list[str]) -> list[tuple[str, str, list[str]]]:
    """The caption, understood prefix and metrics of each grid."""
    if not board.is_rating:
        columns = chosen or [board.prefix + name for name in RANKING_COLUMNS]
        return [(CANDIDATES[board.prefix], board.prefix, columns)]
    if chosen:
        return [("Final epoch, unless a column says best", "", chosen)]
    return [
        ("Final epoch", "", [*RATING_COLUMNS, SWING]),
        ("Best epoch, chosen on validation", "best/", [f"best/{name}" for name in RATING_COLUMNS]),
    ]


def _grid(
    board: Board, caption: str, prefix: str, columns: Sequence[str], marks: dict[str, dict[Row, str]]
) -> Grid:
    headers = ["Swing↓" if column == SWING else metric_header(column, prefix) for column in columns]
    lines = []
    for row in board.rows:
        cells = [summary_cell(row.metrics.get(column), marks[column].get(row, "")) for column in columns]
        runs = _qualified(row) if prefix == "best/" else len(row.finished)
        lines.append((row.model, [*cells, count_cell(runs), count_cell(len(row.failed))]))
    return Grid(caption, [*headers, "Runs", "Failed"], lines)


def _qualified(row: Row) -> int:
    return sum("best/accuracy" in record.metrics for record in row.finished)


def _mark_notes(evidence: Evidence, marks: dict[str, dict[Row, str]]) -> list[str]:
    board, metric = evidence.board, evidence.board.sample.accuracy_metric
    used = {mark for by_row in marks.values() for mark in by_row.values()}
    notes = []
    if TOP_MARK in used:
        notes.append(f"{TOP_MARK} the best, and all that cannot be told from it (paired, Holm, 5%).")
    if UNSURE_MARK in used:
        notes.append(f"{UNSURE_MARK} behind the best, but with too few runs to be sure.")
    rows = board.having(metric)
    if single := [row for row in rows if has_one_seed(row, metric)]:
        notes.append(f"One run is too few for a deviation or a test: {names(single, board)}.")
    if unread := [row for row in rows if row not in evidence.samples[metric]]:
        notes.append(f"Not tested, as values by user are damaged or for other users: {names(unread)}.")
    return notes


def _rating_notes(board: Board, shown: list[str]) -> list[str]:
    notes = []
    if "eo_gap_floor" in shown:
        notes.append("Floor: the EO gap with the groups shuffled among users; near it, a gap is noise.")
    if SWING in shown:
        notes.append("Swing: the range of the validation EO gap over the last tenth of the epochs.")
    if any(column.startswith("best/") for column in shown):
        missed = [
            f"{row.model} ({len(row.finished) - _qualified(row)} of {len(row.finished)} runs)"
            for row in board.rows
            if row.first.trains and _qualified(row) < len(row.finished)
        ]
        if missed:
            notes.append(f"No epoch was accurate enough to qualify as best: {', '.join(missed)}.")
    return notes
