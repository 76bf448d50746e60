"""`harness audit`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from harness.cli.printing import print_frame
from harness.errors import unknown_name
from harness.messages import printable
from harness.plan.options import DataOptions

if TYPE_CHECKING:
    from harness.audit.findings import Audit

FILING = "Filing the lists as a leaderboard row"


def audit(
    options: DataOptions,
    dataset: Annotated[str, Option(metavar="NAME|PATH", help="The log.")],
    lists: Annotated[str, Option(metavar="FILE", help="A table of user, item, and rank or score.")],
    protocol: Annotated[
        str | None,
        Option(
            metavar="paper|strict|none",
            help="The split that the lists were made for; none for the whole log.",
        ),
    ] = None,
    k: Annotated[int | None, Option("--k", help="The places of each list that count; 20 by default.")] = None,
    max_shortfall: Annotated[
        float | None,
        Option(
            min=0, max=1, help="Exit with 1 if the protected items' share of exposure is this far too low."
        ),
    ] = None,
    against: Annotated[
        str, Option(metavar="demand|catalogue", help="The share that --max-shortfall compares with.")
    ] = "demand",
    list_columns: Annotated[
        str | None, Option(help="The lists' columns, as in user=A,item=B,score=C.")
    ] = None,
    list_encoding: Annotated[str | None, Option(help="The lists' text encoding, if not UTF-8.")] = None,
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
    from harness.audit.findings import REFERENCES
    from harness.reporting.tables.exports import frame_records

    if against not in REFERENCES:
        raise unknown_name("reference", against, REFERENCES)
    result = audit_lists(
        dataset,
        lists,
        protocol=protocol,
        k=k,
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
    if max_shortfall is not None and (shortfall := result.shortfall(against)) > max_shortfall:
        title, reference = printable(result.protected_line["title"]), result.usable_reference(against)
        print(
            f"The {title} items get {shortfall:.3f} less exposure than their share of {reference}.",
            file=sys.stderr,
        )
        raise typer.Exit(1)


def _print(result: Audit) -> None:
    from harness.audit.findings import audit_tables

    generated = " (generated data)" if result.generated else ""
    print(printable(result.summary), end="\n\n")
    print(
        f"{printable(result.dataset)}{generated}, protocol {result.protocol}: {result.listed_users:,} lists\n"
    )
    for caption, table in audit_tables(result).items():
        print_frame(table, caption)
    for note in result.notes:
        print(printable(note))
