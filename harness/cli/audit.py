"""`harness audit`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from harness.cli.printing import print_frame
from harness.messages import note, printable
from harness.plan.options import DataOptions

if TYPE_CHECKING:
    from harness.audit.findings import Audit

FILING = "Filing the lists as a leaderboard row"
ListColumns = Annotated[str | None, Option(help="The lists' columns, as in user=A,item=B,score=C.")]
ListEncoding = Annotated[str | None, Option(help="The lists' text encoding, if not UTF-8.")]


def audit(
    options: DataOptions,
    dataset: Annotated[str, Option(metavar="NAME|PATH", help="The log.")],
    lists: Annotated[str, Option(metavar="FILE", help="A table of user, item, and rank or score.")],
    as_of: Annotated[
        str | None, Option(metavar="DATE|end", help="When the lists were made; end for after the whole log.")
    ] = None,
    until: Annotated[
        str | None, Option(metavar="DATE", help="The last day of the events that judge them.")
    ] = None,
    protocol: Annotated[
        str | None,
        Option(
            metavar="paper|strict|none", help="In place of --as-of, the exported split that they are for."
        ),
    ] = None,
    k: Annotated[int | None, Option("--k", help="The places of each list that count; 20 by default.")] = None,
    max_gap: Annotated[
        float | None, Option(metavar="X", help="Exit with 1 if the weighted gap is larger than this.")
    ] = None,
    max_shortfall: Annotated[
        float | None,
        Option(
            metavar="X", help="Exit with 1 if the protected items' share of exposure is this far too low."
        ),
    ] = None,
    against: Annotated[
        str, Option(metavar="demand|catalogue", help="The share that --max-shortfall compares with.")
    ] = "demand",
    list_columns: ListColumns = None,
    list_encoding: ListEncoding = None,
    system: Annotated[
        str | None, Option(metavar="NAME", help="What to call the system; by default its file's name.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every metric.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the findings as an HTML page.")
    ] = None,
    name: Annotated[
        str | None, Option(metavar="LABEL", help="The row's label.", rich_help_panel=FILING)
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="The folder that holds the results; runs by default.", rich_help_panel=FILING),
    ] = None,
    seed: Annotated[
        int, Option(min=0, help="Which of the row's runs these lists are.", rich_help_panel=FILING)
    ] = 0,
    sampled_lists: Annotated[
        str | None,
        Option(metavar="FILE", help="Under paper, lists of the exported candidates.", rich_help_panel=FILING),
    ] = None,
) -> None:
    """Score another system's top-k lists: does it starve rising items?"""
    from harness.audit.audit import audit as audit_lists
    from harness.reporting.tables.exports import frame_records

    result = audit_lists(
        dataset,
        lists,
        as_of=as_of,
        until=until,
        protocol=protocol,
        k=k,
        max_shortfall=max_shortfall,
        max_gap=max_gap,
        against=against,
        system=system,
        settings=options.settings | options.reading,
        list_columns=list_columns,
        list_encoding=list_encoding,
        report=report,
        out=out,
        name=name,
        seed=seed,
        sampled_lists=sampled_lists,
    )
    if as_json:
        print(
            json.dumps(vars(result) | {"weighted_gap": result.weighted_gap}, indent=2, default=frame_records)
        )
    else:
        _print(result)
    if report:
        print(f"The page is {report}", file=sys.stderr)
    for failure in result.failures:
        note(failure)
    if result.failures:
        raise typer.Exit(1)


def _print(result: Audit) -> None:
    from harness.audit.tables import audit_tables

    generated = " (generated data)" if result.generated else ""
    lists = f"{result.system} on {result.dataset}{generated}: {result.listed_users:,} lists."
    for paragraph in (result.summary, f"{result.verdict} {result.next_step}", f"{lists} {result.dates}"):
        print(printable(paragraph), end="\n\n")
    for table in audit_tables(result):
        print_frame(table.cells, table.caption)
    for remark in (*result.problems[1:], *result.notes):
        print(printable(remark))
