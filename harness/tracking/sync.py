"""Bring MLflow into line with the output folder. Only the driver writes, and a repeat changes nothing."""

import harness.execution.offline  # noqa: F401  # isort: skip

import itertools
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness.data.named.downloads import file_stamp
from harness.errors import InputError
from harness.execution.collector import loading
from harness.plugins.hashing import digest
from harness.results.store import Store, sqlite_uri
from harness.tracking.runs import RunPlan, legal_name, plan_experiments
from harness.tracking.tables import read_tables
from harness.tracking.views import View, plan_views

SYNC_SECONDS = 120
CURVE_POINTS = 100
MAX_TEXT = 5000
FOLDER_TAG, ID_TAG, VERSION_TAG = "harness.folder", "harness.id", "harness.version"
WRITER_TAG = "harness.writer"
"""Which copy of the folder wrote a run. In the folder's own database, its own runs have none."""
PARENT_TAG = "mlflow.parentRunId"
ARTIFACTS = "mlflow-artifacts"
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
"""Opens the experiment on its table of runs, not on the pages for language models."""
PREFIX_VARIABLE = "HARNESS_EXPERIMENT_PREFIX"

logger = logging.getLogger(__name__)


class UploadsFailed(Exception):
    """Everything else was written."""


def local_uri(store: Store) -> str:
    return sqlite_uri(store.folder / "mlflow.db")


def sync(store: Store, uri: str | None = None) -> bool:
    """Update `uri`, else `MLFLOW_TRACKING_URI`, else the folder's own database. A failure is a warning."""
    if problem := _try_sync(store, uri):
        logger.warning(problem)
    return problem is None


def _try_sync(store: Store, uri: str | None = None) -> str | None:
    uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or local_uri(store)
    store.create()
    try:
        with store.lock("mlflow"):
            _sync(store, uri)
    except UploadsFailed as failure:
        problem, hint = str(failure), ""
    except Exception as error:  # MLflow passes on the errors of whichever database or server is behind it
        problem = f"MLflow was not updated ({_in_short(error)})"
        hint = f" If it is damaged, delete {store.folder / 'mlflow.db'}." if uri == local_uri(store) else ""
    else:
        return None
    return f"{problem}. The results are safe, and the next run or `harness sync` catches up.{hint}"


def _in_short(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


@contextmanager
def keep_in_sync(store: Store, meanwhile: bool = True) -> Iterator[None]:
    """Sync once when the block has ended well, and `meanwhile` now and then."""
    stop = threading.Event()

    def repeat() -> None:
        was_working = True
        while meanwhile and not stop.wait(SYNC_SECONDS):
            if (problem := _try_sync(store)) and was_working:
                logger.warning(problem)
            was_working = problem is None

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
    thread.join()
    sync(store)


def _sync(store: Store, uri: str) -> None:
    tables = read_tables(store)
    experiments, views = plan_experiments(store, tables), plan_views(store, tables)
    if uri != local_uri(store):
        _write_experiments(store, uri, experiments, views)
        return
    # Importing MLflow and listing its runs takes seconds, so skip both if neither side has changed.
    marker, database = store.folder / ".synced", store.folder / "mlflow.db"
    versions = {name: [(plan.id, plan.version) for plan in plans] for name, plans in experiments.items()}
    wanted = digest([versions, [view.state for view in views]])
    if database.exists() and marker.exists() and marker.read_text() == wanted + file_stamp(database):
        return
    with loading():
        _prepare_database(store)
    _write_experiments(store, uri, experiments, views)
    store.write_text(marker, wanted + file_stamp(database))


def _write_experiments(
    store: Store, uri: str, experiments: dict[str, list[RunPlan]], views: list[View]
) -> None:
    with loading():
        from mlflow import MlflowClient

        client, is_own = MlflowClient(uri), uri == local_uri(store)
    writer, failures = None if is_own else store.copy_id, []
    for name, plans in experiments.items():
        free_name, experiment = find_experiment(client, name if is_own else remote_name(uri, name))
        if experiment is None:
            location = (store.folder / ARTIFACTS).as_uri() if is_own else None
            experiment = client.get_experiment(client.create_experiment(free_name, location, EXPERIMENT_TAGS))
        failures += _sync_experiment(client, store, experiment.experiment_id, plans, writer)
        for view in views:
            if view.experiment == name and experiment.tags.get(view.tag) != view.state:
                client.set_experiment_tag(experiment.experiment_id, view.tag, view.state)
    if failures:
        raise UploadsFailed(
            f"MLflow has every number, but lacks {len(failures)} of the files ({failures[0]})"
        )


def remote_name(uri: str, suite: str) -> str:
    """Of the suite's experiment. Databricks takes only a path in a folder that its workspace has."""
    prefix = os.environ.get(PREFIX_VARIABLE, "")
    if "databricks" not in (uri, urlsplit(uri).scheme):
        return prefix + suite
    name = suite if suite.startswith("/") else prefix + suite.replace("/", "-")
    if not name.startswith("/"):  # No default, since the folder that all workspaces have is open to everyone.
        raise InputError(f"Databricks needs a folder: set {PREFIX_VARIABLE}=/Users/YOU/")
    return name


def find_experiment(client: Any, suite: str) -> tuple[str, Any]:
    """Its name, and the experiment if it exists. A deleted one keeps its name, and may hold others' runs."""
    for number in itertools.count(1):
        name = suite if number == 1 else f"{suite} ({number})"
        experiment = client.get_experiment_by_name(name)
        if experiment is None or experiment.lifecycle_stage == "active":
            break
    return name, experiment


def _prepare_database(store: Store) -> None:
    """Create the database whole or not at all, and follow the folder if it has moved."""
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import create_engine

    database = store.folder / "mlflow.db"
    if not database.exists():
        # MLflow's migrations would wait for the disk some hundred times, so they run in memory.
        with store.replacing(database) as draft, closing(sqlite3.connect(":memory:")) as new:
            _initialize_tables(create_engine("sqlite://", creator=lambda: new))
            with closing(sqlite3.connect(draft)) as copy:
                new.backup(copy)
    here = (store.folder / ARTIFACTS).as_uri()
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        moved = "SELECT DISTINCT artifact_location AS old FROM experiments WHERE old LIKE ? AND old != ?"
        for (old,) in connection.execute(moved, (f"file:%/{ARTIFACTS}", here)).fetchall():
            connection.execute(
                "UPDATE experiments SET artifact_location = ? WHERE artifact_location = ?", (here, old)
            )
            connection.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", (old, here))


def _sync_experiment(
    client: Any, store: Store, experiment_id: str, plans: list[RunPlan], writer: str | None
) -> list[str]:
    """A run that another copy of the folder wrote is shared if it is right, and never changed or deleted.

    Returns the uploads that failed.
    """
    existing = _existing_runs(client, store, experiment_id)
    own = {run.data.tags[ID_TAG]: run for run in existing if run.data.tags.get(WRITER_TAG) == writer}
    others = {_content(run.data.tags): run for run in existing if run.data.tags.get(WRITER_TAG) != writer}
    run_ids: dict[str | None, str] = {}
    failures = []
    for plan in plans:
        tags = {FOLDER_TAG: store.id, ID_TAG: plan.id, "kind": plan.kind}
        tags |= {PARENT_TAG: run_ids[plan.parent]} if plan.parent else {}
        wanted = _content(tags | {VERSION_TAG: plan.version})
        tags |= {WRITER_TAG: writer} if writer else {}
        run = own.pop(plan.id, None) or others.get(wanted)
        if run is not None and run.info.status == "FAILED" and not plan.failed and plan.curves_of:
            client.delete_run(run.info.run_id)  # its curves are those of the crash
            run = None
        if run is None:
            run = client.create_run(experiment_id, _milliseconds(plan.started_at), tags, plan.name)
        run_ids[plan.id] = run.info.run_id
        if _content(run.data.tags) != wanted:
            failures += _write_run(client, store, run, plan, tags)
    if not store.damaged:
        # What is left was replaced by results of newer code, or removed from the folder.
        for run in own.values():
            client.delete_run(run.info.run_id)
    return failures


def _content(tags: Mapping[str, str]) -> tuple[str | None, ...]:
    return tuple(tags.get(key) for key in (ID_TAG, PARENT_TAG, VERSION_TAG))


def find_run(client: Any, store: Store, experiment_id: str, plan_id: str) -> str | None:
    """MLflow's id of a planned run."""
    wanted = f'tags.`{FOLDER_TAG}` = "{store.id}" and tags.`{ID_TAG}` = "{plan_id}"'
    return next((run.info.run_id for run in client.search_runs([experiment_id], wanted)), None)


def _existing_runs(client: Any, store: Store, experiment_id: str) -> list[Any]:
    runs: list[Any] = []
    token = None
    while True:
        page = client.search_runs([experiment_id], f'tags.`{FOLDER_TAG}` = "{store.id}"', page_token=token)
        runs += page
        if not (token := page.token):
            return runs


def _write_run(client: Any, store: Store, run: Any, plan: RunPlan, tags: dict[str, str]) -> list[str]:
    """Values keep their timestamps and the version comes last, so a kill or a failed upload is made good."""
    from mlflow.entities import Metric, Param, RunTag

    run_id, finished = run.info.run_id, _milliseconds(plan.finished_at)
    # MLflow shows a metric's latest value, and a row's mean changes as seeds arrive.
    moment = finished if plan.curves_of else _milliseconds(time.time())

    def is_wanted(name: str) -> bool:
        # MLflow cannot drop a metric, so one that the run holds must not go stale.
        return plan.logs(name) or legal_name(name) in run.data.metrics

    metrics = [
        Metric(legal_name(name), value, moment, 0)
        for name, value in plan.metrics.items()
        if is_wanted(name) and run.data.metrics.get(legal_name(name)) != value
    ]
    if plan.curves_of and len(curves := store.curves(plan.curves_of)):
        curves = curves.set_index("epoch")
        for name in filter(is_wanted, curves.columns):
            points = curves[name].dropna()
            thinned = points.iloc[::-1].iloc[:: -(-len(points) // CURVE_POINTS)]
            metrics += [
                Metric(legal_name(name), value, finished, int(epoch)) for epoch, value in thinned.items()
            ]
    client.log_batch(
        run_id,
        metrics,
        [Param(legal_name(key), str(value)[:MAX_TEXT]) for key, value in plan.params.items()],
        [RunTag(key, str(value)[:MAX_TEXT]) for key, value in (plan.tags | tags).items()],
    )
    if run.info.run_name != plan.name:
        client.update_run(run_id, name=plan.name)
    # MLflow shows the end less the start as a duration, which people read as the cost.
    end = run.info.start_time + _milliseconds(plan.seconds)
    client.set_terminated(run_id, "FAILED" if plan.failed else "FINISHED", end)
    if not (failures := list(_upload(client, run_id, plan.artifacts))):
        client.set_tag(run_id, VERSION_TAG, plan.version)
    return failures


def _upload(client: Any, run_id: str, paths: list[Path]) -> Iterator[str]:
    """Yields what failed. Files often go to another service than the numbers, with limits of its own."""
    for path in paths:
        try:
            if path.is_dir():
                client.log_artifacts(run_id, str(path), path.name)
            else:
                client.log_artifact(run_id, str(path))
        except Exception as error:
            yield f"{path.name}: {_in_short(error)}"


def _milliseconds(seconds: float) -> int:
    return int(seconds * 1000)
