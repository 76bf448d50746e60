"""`harness data`: look at a data set, export its split, or download it."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Column, Table

from harness.errors import InputError
from harness.messages import printable
from harness.plan.options import DataOptions
from harness.settings import without_none

Source = Annotated[str, typer.Argument(metavar="NAME|PATH", help="A named data set, a file or a folder.")]
Protocol = Annotated[str | None, typer.Option(metavar="paper|strict|live", help="How the data is split.")]


def show(
    source: Source,
    options: DataOptions,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    protocol: Protocol = None,
) -> None:
    """Count a data set's rows, users and items, and show its split, snapshots and item groups."""
    from harness.data.loading import load_log
    from harness.data.summary import describe_log
    from harness.tasks.ranking.preparation import describe_split
    from harness.tasks.ranking.settings import RankingSettings, separate_reading

    values = options.settings | options.reading | without_none({"protocol": protocol})
    reading, split = separate_reading(values)
    ranking = RankingSettings.parse(split, "the split")

    log = load_log(source, reading)
    counted = log.with_repeats() if ranking.keeps_repeats(log) else log
    facts = {
        "name": log.name,
        **describe_log(counted),
        "repeats": log.n_repeats,
        "split": None,
        "not_split_because": None,
    }
    try:
        facts["split"] = describe_split(log, ranking)
    except InputError as error:
        facts["not_split_because"] = str(error)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    console = Console(markup=False, emoji=False, highlight=False)
    _print_counts(console, facts)
    if facts["split"]:
        _print_split(console, facts["split"])
    else:
        console.print(f"\nIt cannot be split: {facts['not_split_because']}")


def export(
    source: Source,
    options: DataOptions,
    to: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    protocol: Protocol = None,
) -> None:
    """Write the split as CSV files, to train a baseline elsewhere."""
    from harness.audit.export import export_split

    print(*export_split(source, to, protocol=protocol, settings=options.settings | options.reading), sep="\n")


def fetch(name: Annotated[str, typer.Argument(metavar="NAME", help="A named data set.")]) -> None:
    """Download a named data set unless it is here already, and print the paths of its files."""
    from harness.data.named import downloads

    print(*downloads.fetch(name).values(), sep="\n")


def _print_counts(console: Console, facts: dict[str, Any]) -> None:
    console.print(facts["name"] + (" (generated data)" if facts["generated"] else ""), style="bold")
    if facts["files"]:
        console.print(printable(f"Files: {', '.join(facts['files'])}"), soft_wrap=True)
        used = ", ".join(f"{role}={name}" for role, name in facts["columns"].items())
        console.print(printable(f"Columns read: {used}"))
        console.print(printable(f"Columns left: {', '.join(facts['columns_left']) or 'none'}"))
    sources = [facts, facts["published"]] if facts["published"] else [facts]
    rows = [
        [key.capitalize(), *(f"{source[key]:,}" for source in sources)]
        for key in ("users", "items", "vertices", "interactions")
    ]
    rows.append(["Density", *(f"{source['density']:.2%}" for source in sources)])
    _print_table(console, rows, ["", "Here", "FairDGE's Table 2"] if facts["published"] else None)
    if facts["shared_vertices"]:
        console.print(
            f"One vertex set: sources are users and targets items. Self-loops: {facts['self_loops']:,}"
        )
    if facts["repeats"]:
        console.print(f"Repeats, whose pair came earlier: {facts['repeats']:,}")
    console.print(f"Rows read: {facts['rows']:,}")
    console.print(printable(f"Rows dropped: {_listing(facts['dropped'])}"))
    if facts["rated"]:
        console.print(f"Interactions with a rating: {facts['rated']:,}")
    console.print(
        f"Times: {facts['first_time']} to {facts['last_time']}" if facts["first_time"] else "No times"
    )


def _print_split(console: Console, split: dict[str, Any]) -> None:
    kind = "Ready-made split" if split["ready_made"] else "Split"
    console.print(f"\n{kind}, {split['title']}", style="bold")
    if split["split_note"]:
        console.print(split["split_note"])
    console.print(f"Events: {_listing(split['events'])}")
    console.print(split["scored_note"])
    console.print(f"Left out for an unseen user or item: {_listing(split['left_out_unseen'])}")
    console.print(f"Users evaluated: {split['evaluated_users']:,}")
    console.print(f"Users not evaluated: {_listing(split['users_not_evaluated'])}")
    if split.get("users_short_of_negatives"):
        console.print(
            f"Users short of sampled negatives: {split['users_short_of_negatives']:,} "
            f"(the fewest has {split['fewest_negatives']:,})"
        )
    if sizes := split["snapshot_events"]:
        console.print(
            f"Events in {len(sizes)} {split['windows']} snapshots: {'  '.join(f'{n:,}' for n in sizes)}"
        )
    for note in split["group_notes"]:
        console.print(printable(note))
    if len(periods := split["periods"]) > 1:
        rows = [
            [
                str(number),
                each["first_time"][:10],
                each["last_time"][:10],
                *(f"{each[key]:,}" for key in ("training_events", "test_events", "evaluated_users")),
            ]
            for number, each in enumerate(periods, 1)
        ]
        _print_table(console, rows, ["Test period", "From", "To", "Training events", "Test events", "Users"])
    if not split["trends"]:
        return
    console.print(f"\nItem degree trends as in FairDGE's Table 1, threshold {split['theta']}", style="bold")
    rows = [
        [
            name,
            f"{trend['items']:,}",
            f"{trend['share']:.2%}",
            _degree(trend, "first"),
            _degree(trend, "last"),
        ]
        for name, trend in split["trends"].items()
    ]
    _print_table(console, rows, ["", "Items", "Share", "First snapshot", "Last snapshot"])


def _degree(trend: dict[str, float], snapshot: str) -> str:
    return f"{trend[f'{snapshot}_mean']:.2f} ± {trend[f'{snapshot}_std']:.2f}" if trend["items"] else "-"


def _listing(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in counts.items()) or "none"


def _print_table(console: Console, rows: Iterable[Sequence[str]], header: Sequence[str] | None) -> None:
    first, *others = header or ["", ""]
    numbers = (Column(name, justify="right") for name in others)
    table = Table(first, *numbers, box=None, pad_edge=False, show_header=header is not None)
    for row in rows:
        table.add_row(*row)
    console.print(table)
