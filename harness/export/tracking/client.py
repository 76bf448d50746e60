"""Reach MLflow, quietly and without its telemetry, and find a folder's experiments and runs there."""

import itertools
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from unittest.mock import patch
from urllib.parse import urlsplit

from harness.errors import InputError
from harness.export.tracking.content import RunContent
from harness.export.tracking.database import artifact_root, local_uri, prepare_database
from harness.processes import paused_collector
from harness.results.store import Store

if TYPE_CHECKING:
    from mlflow.entities import Experiment, Run

FOLDER_TAG, ID_TAG = "harness.folder", "harness.id"
WRITER_TAG = "harness.writer"
"""Which copy of the folder wrote a run. In the folder's own database, its own runs have none."""
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
"""Opens the experiment on its table of runs, not on the pages for language models."""
PREFIX_VARIABLE = "HARNESS_EXPERIMENT_PREFIX"
NO_REPORTS = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
DEFAULTS = {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow would retry a dead server for several minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}


def mlflow_environment() -> dict[str, str]:
    return DEFAULTS | dict(os.environ) | NO_REPORTS


def tracking_uri(store: Store) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or local_uri(store)


class Tracking:
    """One folder's part of an MLflow store."""

    def __init__(self, store: Store, uri: str) -> None:
        from mlflow import MlflowClient

        self.store, self.uri, self.is_own = store, uri, uri == local_uri(store)
        if self.is_own:
            prepare_database(store)
        self.client = MlflowClient(uri)
        self.writer = None if self.is_own else store.copy_id

    def own_tags(self, run_id: str) -> dict[str, str]:
        tags = {FOLDER_TAG: self.store.id, ID_TAG: run_id}
        return tags | {WRITER_TAG: self.writer} if self.writer else tags

    def experiment(self, suite: str) -> "Experiment":
        """Made if there is none."""
        name, found = self.find_experiment(suite)
        if found:
            return found
        location = artifact_root(self.store) if self.is_own else None
        return self.client.get_experiment(self.client.create_experiment(name, location, EXPERIMENT_TAGS))

    def find_experiment(self, suite: str) -> tuple[str, "Experiment | None"]:
        """Its name, and itself if it exists. A deleted one keeps its name, and may hold others' runs."""
        first_name = suite if self.is_own else remote_name(self.uri, suite)
        for number in itertools.count(1):
            name = first_name if number == 1 else f"{first_name} ({number})"
            experiment = self.client.get_experiment_by_name(name)
            if experiment is None or experiment.lifecycle_stage == "active":
                break
        return name, experiment

    def log(self, run_id: str, content: RunContent) -> None:
        from mlflow.entities import Metric, Param, RunTag

        metrics = [Metric(*point) for point in content.metrics]
        params = [Param(*each) for each in content.params.items()]
        self.client.log_batch(run_id, metrics, params, [RunTag(*each) for each in content.tags.items()])

    def runs(self, experiment_id: str, plan_id: str | None = None) -> list["Run"]:
        """Those of this folder and its copies, the newest first."""
        wanted = f'tags.`{FOLDER_TAG}` = "{self.store.id}"'
        if plan_id:
            wanted += f' and tags.`{ID_TAG}` = "{plan_id}"'
        runs, token = [], None
        while True:
            page = self.client.search_runs([experiment_id], wanted, page_token=token)
            runs += page
            if not (token := page.token):
                return runs


@contextmanager
def open_tracking(store: Store, uri: str) -> Iterator[Tracking]:
    """The caller's environment and logging are as they were after the block."""
    with patch.dict(os.environ, mlflow_environment()):
        with paused_collector():
            import mlflow

        log = logging.getLogger(mlflow.__name__)
        level = log.level
        log.setLevel(logging.ERROR)
        try:
            with paused_collector():
                tracking = Tracking(store, uri)
            yield tracking
        finally:
            log.setLevel(level)


def remote_name(uri: str, suite: str) -> str:
    """Of the suite's experiment. Databricks takes only a path in a folder that its workspace has."""
    prefix = os.environ.get(PREFIX_VARIABLE, "")
    if "databricks" not in (uri, urlsplit(uri).scheme):
        return prefix + suite
    name = suite if suite.startswith("/") else prefix + suite.replace("/", "-")
    if not name.startswith("/"):  # No default, since the folder that all workspaces have is open to everyone.
        raise InputError(f"Databricks needs a folder: set {PREFIX_VARIABLE}=/Users/YOU/")
    return name
