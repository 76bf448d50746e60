"""Serve MLflow's own UI for an output folder, on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from harness.errors import InputError
from harness.execution import reaper
from harness.results.rows import read_rows
from harness.results.store import Store
from harness.tracking.sync import ARTIFACTS, find_experiment, local_uri, sync
from harness.tracking.views import plan_views

HOST = "127.0.0.1"


@contextmanager
def serve(store: Store, port: int) -> Iterator[tuple[str, "subprocess.Popen[bytes]"]]:
    """The address and the process of a server that answers, until the block ends."""
    store.require_results()
    if _is_open(port):
        raise InputError(f"Port {port} is in use. Pass another with --port.")
    if not sync(store, local_uri(store)):
        raise InputError("The MLflow database could not be written.")
    command = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "server",
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    command += ["--backend-store-uri", local_uri(store), "--no-serve-artifacts"]
    command += ["--default-artifact-root", (store.folder / ARTIFACTS).as_uri()]
    # MLflow's job runners would add nine processes and 2 GB.
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    log_file = store.folder / "mlflow-ui.log"
    with log_file.open("wb") as log, ExitStack() as after_reaping, reaper.watching() as mark:
        server = after_reaping.enter_context(
            subprocess.Popen(command, env=environment | mark, stdout=log, stderr=log, start_new_session=True)
        )
        while not _is_open(port):
            if server.poll() is not None:
                raise InputError(f"MLflow's server did not start. Its output is in {log_file}.")
            time.sleep(0.2)
        yield f"http://{HOST}:{port}", server


def leaderboard_links(store: Store, address: str) -> dict[str, str]:
    """A title and a link for each leaderboard of a synced folder."""
    from mlflow import MlflowClient

    client, links = MlflowClient(local_uri(store)), {}
    for view in plan_views(read_rows(store)):
        if experiment := find_experiment(client, view.experiment)[1]:
            links[f"{view.experiment}: {view.dataset}, {view.protocol}"] = address + view.path(
                experiment.experiment_id
            )
    return links


def _is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
