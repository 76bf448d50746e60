"""One self-contained HTML page of an output folder, and its figures as PDF."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import chain
from pathlib import Path

from harness.errors import InputError
from harness.messages import slow_step
from harness.reporting.boards import Board, make_boards
from harness.reporting.figures.boards import board_figures
from harness.reporting.figures.curves import Curves, curve_figures
from harness.reporting.figures.drawing import WIDTH, Drawing
from harness.reporting.figures.searches import search_figure
from harness.reporting.figures.suites import SWEEPS, suite_figures
from harness.reporting.figures.trade_offs import trade_off_figures
from harness.reporting.filters import Names, named_rows, nothing_stored, select_rows
from harness.reporting.lengths import inches
from harness.reporting.on_request import with_metrics
from harness.reporting.pages import render_page
from harness.reporting.pictures import FILES, Picture, render
from harness.reporting.stats.comparisons import PairedTests
from harness.reporting.summary import glossary, method_paragraph
from harness.reporting.tables.across import across_section, across_tables
from harness.reporting.tables.differences import comparison_section
from harness.reporting.tables.grids import Section
from harness.reporting.tables.levels import level_section
from harness.reporting.tables.published import has_published, published_section
from harness.reporting.tables.standings import period_section, standings
from harness.reporting.trade_offs import TradeOffs
from harness.results.rows import Row, read_rows
from harness.results.store import Store
from harness.settings import as_list

MetricRequest = str | type | None


@dataclass(frozen=True)
class Chapter:
    title: str
    pictures: list[Picture]
    standings: Section | None = None
    extras: dict[str, Section] = field(default_factory=dict)
    """More tables, by heading."""
    method: str = ""
    glossary: dict[str, str] = field(default_factory=dict)


@slow_step("Writing the report")
def write_report(
    out: Path | str = "runs",
    *,
    dataset: Names = None,
    protocol: Names = None,
    model: Names = None,
    suite: Names = None,
    row: Names = None,
    x_metric: MetricRequest = None,
    y_metric: MetricRequest = None,
    width: str | float | None = None,
) -> Path:
    """Write `report/index.html` and `report/figures/*.pdf` in the output folder. Returns the page's path.

    The filters are the leaderboard's. The two metrics replace fairness and accuracy on the figures' axes.
    """
    store, figure_width = Store(out, keeps_cache=True), WIDTH if width is None else inches(width)
    if not (records := store.records()):
        raise InputError(nothing_stored(store))
    given = {"dataset": dataset, "protocol": protocol, "model": model, "suite": suite}
    filters = [f"{kind} {name}" for kind, names in (given | {"row": row}).items() for name in as_list(names)]
    rows = named_rows(select_rows(store, **given), as_list(row)) if filters else read_rows(store)
    searches, suites = store.searches(), store.suites()
    if filters:
        records = [record for each in rows for record in each.records]
        keys = {key for each in rows for key in each.keys}
        searches = [each for each in searches if any(keys & {*choice.keys} for choice in each.selections)]
    boards = with_metrics(store, make_boards(rows), list(filter(None, (y_metric, x_metric))))
    swept = {
        key
        for each in suites
        for plot in each.plots
        if plot.kind in SWEEPS
        for key in (plot.setting, plot.second)
    }
    boards, curves = [board.in_order(as_list(row)) for board in boards], Curves(store)
    chapters = list(_across_chapters(store, boards, swept, as_list(row)))
    chapters += [_board_chapter(curves, board, (y_metric, x_metric), swept, figure_width) for board in boards]
    chapters += _suite_chapters(curves, rows, figure_width)
    if pictures := render(lambda: filter(None, map(search_figure, searches)), figure_width):
        chapters.append(Chapter("Searches", pictures))
    page = render_page(
        "report.html",
        chapters=chapters,
        written=date.today(),
        filters=filters,
        width=figure_width,
        trials=len(records),
        failures=[record for record in records if record.failed],
        skips=[] if filters else [(each.name, skip) for each in suites for skip in each.skipped],
        damaged=sorted(path.relative_to(store.folder) for path in store.damaged),
    )
    try:
        return _save(store, page, [picture for chapter in chapters for picture in chapter.pictures])
    except OSError as error:
        raise InputError(
            f"Cannot write the report to {store.report_file.parent}: {error.strerror}."
        ) from None


def _across_chapters(
    store: Store, boards: list[Board], swept: set[str | None], order: list[str]
) -> Iterator[Chapter]:
    whole = [board for board in boards if not swept.intersection(board.newest.changed_data_settings)]
    for table in across_tables(whole, order=order):
        if len(table.boards) > 1:
            section = across_section(store, table)
            yield Chapter(section.title, [], section)


def _suite_chapters(curves: Curves, rows: list[Row], width: float) -> Iterator[Chapter]:
    for suite in curves.store.suites():
        if pictures := render(partial(suite_figures, curves, suite, rows), width, suite.name):
            yield Chapter(f"Figures of the suite {suite.name}", pictures)


def _board_chapter(
    curves: Curves, board: Board, requests: tuple[MetricRequest, ...], swept: set[str | None], width: float
) -> Chapter:
    store = curves.store
    trade_offs = TradeOffs.of(store, board)
    usual = (board.headline[:1], board.headline[1:])
    axes = [
        name
        for request, own in zip(requests, usual, strict=True)
        for name in board.resolve(request)[:1] or own
    ]

    def draw() -> Iterator[Drawing]:
        figures = (trade_off_figures(trade_offs, axes), board_figures(store, board, axes))
        return chain(*figures, curve_figures(curves, board))

    # One point of a sweep over a data setting is drawn with the rest of its sweep.
    is_point = len(board.rows) == 1 and swept.intersection(board.newest.changed_data_settings)
    pictures = [] if is_point else render(draw, width, board.title)
    table = standings(store, board, also=list(filter(None, requests)))
    return Chapter(
        board.title, pictures, table, _extras(store, trade_offs), method_paragraph(board), glossary(board)
    )


def _extras(store: Store, trade_offs: TradeOffs) -> dict[str, Section]:
    board, extras = trade_offs.board, {}
    tests = PairedTests(store, board, board.headline)
    if comparisons := [each for metric in board.headline for each in tests.compare(metric)]:
        extras["Differences from the best"] = comparison_section(board, comparisons, standalone=False)
    if trade_offs.curves:
        extras[f"Accuracy at a fairness level of {trade_offs.level:g}"] = level_section(store, trade_offs)
    if (periods := period_section(store, board, board.panels()[0])).grids:
        extras["Each test period"] = periods
    if has_published(board):
        extras["Published beside measured"] = published_section(board, standalone=False)
    return extras


def _save(store: Store, page: str, pictures: list[Picture]) -> Path:
    folder = store.report_file.parent / "figures"
    folder.mkdir(parents=True, exist_ok=True)
    with store.lock("report"):
        for earlier in folder.glob(FILES):
            earlier.unlink()
        for sheet in (sheet for picture in pictures for sheet in picture.sheets):
            (folder / sheet.file).write_bytes(sheet.pdf)
        store.write_text(store.report_file, page)
    return store.report_file
