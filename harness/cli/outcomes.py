"""What `harness run` and `harness search` print."""

from __future__ import annotations

import os
import shlex
import sys
from typing import TYPE_CHECKING, Any

import typer

from harness.cli.printing import print_frame

if TYPE_CHECKING:
    from harness.api.command import Command
    from harness.execution.runner import Outcome


def print_preview(command: Command) -> None:
    trials = command.preview()
    print_frame(trials)
    for each in command.plan.skipped:
        print(f"Skipped: {each.model} on {each.dataset}: {each.reason}.")
    to_run = (trials["state"] == "to run").sum()
    print(f"{len(trials)} trials: {len(trials) - to_run} done, {to_run} to run.")


def print_outcome(command: Command, outcome: Outcome) -> None:
    """Exits with 1 if a trial failed."""
    from harness.reporting.views import show_standings
    from harness.results.store import LOG_FILE

    store = outcome.store
    show_standings(store, command.boards(outcome), metric=command.metric)
    crashes = {record.error: record for record in outcome.records.values() if record.status == "crashed"}
    for record in crashes.values():
        print(f"\n{record.model} crashed on {record.dataset}:\n{record.traceback}", file=sys.stderr)
    printed = {}
    for record in outcome.records.values():
        folder, about = (
            store.trial_folder(record.key),
            f"{record.model} on {record.dataset}, seed {record.seed}",
        )
        if command.plan.keep_outputs and record.outputs:
            print(f"Outputs of {about}: {folder / 'outputs'}")
        if (folder / LOG_FILE).exists() and (record.failed or record.model not in printed):
            printed[record.model] = f"What {about} printed: {folder / LOG_FILE}"
    for line in printed.values():
        print(line, file=sys.stderr)
    if not outcome.all_finished:
        raise typer.Exit(1)


def print_fronts(outcome: Outcome) -> None:
    from harness.api.command import candidates_frame

    for search in outcome.searches:
        record, frame, chosen = search.record, candidates_frame(search), search.chosen()
        states = ", ".join(f"{count} {state}" for state, count in frame["state"].value_counts().items())
        ascending = record.directions[0] == "minimize"
        front = frame[frame["on_front"]].sort_values(record.objectives[0], ascending=ascending)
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
            suite, out = map(os.path.relpath, (outcome.store.best_file(record.id), outcome.store.folder))
            print(f"  {shlex.join(['harness', 'run', '--suite', suite, '--out', out])}\n")


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
