"""`harness audit`."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from harness.cli.options import Columns, Encoding, Sep, SetValues, TimeFormat, parse_assignments
from harness.cli.printing import print_frame
from harness.errors import unknown_name

if TYPE_CHECKING:
    from harness.auditing.audit import Audit

REFERENCES = ("demand", "catalogue")


def audit(
    dataset: Annotated[str, Option(metavar="NAME|PATH", help="The log.")],
    lists: Annotated[str, Option(metavar="FILE", help="A table of user, item, and rank or score.")],
    protocol: Annotated[
        str | None,
        Option(
            metavar="paper|strict|none",
            help="The split that the lists were made for; none for the whole log.",
        ),
    ] = None,
    k: Annotated[int, Option("--k", help="The places of each list that count as exposure.")] = 20,
    max_shortfall: Annotated[
        float | None,
        Option(min=0, max=1, help="Exit with 1 if rising items' share of exposure is this far too low."),
    ] = None,
    against: Annotated[
        str, Option(metavar="demand|catalogue", help="The share that --max-shortfall compares with.")
    ] = "demand",
    list_columns: Annotated[
        str | None, Option(help="The lists' columns, as in user=A,item=B,score=C.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every metric.")] = False,
    settings: SetValues = None,
    columns: Columns = None,
    sep: Sep = None,
    encoding: Encoding = None,
    time_format: TimeFormat = None,
) -> None:
    """Score another system's top-k lists: does it starve rising items?"""
    from harness.auditing import audit as auditing

    if against not in REFERENCES:
        raise unknown_name("reference", against, REFERENCES)
    reading = {"columns": columns, "sep": sep, "encoding": encoding, "time_format": time_format}
    given = parse_assignments(settings) | {key: value for key, value in reading.items() if value is not None}
    result = auditing.audit(dataset, lists, protocol=protocol, k=k, settings=given, list_columns=list_columns)
    if as_json:
        tables = {name: getattr(result, name).to_dict("records") for name in ("groups", "worst_served")}
        print(json.dumps(vars(result) | tables, indent=2))
    else:
        _print(result)
    if max_shortfall is not None and (shortfall := result.shortfall(against)) > max_shortfall:
        print(
            f"Rising items get {shortfall:.3f} less exposure than their share of {against}.", file=sys.stderr
        )
        raise typer.Exit(1)


def _print(result: Audit) -> None:
    import pandas as pd

    generated = " (generated data)" if result.generated else ""
    print(f"{result.dataset}{generated}, protocol {result.protocol}: {result.listed_users:,} lists\n")
    if len(groups := result.groups):
        shares = groups[["group", "items"]].join(
            groups[["catalogue", "demand", "exposure"]].map("{:.1%}".format)
        )
        print_frame(shares, f"Shares of the catalogue, of recent demand and of the top {result.k}")
        gaps = groups[["group"]].copy()
        for reference in reversed(REFERENCES):
            bounds = 100 * groups[[f"{reference}_gap", f"{reference}_gap_low", f"{reference}_gap_high"]]
            gaps[f"minus {reference}"] = [
                "{:+.1f} [{:+.1f}, {:+.1f}]".format(*line) for line in bounds.to_numpy()
            ]
        print_frame(gaps, "Exposure gaps in points, with 95% intervals (negative: under-exposed)")
    if len(result.worst_served):
        print_frame(
            result.worst_served.rename(columns=lambda name: name.replace("_", " ")),
            "Rising (T2H) items served worst",
        )
    if result.metrics:
        cutoff = next(k for k in (20, 15, 10, 5, 1) if f"full/hr_{k}" in result.metrics)
        names = [
            f"full/{name}" for name in (f"hr_{cutoff}", f"ndcg_{cutoff}", f"prec_{cutoff}", "rhr", "rnd")
        ]
        shown = {name: [f"{result.metrics[name]:.4f}"] for name in names if name in result.metrics}
        print_frame(pd.DataFrame(shown), f"On the held-out events of {result.evaluated_users:,} users")
    for note in result.notes:
        print(note)
