"""Print the views of `harness leaderboard` in any of its formats."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from harness.errors import InputError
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


@dataclass(frozen=True)
class Output:
    form: str = "table"
    width: float | None = None
    caption: str | None = None
    label: str | None = None

    def __post_init__(self) -> None:
        if self.form != "latex" and (self.width or self.label is not None):
            raise InputError("--width and --label are for a LaTeX table. Use them with --format latex.")
        if self.is_data and self.caption is not None:
            raise InputError(f"--format {self.form} has no place for a --caption.")
        if self.label is not None and not re.fullmatch(r"[A-Za-z0-9:./_-]+", self.label):
            raise InputError(
                f"A label has letters, digits and : . / _ - only, as in tab:main, not {self.label!r}."
            )

    @property
    def is_data(self) -> bool:
        return self.form in ("json", "csv")

    @property
    def is_one_table(self) -> bool:
        return bool(self.caption or self.label)

    def print_frame(self, frame: pd.DataFrame) -> None:
        print((exports.frame_json if self.form == "json" else exports.frame_csv)(frame), end="")

    def print_sections(self, sections: Iterable[Section], view: str = "") -> None:
        sections = list(sections)
        if self.is_one_table and len(sections) > 1:
            raise InputError(
                f"--caption and --label are for one table, and there are {len(sections)}: "
                f"{'; '.join(each.title for each in sections)}. Choose one with --dataset and --protocol."
            )
        if self.caption:
            sections = [
                replace(each, title=self.caption, notes=[f"{each.title}.", *each.notes]) for each in sections
            ]
        if self.form == "table":
            print_sections(sections)
        elif self.form == "markdown":
            print(exports.markdown(sections), end="")
        else:
            print(latex(sections, self.width, view, self.label), end="")

    def print(self, frame: pd.DataFrame, sections: Iterable[Section], view: str = "") -> None:
        if self.is_data:
            self.print_frame(frame)
        else:
            self.print_sections(sections, view)


def show_standings(
    store: Store,
    boards: list[Board],
    output: Output,
    metric: Requests = None,
    sort: str | None = None,
    by_period: bool = False,
) -> None:
    if output.form == "json":
        print(json.dumps(row_entries(store, boards, metric), indent=2))
    elif output.form == "csv":
        output.print_frame(rows_frame(store, boards, metric, by_period))
    elif metric or output.is_one_table:
        sections = (standings(store, board, metric, sort, by_period) for board in boards)
        output.print_sections(
            sections, " ".join(name for board in boards[:1] for name in board.resolve(metric))
        )
    else:
        output.print_sections(standings_sections(store, boards, sort, by_period))


def standings_sections(
    store: Store, boards: list[Board], sort: str | None = None, by_period: bool = False
) -> list[Section]:
    """Each board's usual table and, if it has curves, the one at a level of fairness."""
    sections = []
    for board in boards:
        sections.append(standings(store, board, None, sort, by_period))
        if (trade_offs := TradeOffs.of(store, board)).curves:
            sections.append(level_section(store, trade_offs))
    return sections


def show_across(
    store: Store,
    boards: list[Board],
    output: Output,
    metric: Requests,
    sort: str | None,
    order: Sequence[str],
) -> None:
    tables = across_tables(boards, metric, sort, order)
    if output.form == "json":
        print(json.dumps(across_entries(store, tables), indent=2))
    elif output.form == "csv":
        output.print_frame(across_frame(store, tables))
    else:
        if output.form == "latex":
            output = replace(output, width=output.width or ACROSS_WIDTH)
        output.print_sections(across_section(store, table) for table in tables)


def show_levels(store: Store, boards: list[Board], output: Output, level: float) -> None:
    found = at_level(store, boards, level)
    output.print(level_frame(found), (level_section(store, each) for each in found), f"{level:g}")


def show_comparison(
    store: Store, boards: list[Board], output: Output, against: str, metric: Requests
) -> None:
    found = compare_boards(store, boards, against, metric)
    output.print(
        comparison_frame(found), (comparison_section(*each) for each in found.items()), f"against {against}"
    )


def show_published(boards: list[Board], output: Output) -> None:
    output.print(published_frame(boards), map(published_section, published_boards(boards)))
