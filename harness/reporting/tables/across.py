"""One table for each protocol, of models by data sets."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.reporting.boards import Board, Requests
from harness.reporting.stats.comparisons import PairedTests
from harness.reporting.tables.grids import CAP_MARK, DASH, Cell, Grid, Section
from harness.reporting.tables.notes import (
    cap_notes,
    cost_notes,
    mark_legend,
    reference_notes,
    run_notes,
    settings_notes,
    untested_notes,
)
from harness.reporting.tables.standings import metric_cells
from harness.results.labels import LabelParts, model_labels
from harness.results.rows import Row
from harness.results.store import Store
from harness.results.versions import group_by


@dataclass(frozen=True)
class Across:
    boards: list[Board]
    """Of one protocol. Their rows carry the labels of `lines`."""
    lines: dict[str, dict[str, Row]]
    """By label, then by data set."""
    columns: dict[str, str]
    """Each metric's header."""


def across_tables(
    boards: Sequence[Board],
    metric: Requests = None,
    sort: str | type | None = None,
    order: Sequence[str] = (),
) -> list[Across]:
    """`order` has labels of the data sets' own tables."""
    return [_across(same, metric, sort, order) for same in group_by(boards, lambda board: board.protocol)]


def across_section(store: Store, table: Across) -> Section:
    cells: dict[str, list[Cell]] = {label: [] for label in table.lines}
    notes, tested = {}, []
    for board in table.boards:
        shown = [column for column in table.columns if column in board.measured]
        tested.append(tests := PairedTests(store, board, [*shown, board.newest.accuracy_metric]))
        for column in table.columns:
            found = {row.model: cell for row, cell in metric_cells(tests, column).items()}
            for label in table.lines:
                cells[label].append(found.get(label, Cell()))
        notes[board.dataset] = [
            *untested_notes(tests, shown),
            *reference_notes(tests),
            *cost_notes(board, shown),
            *run_notes(board),
        ]
    captions = {
        board.dataset: [board.layout.panels(list(table.columns))[0].caption] for board in table.boards
    }
    capped = [label for label, rows in table.lines.items() if cap_notes(list(rows.values()))]
    grid = Grid(
        "; ".join(_merged(captions)),
        [*table.columns.values()] * len(table.boards),
        list(cells.items()),
        groups=[board.dataset for board in table.boards for _ in table.columns],
        marks=dict.fromkeys(capped, CAP_MARK),
    )
    first = table.boards[0]
    return Section(
        f"Across data sets, {first.layout.title}" if len(table.boards) > 1 else first.title,
        [grid],
        [*mark_legend(tested, list(table.columns)), *_notes(table, grid, notes)],
        "Each data set is tested by itself, and nothing is averaged between them.",
        settings=_merged({board.dataset: settings_notes(board.rows) for board in table.boards}),
    )


def _across(boards: list[Board], metric: Requests, sort: str | type | None, order: Sequence[str]) -> Across:
    matched = _match([row for board in boards for row in board.rows])
    labels = model_labels([variant for variant, _ in matched])
    renamed = {
        row: replace(row, model=label)
        for label, (_, rows) in zip(labels, matched, strict=True)
        for row in rows
    }
    boards = [replace(board, rows=[renamed[row] for row in board.rows]) for board in boards]
    lines, places = defaultdict[str, dict[str, Row]](dict), defaultdict(list)
    for board in boards:
        for place, row in enumerate(board.rows):
            lines[row.model][board.dataset] = row
            # Means are not comparable between data sets, and tables differ in length.
            places[row.model].append((place + 0.5) / len(board.rows))
    labels = sorted(lines, key=None if sort == "model" else lambda label: statistics.fmean(places[label]))
    named = [new.model for label in order for old, new in renamed.items() if old.model == label and not sort]
    is_chosen = any(board.resolve(metric) for board in boards)
    columns = {
        column: board.header(column, board.scope)
        for board in boards
        for column in (*(board.resolve(metric) if is_chosen else board.headline), *board.resolve(sort))
    }
    return Across(boards, {label: lines[label] for label in (*named, *labels)}, columns)


def _match(rows: list[Row]) -> list[tuple[LabelParts, list[Row]]]:
    """The rows of each configuration, at most one a data set, with what their label is made from."""
    lines = []
    for same in group_by(rows, _configuration):
        if _is_one_line(same):
            lines.append(_line(same, _changes(same[0])))
            continue
        for equal in group_by(same, lambda row: row.search_trials):
            budget = {"trials": equal[0].search_trials} if len(equal) < len(same) else {}
            if _is_one_line(equal):
                lines.append(_line(equal, _changes(equal[0]) | budget))
                continue
            # Nothing says which of them belongs with which row of another data set.
            for row in equal:
                trial = {} if row.variant.trial is None else {"trial": row.variant.trial}
                lines.append(_line([row], row.variant.changes | budget | trial))
    return lines


def _configuration(row: Row) -> tuple[str, bool, bool, str]:
    variant = row.variant
    return variant.name, variant.is_named, variant.trial is None, repr(sorted(_changes(row).items()))


def _changes(row: Row) -> dict[str, Any]:
    """Without the fingerprint of the side features, which belongs to the data set."""
    return {key: value for key, value in row.variant.changes.items() if key != "features"}


def _is_one_line(rows: list[Row]) -> bool:
    return len({row.dataset for row in rows}) == len(rows)


def _line(rows: list[Row], details: dict[str, Any]) -> tuple[LabelParts, list[Row]]:
    variant = rows[0].variant
    # Each data set has its own search, so no trial's number may reach the label.
    trial = None if variant.trial is None else 0
    return replace(variant, values=details, changed=list(details), trial=trial), rows


def _notes(table: Across, grid: Grid, by_dataset: Mapping[str, list[str]]) -> Iterator[str]:
    yield from cap_notes([row for board in table.boards for row in board.rows])
    if any(cell.value is None for _, cells in grid.lines for cell in cells):
        yield f"{DASH} not run on that data set, or not measured."
    if generated := [board.dataset for board in table.boards if board.newest.facts.generated]:
        yield f"Generated data: {', '.join(generated)}."
    # A data set's own sizes stay in its own table.
    first, *others = (board.layout.notes() for board in table.boards)
    yield from (note for note in first if all(note in other for other in others))
    yield from _merged(by_dataset)


def _merged(by_dataset: Mapping[str, list[str]]) -> list[str]:
    """Each text once, after the data sets that it holds for unless it holds for all."""
    holders = defaultdict(list)
    for dataset, texts in by_dataset.items():
        for text in dict.fromkeys(texts):
            holders[text].append(dataset)
    return [
        text if len(names) == len(by_dataset) else f"On {', '.join(names)}: {text}"
        for text, names in holders.items()
    ]
