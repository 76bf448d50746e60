"""`harness run` and `harness search`."""

import os
import shlex
import signal
import sys
from typing import TYPE_CHECKING

import typer

from harness.cli.printing import print_frame
from harness.kernels.allocator import keep_freed_memory
from harness.plan.options import Options, SearchOptions
from harness.processes import paused_collector

if TYPE_CHECKING:
    from harness.plan.plan import Plan
    from harness.run.scheduler import Scheduler


def run(options: Options) -> None:
    """Train and evaluate what the output folder lacks, and print the leaderboard."""
    if options.gpus_per_trial == 0:  # Before a model's imports can look for one.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with paused_collector():
        from harness.api import checked_plan

    plan = checked_plan(options)
    if plan.options.dry_run:
        _print_preview(plan)
        return
    scheduler = _execute(plan)
    if isinstance(options, SearchOptions):
        _print_fronts(scheduler)
    _print_outcome(plan, scheduler)
    if not scheduler.all_succeeded:
        raise typer.Exit(1)


def search(options: SearchOptions) -> None:
    """Search a model's settings on validation, then repeat the chosen ones over fresh seeds."""
    run(options)


def _execute(plan: "Plan") -> "Scheduler":
    from harness.api import execute

    if plan.options.in_process:
        keep_freed_memory()
    stopped_by = signal.SIGINT

    def terminate(*_: object) -> None:
        """As Ctrl-C, which is the one interruption that Ray's calls let through."""
        nonlocal stopped_by
        stopped_by = signal.SIGTERM
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        raise KeyboardInterrupt

    earlier = signal.signal(signal.SIGTERM, terminate)
    try:
        return execute(plan)
    except KeyboardInterrupt:
        what = "Interrupted" if stopped_by == signal.SIGINT else "Stopped by SIGTERM"
        print(
            f"{what}. Finished trials are stored, and the same command goes on from there.", file=sys.stderr
        )
        raise typer.Exit(128 + stopped_by) from None
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _print_preview(plan: "Plan") -> None:
    import pandas as pd

    from harness.run.runner import preview

    trials, estimate = preview(plan)
    print_frame(pd.DataFrame(trials))
    for each in plan.skipped:
        print(f"Skipped: {each.model} on {each.dataset}: {each.reason}.")
    to_run = sum(trial.state == "to run" for trial in trials)
    print(f"{len(trials)} trials: {len(trials) - to_run} done, {to_run} to run.")
    if estimate:
        print(estimate)


def _print_outcome(plan: "Plan", scheduler: "Scheduler") -> None:
    from harness.api import boards_of
    from harness.reporting.views import Output, show_standings
    from harness.results.store import LOG_FILE

    store, records = scheduler.store, scheduler.records.values()
    show_standings(store, boards_of(plan, scheduler), Output(), plan.options.metric)
    for record in {record.error: record for record in records if record.status == "crashed"}.values():
        print(f"\n{record.model} crashed on {record.dataset}:\n{record.traceback}", file=sys.stderr)
    printed = {}
    for record in records:
        folder = store.trial_folder(record.key)
        about = f"{record.model} on {record.dataset}, seed {record.seed}"
        if plan.options.keep_outputs and record.outputs:
            print(f"Outputs of {about}: {folder / 'outputs'}")
        if (folder / LOG_FILE).exists() and (record.failed or record.model not in printed):
            printed[record.model] = f"What {about} printed: {folder / LOG_FILE}"
    for line in printed.values():
        print(line, file=sys.stderr)


def _print_fronts(scheduler: "Scheduler") -> None:
    from harness.api import candidates_frame
    from harness.results.labels import settings_text

    for search in scheduler.distinct_searches:
        record, frame, chosen = search.record, candidates_frame(search), search.chosen()
        states = ", ".join(f"{count} {state}" for state, count in frame["state"].value_counts().items())
        ascending = record.directions[0] == "minimize"
        front = frame[frame["on_front"]].sort_values(record.objectives[0], ascending=ascending)
        changes = [" ".join(settings_text(record.candidates[number].settings)) for number in front["trial"]]
        shown = front[["trial", *record.objectives]].assign(settings=changes)
        what = "Pareto front" if len(record.objectives) > 1 else "Best trial"
        print_frame(shown, f"{what} of {record.model} on {record.dataset}, on validation ({states})")
        for error in frame["error"].dropna().unique():
            print(f"Failed: {error}")
        if chosen is not None:
            print(f"Chosen: trial {chosen.number}. To run it again:")
            suite, out = map(os.path.relpath, (scheduler.store.best_file(record.id), scheduler.store.folder))
            print(f"  {shlex.join(['harness', 'run', '--suite', suite, '--out', out])}\n")
