"""Print the views of `harness leaderboard` in any of its formats."""

import json
from collections.abc import Iterable

import pandas as pd

from harness.reporting.boards import Board, Requests
from harness.reporting.leaderboard import across_entries, across_frame, row_entries, rows_frame
from harness.reporting.tables import exports
from harness.reporting.tables.across import across_section, across_tables
from harness.reporting.tables.differences import compare_boards, comparison_frame, comparison_section
from harness.reporting.tables.grids import Section
from harness.reporting.tables.latex import latex
from harness.reporting.tables.levels import level_frame, level_section
from harness.reporting.tables.published import published_boards, published_frame, published_section
from harness.reporting.tables.standings import standings
from harness.reporting.tables.terminal import print_sections
from harness.reporting.trade_offs import TradeOffs, at_level
from harness.results.store import Store

ACROSS_WIDTH = 6.5
"""Inches. At its natural width, a table of a few data sets already runs off the page."""


def show_standings(
    store: Store,
    boards: list[Board],
    form: str = "table",
    metric: Requests = None,
    sort: str | None = None,
    by_period: bool = False,
    width: float | None = None,
) -> None:
    if form == "json":
        print(json.dumps(row_entries(store, boards, metric), indent=2))
    elif form == "csv":
        _print_frame(form, rows_frame(store, boards, metric, by_period))
    else:
        _print_sections(form, standings_sections(store, boards, metric, sort, by_period), width)


def standings_sections(
    store: Store,
    boards: list[Board],
    metric: Requests = None,
    sort: str | None = None,
    by_period: bool = False,
) -> list[Section]:
    sections = []
    for board in boards:
        sections.append(standings(store, board, metric, sort, by_period))
        if not metric and (trade_offs := TradeOffs.of(store, board)).curves:
            sections.append(level_section(store, trade_offs))
    return sections


def show_across(
    store: Store, boards: list[Board], form: str, metric: Requests, sort: str | None, width: float | None
) -> None:
    tables = across_tables(boards, metric, sort)
    if form == "json":
        print(json.dumps(across_entries(store, tables), indent=2))
    elif form == "csv":
        _print_frame(form, across_frame(store, tables))
    else:
        _print_sections(form, (across_section(store, table) for table in tables), width or ACROSS_WIDTH)


def show_levels(store: Store, boards: list[Board], form: str, level: float, width: float | None) -> None:
    found = at_level(store, boards, level)
    _show(form, level_frame(found), (level_section(store, each) for each in found), width, f"{level:g}")


def show_comparison(
    store: Store, boards: list[Board], form: str, against: str, metric: Requests, width: float | None
) -> None:
    found = compare_boards(store, boards, against, metric)
    sections = (comparison_section(*each) for each in found.items())
    _show(form, comparison_frame(found), sections, width, f"against {against}")


def show_published(boards: list[Board], form: str, width: float | None) -> None:
    _show(form, published_frame(boards), map(published_section, published_boards(boards)), width)


def _show(
    form: str, frame: pd.DataFrame, sections: Iterable[Section], width: float | None, view: str = ""
) -> None:
    if form in ("json", "csv"):
        _print_frame(form, frame)
    else:
        _print_sections(form, sections, width, view)


def _print_frame(form: str, frame: pd.DataFrame) -> None:
    print((exports.frame_json if form == "json" else exports.frame_csv)(frame), end="")


def _print_sections(form: str, sections: Iterable[Section], width: float | None, view: str = "") -> None:
    if form == "table":
        print_sections(sections)
    else:
        print(exports.markdown(sections) if form == "markdown" else latex(sections, width, view), end="")
