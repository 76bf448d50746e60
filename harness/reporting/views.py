"""Print the three views of `harness leaderboard` in any of its formats."""

from collections.abc import Iterable

import pandas as pd

from harness.reporting.boards import Board, Names
from harness.reporting.leaderboard import chosen_metrics, rows_frame
from harness.reporting.tables import exports
from harness.reporting.tables.differences import compare_boards, comparison_frame, comparison_section
from harness.reporting.tables.grids import Section
from harness.reporting.tables.published import published_boards, published_frame, published_section
from harness.reporting.tables.standings import standings
from harness.reporting.tables.terminal import print_sections
from harness.results.store import Store


def show_standings(store: Store, boards: list[Board], form: str, metric: Names, sort: str | None) -> None:
    rows, metrics = [row for board in boards for row in board.rows], chosen_metrics(boards, metric)
    if form == "json":
        print(exports.rows_json(rows, metrics), end="")
    else:
        _show(form, rows_frame(rows, metrics), (standings(store, board, metric, sort) for board in boards))


def show_comparison(store: Store, boards: list[Board], form: str, against: str, metric: Names) -> None:
    found = compare_boards(store, boards, against, metric)
    _show(form, comparison_frame(found), (comparison_section(*each) for each in found.items()))


def show_published(boards: list[Board], form: str) -> None:
    _show(form, published_frame(boards), map(published_section, published_boards(boards)))


def _show(form: str, frame: pd.DataFrame, sections: Iterable[Section]) -> None:
    """`sections` is lazy, so that JSON and CSV do not wait for the marks."""
    if form == "table":
        print_sections(sections)
    elif form in ("json", "csv"):
        print((exports.frame_json if form == "json" else exports.frame_csv)(frame), end="")
    else:
        print((exports.markdown if form == "markdown" else exports.latex)(sections), end="")
