"""`harness status`, `rm` and `clean`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, get_args

import typer
from rich.filesize import decimal
from typer import Option

from harness.cli.options import DEFAULT_OUT, Out
from harness.cli.reporting import Datasets, Protocols
from harness.errors import InputError
from harness.files import size_of
from harness.messages import clock, plural, printable

if TYPE_CHECKING:
    from harness.housekeeping.inventory import Entry, Inventory
    from harness.housekeeping.removal import Removal

Yes = Annotated[bool, Option("--yes", help="Do not ask.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would go, and remove nothing.")]
ALWAYS_SHOWN = ("done", "running", "failed", "stale")


def status(out: Out = DEFAULT_OUT) -> None:
    """Show what is done, running, failed and stale, with its time and disk."""
    from harness.housekeeping.inventory import Inventory
    from harness.housekeeping.removal import of_stale
    from harness.results.store import Store

    inventory = Inventory(store := Store(out))
    entries = inventory.entries
    _print_trials(inventory, entries, ALWAYS_SHOWN)
    states = ", ".join(
        f"{count:,} {state}" for state, count in Counter(each.state for each in entries).items()
    )
    print(f"{plural(len(entries), 'trial')}{states and ': '}{states}.")
    time, disk = clock(sum(map(inventory.seconds, entries))), decimal(size_of(store.folder))
    print(f"They took {time}, and the folder holds {disk}.")
    for label, error in dict.fromkeys(
        (each.label, each.record.error) for each in entries if each.state == "failed"
    ):
        print(printable(f"Failed: {label}: {error}"))
    for command in inventory.commands:
        if command.is_running:
            print(printable(f"Running: {command.record.name}."))
    if any(entry.state == "stopped" for entry in entries):
        print("Stopped trials go on when you run their command again.")
    if (removal := of_stale(inventory)).paths:
        print(f"`harness clean` would free {decimal(removal.size)}.")


def rm(
    labels: Annotated[list[str], typer.Argument(metavar="LABEL...", help="As `harness status` shows it.")],
    out: Out = DEFAULT_OUT,
    yes: Yes = False,
    dry_run: DryRun = False,
    dataset: Datasets = None,
    protocol: Protocols = None,
) -> None:
    """Remove rows from the output folder and from MLflow."""
    from harness.housekeeping.removal import of_rows

    _remove(
        out, partial(of_rows, labels=labels, datasets=dataset or [], protocols=protocol or []), yes, dry_run
    )


def clean(out: Out = DEFAULT_OUT, yes: Yes = False, dry_run: DryRun = False) -> None:
    """Remove the results of other code than the installed one, and the files that nothing needs."""
    from harness.housekeeping.removal import of_stale

    _remove(out, of_stale, yes, dry_run)


def _remove(out: Out, plan: Callable[[Inventory], Removal], yes: bool, dry_run: bool) -> None:
    from harness.export.tracking.sync import sync
    from harness.housekeeping.inventory import Inventory
    from harness.housekeeping.removal import carry_out
    from harness.results.store import Store

    removal = plan(Inventory(store := Store(out)))
    if not removal.paths:
        print("There is nothing to remove.")
        return
    _print_removal(removal)
    if dry_run:
        return
    store.require_writable()
    if not (yes or _agrees()):
        print("Nothing was removed.")
        raise typer.Exit(1)
    carry_out(removal, plan)
    print("Removed.")
    if removal.trials and store.report_file.exists():
        print("The report is as it was. `harness report` renews it.")
    sync(Store(out))  # A fresh one, since one that has met a damaged file deletes no run.


def _agrees() -> bool:
    try:
        return typer.confirm("Remove these?")
    except typer.Abort:
        raise InputError(
            "There was no answer, so nothing was removed. --yes removes without asking."
        ) from None


def _print_removal(removal: Removal) -> None:
    inventory, gone = removal.inventory, {entry.key for entry in removal.trials}
    _print_trials(inventory, removal.trials)
    for kind, paths in removal.files.items():
        if paths:
            print(f"{kind.capitalize()}: {len(paths):,} ({decimal(sum(map(size_of, paths)))})")
    print(f"In all: {plural(len(gone), 'trial')} and {decimal(removal.size)}.")
    if lost := sum(row.keys <= gone for row in inventory.rows):
        print(f"{plural(lost, 'row')} would leave the leaderboard, with no newer result to take over.")


def _print_trials(inventory: Inventory, entries: Sequence[Entry], always: Sequence[str] = ()) -> None:
    """One table for each data set and protocol, in which a label stays whole, so that it can be copied."""
    from harness.housekeeping.inventory import State
    from harness.reporting.tables.grids import Cell, Grid, Section, count_cell
    from harness.reporting.tables.terminal import print_sections
    from harness.results.versions import group_by

    sections = []
    for table in group_by(entries, lambda entry: (entry.dataset, entry.protocol)):
        found = {entry.state for entry in table}
        states, lines = [state for state in get_args(State) if state in always or state in found], []
        for same in group_by(table, lambda entry: entry.label):
            counts = [count_cell(sum(each.state == state for each in same)) for state in states]
            time, disk = sum(map(inventory.seconds, same)), sum(inventory.disk[each.key] for each in same)
            lines.append((same[0].label, [*counts, Cell(clock(time)), Cell(decimal(disk))]))
        grid = Grid("Trials", [*map(str.capitalize, states), "Time", "Disk"], lines)
        sections.append(Section(f"{table[0].dataset}, {table[0].protocol}", [grid]))
    print_sections(sections)
