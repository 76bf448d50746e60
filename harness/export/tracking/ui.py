"""Serve MLflow's own UI for an output folder, on loopback."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from harness import processes
from harness.errors import InputError
from harness.export.tracking.client import Tracking, mlflow_environment, open_tracking
from harness.export.tracking.database import artifact_root, local_uri
from harness.export.tracking.runs import LEADERBOARD, REPORT, read_tables
from harness.export.tracking.sync import sync
from harness.export.tracking.views import MODE, plan_views
from harness.results.store import Store

HOST = "127.0.0.1"
FORGETTING = (
    "MLflow forgets a link's columns on Back and on a reload, unless you press `Override saved view`. "
    "Beside a run it shows its GenAI menu, until you switch to `Model training` there."
)


class Link(NamedTuple):
    title: str
    addresses: dict[str, str]
    """By what each one opens."""


@contextmanager
def serve(store: Store, port: int) -> Iterator[tuple[str, "subprocess.Popen[bytes]"]]:
    """The address and the process of a server that answers, until the block ends."""
    store.require_results()
    if _is_open(port):
        raise InputError(f"Port {port} is in use. Pass another with --port.")
    if not sync(store, local_uri(store)):
        raise InputError("The MLflow database could not be written.")
    command = [sys.executable, "-P", "-m", "mlflow", "server"]
    command += ["--host", HOST, "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", local_uri(store), "--no-serve-artifacts"]
    command += ["--default-artifact-root", artifact_root(store)]
    # MLflow's job runners would add nine processes and 2 GB.
    environment = mlflow_environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    log_file = store.folder / "mlflow-ui.log"
    with log_file.open("wb") as log, ExitStack() as after_reaping, processes.watching() as mark:
        server = after_reaping.enter_context(
            subprocess.Popen(command, env=environment | mark, stdout=log, stderr=log, start_new_session=True)
        )
        while not _is_open(port):
            if server.poll() is not None:
                raise InputError(f"MLflow's server did not start. Its output is in {log_file}.")
            time.sleep(0.2)
        yield f"http://{HOST}:{port}", server


def links(store: Store, address: str) -> list[Link]:
    """To each leaderboard, each search and the report of a synced folder. None leads to an empty page."""
    with open_tracking(store, local_uri(store)) as tracking:
        return _links(tracking, address)


def _links(tracking: Tracking, address: str) -> list[Link]:
    store, found = tracking.store, []

    def runs_page(experiment_id: str) -> str:
        return f"{address}/#/experiments/{experiment_id}/runs"

    for view in plan_views(store, read_tables(store)):
        if (experiment := tracking.find_experiment(view.experiment)[1]) is None:
            continue
        page = runs_page(experiment.experiment_id)
        table = f"{page}?viewStateShareKey={view.key}&{MODE}"
        addresses = {"table": table} | ({"chart": f"{table}&compareRunsMode=CHART"} if view.has_chart else {})
        if view.choice and (runs := tracking.runs(experiment.experiment_id, view.choice)):
            addresses["choice"] = f"{page}/{runs[0].info.run_id}?{MODE}"
        found.append(Link(view.title, addresses))
    if store.report_file.exists():
        addresses = {"file": store.report_file.as_uri()}
        experiment = tracking.find_experiment(LEADERBOARD)[1]
        if experiment and (runs := tracking.runs(experiment.experiment_id, REPORT)):
            page = runs_page(experiment.experiment_id)
            addresses["MLflow"] = f"{page}/{runs[0].info.run_id}/artifacts/{store.report_file.name}?{MODE}"
        found.append(Link("Report", addresses))
    return found


def _is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
