"""Bring MLflow into line with the output folder. A repeat changes nothing."""

from __future__ import annotations

import logging
import shutil
import socket
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from harness.data.named.downloads import file_stamp
from harness.export.tracking.client import ID_TAG, WRITER_TAG, Tracking, open_tracking, tracking_uri
from harness.export.tracking.content import RunContent, RunPlan, milliseconds
from harness.export.tracking.database import ARTIFACTS, database_file, insert_runs, local_uri
from harness.export.tracking.runs import LEADERBOARD, NO_SUITE, plan_experiments, read_tables
from harness.export.tracking.trial_runs import TABLE_TAG
from harness.export.tracking.views import (
    NOTE_TAG,
    VIEW_PREFIX,
    View,
    keeping_users_text,
    plan_views,
    with_seed_links,
)
from harness.messages import slow_step, step_progress
from harness.plugins.hashing import digest
from harness.results.store import Store

if TYPE_CHECKING:
    from mlflow.entities import Experiment, Run

CHECKSUM_TAG, PARENT_TAG = "harness.checksum", "mlflow.parentRunId"
PROCESS_TAG = "harness.process"
"""The host and the id of the process that logs a run's curve while it trains."""
RUNS_AT_ONCE = 200
logger = logging.getLogger(__name__)


class UploadsFailed(Exception):
    """Everything else was written."""


def sync(store: Store, uri: str | None = None) -> bool:
    """Update `uri`, else `MLFLOW_TRACKING_URI`, else the folder's own database. A failure is a warning."""
    with slow_step("Updating MLflow"):
        problem = try_sync(store, uri)
    if problem:
        logger.warning(problem)
    return problem is None


def try_sync(store: Store, uri: str | None = None) -> str | None:
    """Returns what went wrong."""
    uri = uri or tracking_uri(store)
    store.create()
    store.keeps_cache = True
    try:
        with store.lock("mlflow"):
            _sync(store, uri)
    except UploadsFailed as failure:
        problem, hint = str(failure), ""
    except Exception as error:  # MLflow passes on the errors of whichever database or server is behind it
        problem = f"MLflow was not updated ({_in_short(error)})"
        hint = f" If it is damaged, delete {database_file(store)}." if uri == local_uri(store) else ""
    else:
        return None
    return f"{problem}. The results are safe, and the next run or `harness sync` catches up.{hint}"


def live_id(key: str) -> str:
    """Of the run that shows a trial while it trains. It becomes the trial's own run."""
    return f"live/{key}"


def _in_short(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


def _sync(store: Store, uri: str) -> None:
    tables = read_tables(store)
    experiments, views = plan_experiments(store, tables), plan_views(store, tables)
    if uri != local_uri(store):
        _write_experiments(store, uri, experiments, views)
        return
    # Importing MLflow and listing its runs takes seconds, so skip both if neither side has changed.
    marker, database = store.folder / ".synced", database_file(store)
    checksums = {name: [(plan.id, plan.checksum) for plan in plans] for name, plans in experiments.items()}
    wanted = digest([checksums, [view.saved for view in views]])
    if database.exists() and marker.exists() and marker.read_text() == wanted + file_stamp(database):
        return
    _write_experiments(store, uri, experiments, views)
    store.write_text(marker, wanted + file_stamp(database))


def _write_experiments(
    store: Store, uri: str, experiments: dict[str, list[RunPlan]], views: list[View]
) -> None:
    failures, done, total = [], 0, sum(map(len, experiments.values()))
    written: dict[str, tuple[str, str]] = {}
    # A suite may have lost all its rows. The leaderboard comes last, since it links to the suites' runs.
    names = dict.fromkeys([*experiments, *(suite.name for suite in store.suites()), NO_SUITE, LEADERBOARD])
    with open_tracking(store, uri) as tracking:
        for name in sorted(names, key=lambda name: name == LEADERBOARD):
            plans = experiments.get(name, [])
            if not (experiment := tracking.experiment(name) if plans else tracking.find_experiment(name)[1]):
                continue
            writer = _ExperimentWriter(tracking, experiment)
            for plan in plans:
                failures += writer.write(with_seed_links(plan, written) if name == LEADERBOARD else plan)
                done += 1
                step_progress(f"{done:,} of {total:,} runs")
            writer.finish()
            writer.write_views([view for view in views if view.experiment == name])
            written |= {plan: (experiment.experiment_id, run) for plan, run in writer.run_ids.items()}
    if failures:
        raise UploadsFailed(
            f"MLflow has every number, but lacks {len(failures)} of the files ({failures[0]})"
        )


class _ExperimentWriter:
    """A run that another copy of the folder wrote is shared if it is right, and never changed or deleted."""

    def __init__(self, tracking: Tracking, experiment: Experiment) -> None:
        self.tracking, self.client, self.experiment = tracking, tracking.client, experiment
        existing = tracking.runs(experiment.experiment_id)
        own = [run for run in existing if run.data.tags.get(WRITER_TAG) == tracking.writer]
        others = (run for run in existing if run.data.tags.get(WRITER_TAG) != tracking.writer)
        self.own = {run.data.tags[ID_TAG]: run for run in reversed(own)}
        self.others = {_identity(run.data.tags): run for run in others}
        self.unused = {run.info.run_id: run for run in own}
        self.run_ids: dict[str, str] = {}
        self.new: list[tuple[str, RunContent]] = []

    def write(self, plan: RunPlan) -> list[str]:
        """Parents come before their children. Returns the uploads that failed."""
        tags = self.tracking.own_tags(plan.id) | {"kind": plan.kind}
        if plan.parent:
            tags[PARENT_TAG] = self.run_ids[plan.parent]
        final_tags = tags | {CHECKSUM_TAG: plan.checksum}
        run = self._existing(plan) or self.others.get(_identity(final_tags))
        if run is None and self.tracking.is_own and not plan.artifacts:
            self.run_ids[plan.id] = uuid.uuid4().hex
            self.new.append((self.run_ids[plan.id], plan.content(self.tracking.store, final_tags)))
            if len(self.new) >= RUNS_AT_ONCE:
                self._insert_new()
            return []
        if run is None:
            started = milliseconds(plan.started_at)
            run = self.client.create_run(self.experiment.experiment_id, started, tags, plan.name)
        self.run_ids[plan.id] = run.info.run_id
        self.unused.pop(run.info.run_id, None)
        return [] if _identity(run.data.tags) == _identity(final_tags) else self._update(run, plan, tags)

    def finish(self) -> None:
        """What is left was replaced by results of newer code, or removed from the folder."""
        self._insert_new()
        for run_id, run in self.unused.items():
            if not (self.tracking.store.damaged or _is_training(run)):
                self.client.delete_run(run_id)
                if self.tracking.is_own:
                    shutil.rmtree(self.tracking.store.folder / ARTIFACTS / run_id, ignore_errors=True)

    def write_views(self, views: list[View]) -> None:
        """A view goes with the last of its runs, unless those of another copy of the folder remain."""
        experiment, store = self.experiment, self.tracking.store
        for view in views:
            if experiment.tags.get(view.tag) != view.saved:
                self.client.set_experiment_tag(experiment.experiment_id, view.tag, view.saved)
        emptied = {run.data.tags.get(TABLE_TAG) for run in self.unused.values() if not store.damaged}
        emptied -= {view.key for view in views} | {
            run.data.tags.get(TABLE_TAG) for run in self.others.values()
        }
        for tag in experiment.tags.keys() & {f"{VIEW_PREFIX}{key}" for key in emptied}:
            self.client.delete_experiment_tag(experiment.experiment_id, tag)

    def _existing(self, plan: RunPlan) -> Run | None:
        run = self.own.pop(plan.id, None)
        if not plan.curves_of:
            return run
        if run is not None and run.info.status == "FAILED" and not plan.failed:
            self.client.delete_run(run.info.run_id)  # Its curves are those of the crash.
            del self.unused[run.info.run_id]
        elif run is not None:
            return run
        live = self.own.get(live_id(plan.curves_of))
        if live is None or not milliseconds(plan.started_at - 60) <= live.info.start_time <= milliseconds(
            plan.finished_at
        ):
            return None  # It shows another attempt at this trial.
        return self.own.pop(live_id(plan.curves_of))

    def _insert_new(self) -> None:
        if self.new:
            experiment = self.experiment
            insert_runs(self.tracking.store, experiment.experiment_id, experiment.artifact_location, self.new)
        self.new = []

    def _update(self, run: Run, plan: RunPlan, tags: dict[str, str]) -> list[str]:
        """The checksum comes last, so the next sync makes good a kill or a failed upload."""
        run_id, held = run.info.run_id, run.data.metrics
        # MLflow cannot drop a metric, so one that the run holds must not go stale.
        content = plan.content(self.tracking.store, tags, run.info.start_time, also=held.keys())
        # MLflow shows a metric's latest value, and a row's mean changes as seeds arrive.
        now = milliseconds(time.time())
        metrics = [
            point if point.step else point._replace(timestamp=now)
            for point in content.metrics
            if point.step or held.get(point.key) != point.value
        ]
        if NOTE_TAG in content.tags:
            content.tags[NOTE_TAG] = keeping_users_text(
                content.tags[NOTE_TAG], run.data.tags.get(NOTE_TAG, "")
            )
        self.tracking.log(run_id, replace(content, metrics=metrics))
        if run.info.run_name != plan.name:
            self.client.update_run(run_id, name=plan.name)
        self.client.set_terminated(run_id, content.status, content.end_time)
        if not (failures := list(self._upload(run_id, plan.artifacts))):
            self.client.set_tag(run_id, CHECKSUM_TAG, plan.checksum)
        return failures

    def _upload(self, run_id: str, paths: list[Path]) -> Iterator[str]:
        """Yields what failed. Files often go to another service than the numbers, with limits of its own."""
        for path in paths:
            try:
                if path.is_dir():
                    self.client.log_artifacts(run_id, str(path), path.name)
                else:
                    self.client.log_artifact(run_id, str(path))
            except Exception as error:
                yield f"{path.name}: {_in_short(error)}"


def _identity(tags: Mapping[str, str]) -> tuple[str | None, ...]:
    return tuple(tags.get(key) for key in (ID_TAG, PARENT_TAG, CHECKSUM_TAG))


def _is_training(run: Run) -> bool:
    """Whether a command is still logging to it. One on another host is taken to be."""
    host, _, process = run.data.tags.get(PROCESS_TAG, "").rpartition(":")
    if run.info.status != "RUNNING" or not host:
        return False
    return host != socket.gethostname() or psutil.pid_exists(int(process))
