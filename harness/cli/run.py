"""`harness run` and `harness search`."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from harness.cli.options import (
    DEFAULT_OUT,
    Columns,
    Encoding,
    Out,
    Protocol,
    Sep,
    SetValues,
    TimeFormat,
    parse_assignments,
)
from harness.cli.printing import print_frame

if TYPE_CHECKING:
    from harness.execution.runner import Outcome

COMPUTE = "Compute"
SuiteName = Annotated[
    str | None, Option("--suite", metavar="NAME|FILE", help="A built-in suite or a YAML file.")
]
Datasets = Annotated[list[str] | None, Option("--dataset", metavar="NAME|PATH", help="Repeatable.")]
Models = Annotated[
    list[str] | None,
    Option("--model", metavar="NAME|FILE.py:Class", help="Repeatable. Add +fair or +quota to the name."),
]
Seeds = Annotated[int | None, Option(help="Repeats of each model; the suite's, or 5.")]
Repeat = Annotated[
    str | None,
    Option(metavar="seeds|identical", help="Vary the seed, or only the order of the training edges."),
]
KeepOutputs = Annotated[bool, Option("--keep-outputs", help="Keep embeddings and top-k lists.")]
DryRun = Annotated[bool, Option("--dry-run", help="List the trials and which are done, and run nothing.")]
Address = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Join this Ray cluster.", rich_help_panel=COMPUTE)
]
Cpus = Annotated[int | None, Option(help="Threads for each trial; 1 by default.", rich_help_panel=COMPUTE)]
Gpus = Annotated[
    float | None,
    Option(
        help="A share of a GPU, or 0 for none; by default from the trials' size.", rich_help_panel=COMPUTE
    ),
]
Workers = Annotated[
    int | None, Option(help="The most trials at once; by default all that fit.", rich_help_panel=COMPUTE)
]


def run(
    suite: SuiteName = None,
    dataset: Datasets = None,
    model: Models = None,
    protocol: Protocol = None,
    seeds: Seeds = None,
    tune: Annotated[int | None, Option(metavar="N", help="First search N trials for every model.")] = None,
    settings: SetValues = None,
    repeat: Repeat = None,
    keep_outputs: KeepOutputs = False,
    out: Out = DEFAULT_OUT,
    dry_run: DryRun = False,
    address: Address = None,
    cpus_per_trial: Cpus = None,
    gpus_per_trial: Gpus = None,
    workers: Workers = None,
    columns: Columns = None,
    sep: Sep = None,
    encoding: Encoding = None,
    time_format: TimeFormat = None,
) -> None:
    """Train and evaluate what the output folder lacks, and print the leaderboard."""
    _carry_out(locals())


def search(
    trials: Annotated[int, Option(metavar="N", help="Candidates in all. Raising it extends the study.")],
    model: Models = None,
    dataset: Datasets = None,
    objective: Annotated[
        list[str] | None,
        Option(metavar="METRIC", help="Repeatable. By default accuracy against rnd or eo_gap."),
    ] = None,
    space: Annotated[
        Path | None, Option(metavar="FILE", help="A search space instead of the model's own.")
    ] = None,
    trial_seeds: Annotated[int, Option(help="Score a candidate as the mean over this many seeds.")] = 1,
    batch_size: Annotated[int, Option(help="Candidates proposed together, and so run at once.")] = 4,
    prune: Annotated[bool, Option("--prune", help="Stop trials that fall below the median curve.")] = False,
    suite: SuiteName = None,
    protocol: Protocol = None,
    seeds: Seeds = None,
    settings: SetValues = None,
    repeat: Repeat = None,
    keep_outputs: KeepOutputs = False,
    out: Out = DEFAULT_OUT,
    dry_run: DryRun = False,
    address: Address = None,
    cpus_per_trial: Cpus = None,
    gpus_per_trial: Gpus = None,
    workers: Workers = None,
    columns: Columns = None,
    sep: Sep = None,
    encoding: Encoding = None,
    time_format: TimeFormat = None,
) -> None:
    """Search a model's settings on validation, then repeat the chosen ones over fresh seeds."""
    _carry_out(locals())


def _carry_out(flags: dict[str, Any]) -> None:
    from harness.api.running import Work
    from harness.reporting.tables.terminal import print_rows

    flags["settings"] = parse_assignments(flags["settings"])
    work = Work(**flags)
    if flags["dry_run"]:
        trials = work.preview()
        print_frame(trials)
        for each in work.plan.skipped:
            print(f"Skipped: {each.model} on {each.dataset}: {each.reason}.")
        to_run = (trials["state"] == "to run").sum()
        print(f"{len(trials)} trials: {len(trials) - to_run} done, {to_run} to run.")
        return
    try:
        outcome = work.execute()
    except KeyboardInterrupt:
        print(
            "Interrupted. Finished trials are stored, and the same command goes on from there.",
            file=sys.stderr,
        )
        raise typer.Exit(130) from None
    if "trials" in flags:
        _print_fronts(outcome)
    if rows := outcome.rows():
        print_rows(outcome.store, rows)
    _print_files(outcome, flags["keep_outputs"])
    if not outcome.all_finished:
        raise typer.Exit(1)


def _print_fronts(outcome: Outcome) -> None:
    from harness.api.running import candidates_frame
    from harness.execution.search_files import best_file

    for search in outcome.searches:
        record, frame, chosen = search.record, candidates_frame(search), search.chosen()
        states = ", ".join(f"{count} {state}" for state, count in frame["state"].value_counts().items())
        front = frame[frame["on_front"]].sort_values(
            record.objectives[0], ascending=record.directions[0] == "minimize"
        )
        changes = [
            " ".join(f"{key}={_short(line[key])}" for key in record.space) for _, line in front.iterrows()
        ]
        shown = front[["trial", *record.objectives]].assign(settings=changes)
        what = "Pareto front" if len(record.objectives) > 1 else "Best trial"
        print_frame(shown, f"{what} of {record.model} on {record.dataset}, on validation ({states})")
        for error in frame["error"].dropna().unique():
            print(f"Failed: {error}")
        if chosen is not None:
            print(f"Chosen: trial {chosen.number}. To run it again:")
            suite, out = (
                os.path.relpath(path) for path in (best_file(outcome.store, search), outcome.store.folder)
            )
            print(f"  {shlex.join(['harness', 'run', '--suite', suite, '--out', out])}\n")


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _print_files(outcome: Outcome, keep_outputs: bool) -> None:
    crashes = {record.error: record for record in outcome.records.values() if record.status == "crashed"}
    for record in crashes.values():
        print(f"\n{record.model} crashed on {record.dataset}:\n{record.traceback}", file=sys.stderr)
    for record in outcome.records.values():
        if keep_outputs and record.outputs:
            folder = outcome.store.trial_folder(record.key) / "outputs"
            print(f"Outputs of {record.model} on {record.dataset}, seed {record.seed}: {folder}")
