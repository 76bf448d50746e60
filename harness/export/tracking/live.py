"""Keep MLflow up to date while a command runs, with the curves of the fits that are training.

A process of its own does that, so it holds up no fit, and shares no random generator with one.
"""

import _thread
import json
import logging
import math
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import joblib

from harness.export.tracking.client import ID_TAG, Tracking, open_tracking, tracking_uri
from harness.export.tracking.content import Point, legal_name
from harness.export.tracking.sync import PROCESS_TAG, live_id, sync, try_sync
from harness.export.tracking.trial_runs import live_plan
from harness.processes import python_command
from harness.results.record import Record
from harness.results.store import Store

if TYPE_CHECKING:
    from mlflow.entities import Run

    from harness.plan.trial import Trial

Report = dict[str, float]
CURVE_SECONDS = 5
"""Between two updates of the curves. A command that ends sooner starts no process."""
POINTS_AT_ONCE = 20
SYNC_SECONDS, SYNC_COST = 15, 0.01
"""Finished trials are written this often, unless that takes over this share of all the cores."""
SECONDS_TO_EXIT = 5
FINISHED = "finished"
logger = logging.getLogger(__name__)


class LiveCurves:
    """The command's side: it collects the fits' reports, and passes them on now and then."""

    def __init__(self, store: Store, suite: str) -> None:
        self._store, self._lock, self._stop = store, threading.Lock(), threading.Event()
        self._training: dict[str, tuple[Record, list[Report]]] = {}
        self._command = python_command(follow, str(store.folder), suite)
        # As they are now, since a model in this process may change them.
        self._environment, self._folder = dict(os.environ), os.getcwd()
        self._follower: subprocess.Popen[str] | None = None
        self._thread = threading.Thread(target=self._pass_on, daemon=True)

    def report(self, trial: "Trial", report: Report | None) -> None:
        """None says that the trial's fit has ended."""
        with self._lock:
            if report is None:
                self._training.pop(trial.key, None)
                return
            if trial.key not in self._training:
                self._training[trial.key] = trial.new_record(self._store.folder), []
            self._training[trial.key][1].append(report)

    def _pass_on(self) -> None:
        while not self._stop.wait(CURVE_SECONDS):
            if not (self._store.folder / "id").exists():
                continue
            # Its own session keeps Ctrl-C from reaching it.
            self._follower = self._follower or subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                text=True,
                env=self._environment,
                cwd=self._folder,
                start_new_session=True,
            )
            with self._lock:
                news = [(record, reports) for record, reports in self._training.values() if reports]
                self._training = {key: (record, []) for key, (record, _) in self._training.items()}
            for record, reports in news:
                thinned = reports[:: -math.ceil(len(reports) / POINTS_AT_ONCE)]
                self._send([record.model_dump(mode="json"), thinned])

    def _send(self, message: object) -> None:
        assert self._follower and self._follower.stdin
        with suppress(OSError, ValueError):  # The command's last sync makes up for a follower that has gone.
            print(json.dumps(message), file=self._follower.stdin, flush=True)

    def start(self) -> None:
        self._thread.start()

    def finish(self) -> bool:
        """Whether the follower has brought MLflow up to date."""
        self._stop.set()
        self._thread.join()
        if self._follower is None:
            return False
        self._send(FINISHED)
        return self._follower.wait() == 0

    def close(self) -> None:
        self._stop.set()
        self._thread.join(SECONDS_TO_EXIT)
        if self._follower:
            with suppress(subprocess.TimeoutExpired, OSError, ValueError):
                self._follower.communicate(timeout=SECONDS_TO_EXIT)
            self._follower.kill()
            self._follower.wait()


@contextmanager
def keep_in_sync(store: Store, suite: str) -> Iterator[LiveCurves]:
    """During the block, and once it has ended well."""
    curves = LiveCurves(store, suite)
    curves.start()
    try:
        yield curves
        is_synced = curves.finish()
    finally:
        curves.close()
    if not is_synced:
        sync(store)


def follow(folder: str, suite: str) -> None:
    """The follower. It ends when the command says that it has finished, or when the command has gone."""
    messages, runs = queue.SimpleQueue[object](), _LiveRuns(Store(folder), suite)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The command says what is wrong with the folder, and with MLflow at its own last try.
    logging.getLogger("harness").addHandler(logging.NullHandler())

    def read() -> None:
        for line in sys.stdin:
            messages.put(json.loads(line))
        _thread.interrupt_main()

    is_synced, next_sync, was_working = False, 0.0, True
    try:
        threading.Thread(target=read, daemon=True).start()
        while (message := _next(messages, next_sync)) != FINISHED:
            if isinstance(message, list) and was_working:
                runs.log(Record.model_validate(message[0]), message[1])
            if time.monotonic() >= next_sync:
                started, problem = time.process_time(), try_sync(Store(folder))
                if problem and was_working:
                    print(problem, file=sys.stderr, flush=True)
                # The first time is that of importing MLflow.
                cost, was_working = time.process_time() - started if next_sync else 0, problem is None
                next_sync = time.monotonic() + max(SYNC_SECONDS, cost / (SYNC_COST * joblib.cpu_count()))
        is_synced = sync(Store(folder))
    except KeyboardInterrupt:
        pass
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    runs.end_unfinished()
    os._exit(0 if is_synced else 1)  # Python would wait for the thread that reads.


def _next(messages: "queue.SimpleQueue[object]", until: float) -> object:
    try:
        return messages.get(timeout=max(0.0, min(1.0, until - time.monotonic())))
    except queue.Empty:
        return None


class _LiveRuns:
    """A failure here loses nothing, since each trial's whole curve is written once it has ended."""

    def __init__(self, store: Store, suite: str) -> None:
        self.store, self.suite = store, suite
        self.runs: dict[str, Run] = {}

    def log(self, record: Record, reports: list[Report]) -> None:
        with suppress(Exception), self._tracking() as tracking:
            plan = live_plan(record)
            process = f"{socket.gethostname()}:{os.getpid()}"
            tags = tracking.own_tags(live_id(record.key)) | {"kind": plan.kind, PROCESS_TAG: process}
            content = plan.content(self.store, tags)
            if record.key in self.runs:
                content.tags, content.params = {}, {}
            else:
                experiment = tracking.experiment(self.suite).experiment_id
                self.runs[record.key] = tracking.client.create_run(
                    experiment, content.start_time, tags, plan.name
                )
            run = self.runs[record.key].info
            content.metrics = [
                Point(legal_name(name), value, run.start_time, int(report["epoch"]))
                for report in reports
                for name, value in report.items()
                if name != "epoch" and plan.logs(name)
            ]
            tracking.log(run.run_id, content)

    def end_unfinished(self) -> None:
        if not self.runs:
            return
        with suppress(Exception), self._tracking() as tracking:
            experiment, own = tracking.experiment(self.suite), {run.info.run_id for run in self.runs.values()}
            for run in tracking.client.search_runs([experiment.experiment_id], "status = 'RUNNING'"):
                if run.info.run_id in own and run.data.tags[ID_TAG].startswith(live_id("")):
                    tracking.client.set_terminated(run.info.run_id, "KILLED")

    @contextmanager
    def _tracking(self) -> Iterator[Tracking]:
        with self.store.lock("mlflow"), open_tracking(self.store, tracking_uri(self.store)) as tracking:
            yield tracking
