"""`harness leaderboard` and `harness report`."""

import gc
from dataclasses import replace
from enum import StrEnum
from typing import Annotated

from typer import Option

from harness.cli.options import DEFAULT_OUT, Out
from harness.errors import InputError
from harness.processes import paused_collector

FILTERS = "Filters (each repeatable)"

Datasets = Annotated[list[str] | None, Option(help="Only this data set.", rich_help_panel=FILTERS)]
Protocols = Annotated[
    list[str] | None, Option(help="Only paper, strict, live or rating.", rich_help_panel=FILTERS)
]
Models = Annotated[list[str] | None, Option(help="Only this model.", rich_help_panel=FILTERS)]
Suites = Annotated[list[str] | None, Option(help="Only this suite's rows.", rich_help_panel=FILTERS)]
Rows = Annotated[
    list[str] | None,
    Option(metavar="LABEL", help="Exactly this row. Rows keep the order given.", rich_help_panel=FILTERS),
]


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    LATEX = "latex"


def leaderboard(
    out: Out = DEFAULT_OUT,
    output_format: Annotated[Format, Option("--format", help="How to print it.")] = Format.TABLE,
    sort: Annotated[str | None, Option(help="A metric, best first, or 'model'.")] = None,
    metric: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE.py:Class", help="Show this metric, such as mrr_20 or seconds. Repeatable."),
    ] = None,
    across_datasets: Annotated[
        bool, Option("--across-datasets", help="One table for each protocol, of models by data sets.")
    ] = False,
    width: Annotated[
        str | None, Option(metavar="LENGTH", help="Fit LaTeX tables to this width, such as 3.3in or 240pt.")
    ] = None,
    caption: Annotated[str | None, Option(help="The table's caption, as plain text.")] = None,
    label: Annotated[str | None, Option(help="Its LaTeX label, such as tab:main.")] = None,
    digits: Annotated[int | None, Option(min=0, max=10, help="Its decimals; by default 4.")] = None,
    by_period: Annotated[
        bool, Option("--by-period", help="Also show each test period's own values.")
    ] = False,
    against: Annotated[
        str | None, Option(metavar="MODEL|best", help="Test each model's difference from this one.")
    ] = None,
    published: Annotated[
        bool, Option("--published", help="Show the papers' figures beside ours, on their own data.")
    ] = False,
    fairness_level: Annotated[
        float | None,
        Option(
            metavar="X", help="Each method's accuracy with the setting that keeps its fairness metric to X."
        ),
    ] = None,
    dataset: Datasets = None,
    protocol: Protocols = None,
    model: Models = None,
    suite: Suites = None,
    row: Rows = None,
) -> None:
    """Rank the stored results, in one table for each data set and protocol."""
    with paused_collector():
        from harness.reporting import views
        from harness.reporting.leaderboard import read_boards, require_one_view
        from harness.reporting.lengths import inches
        from harness.results.store import Store

    require_one_view(metric, against, fairness_level, across_datasets, by_period, published)
    output = views.Output(output_format, None if width is None else inches(width), caption, label)
    if output.is_data and digits is not None:
        raise InputError(f"--format {output_format} is in full precision. Use it without --digits.")
    store = Store(out)
    boards = read_boards(store, dataset, protocol, model, suite, sort, against, metric, row)
    boards = [replace(board, digits=digits) for board in boards]
    if across_datasets:
        views.show_across(store, boards, output, metric, sort, row or [])
    elif published:
        views.show_published(boards, output)
    elif fairness_level is not None:
        views.show_levels(store, boards, output, fairness_level)
    elif against is not None:
        views.show_comparison(store, boards, output, against, metric)
    else:
        views.show_standings(store, boards, output, metric, sort, by_period)


def report(
    out: Out = DEFAULT_OUT,
    x_metric: Annotated[
        str | None, Option(metavar="METRIC", help="The horizontal axis of accuracy against fairness.")
    ] = None,
    y_metric: Annotated[str | None, Option(metavar="METRIC", help="Its vertical axis.")] = None,
    width: Annotated[
        str | None, Option(metavar="LENGTH", help="The width of each PDF figure, such as 3.3in or 240pt.")
    ] = None,
    dataset: Datasets = None,
    protocol: Protocols = None,
    model: Models = None,
    suite: Suites = None,
    row: Rows = None,
) -> None:
    """Write one self-contained HTML page, and its figures as PDF, and print the page's path."""
    # Figures make millions of objects, and each collection would walk all the results again.
    gc.set_threshold(100_000)
    from harness.reporting.report import write_report
    from harness.results.store import Store

    page = write_report(
        out,
        dataset=dataset,
        protocol=protocol,
        model=model,
        suite=suite,
        row=row,
        x_metric=x_metric,
        y_metric=y_metric,
        width=width,
    )
    print(page, flush=True)

    from harness.export.tracking.sync import sync

    sync(Store(out))
