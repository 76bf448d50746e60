"""`harness list`, `check`, `ui`, `sync` and `bundle`."""

import sys
import textwrap
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from harness.cli.options import DEFAULT_OUT, Out, parse_assignments
from harness.cli.printing import print_frame


def list_choices(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[MODEL|data|metrics]", help="List a model's or the data's settings, or the metrics."
        ),
    ] = None,
) -> None:
    """List the models, suites and data sets, or the settings that --set can change."""
    from harness.plan import catalogue

    if name == "metrics":
        print_frame(catalogue.list_metrics(), "Metrics (20 stands for any cut-off up to 100)")
        return
    if name:
        settings = catalogue.list_settings(name)
        held = settings.pop("trade_off") if "trade_off" in settings else []
        settings.loc[held, "setting"] += " (trade-off)"
        print_frame(settings, f"Settings of {name}")
        if any(held):
            print("A trade-off setting trades accuracy for fairness, so --tune holds it fixed.")
        return
    print_frame(catalogue.list_models(), "Models (those that train also as NAME+fair)")
    print_frame(catalogue.list_rerankers(), "Re-rankers (NAME+RERANKER)")
    print_frame(catalogue.list_suites(), "Suites")
    print_frame(catalogue.list_datasets(), "Data sets")


def check(
    model: Annotated[str, typer.Argument(metavar="FILE.py:Class", help="Or a registered name.")],
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME|PATH", help="Instead of generated data.")
    ] = None,
) -> None:
    """Check that a model, a re-ranker or a metric keeps its contract, and explain each failure."""
    from harness.checks import check as contract

    results = contract.check(model, parse_assignments(settings), dataset=dataset)
    for name, outcome, explanation in results.itertuples(index=False):
        print(f"{outcome.upper() if outcome == 'failed' else outcome:8} {name}")
        if explanation:
            print(
                textwrap.indent(
                    explanation if "\n" in explanation else textwrap.fill(explanation, 70), " " * 9
                )
            )
    if (results["outcome"] == "failed").any():
        raise typer.Exit(1)


def ui(
    out: Out = DEFAULT_OUT,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on loopback.")] = 5000,
) -> None:
    """Open MLflow's UI on the output folder, until Ctrl-C."""
    from harness.export.tracking.ui import FORGETTING, links, serve
    from harness.results.store import Store

    store = Store(out)
    store.require_results()
    if not store.report_file.exists():
        from harness.reporting.report import write_report

        print("Writing the report first.", file=sys.stderr, flush=True)
        write_report(out)
    with serve(store, port) as (address, server):
        for title, addresses in links(store, address):
            print(title, *(f"  {kind:7}{link}" for kind, link in addresses.items()), "", sep="\n")
        print(textwrap.fill(FORGETTING, 80), end="\n\n")
        print("MLflow runs until Ctrl-C.", flush=True)
        raise typer.Exit(1 if server.wait() else 0)


def sync(out: Out = DEFAULT_OUT) -> None:
    """Bring MLflow up to date with the output folder, or rebuild it from there."""
    from harness.export.tracking import sync as tracking
    from harness.results.store import Store

    store = Store(out)
    store.require_results()
    if not tracking.sync(store):
        raise typer.Exit(1)


def bundle(
    out: Out = DEFAULT_OUT,
    to: Annotated[Path, Option(help="The zip file to write. It must not exist.")] = Path("bundle.zip"),
) -> None:
    """Pack what a reviewer needs to rebuild the tables and rerun the trials, without the data."""
    from harness.export.bundle.bundle import bundle as write_bundle

    print(write_bundle(out, to))
