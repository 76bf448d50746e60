"""Run a backlog as Ray Tune trials."""

import harness.execution.offline  # noqa: F401  # isort: skip

import logging
import os
import pickle
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from io import StringIO
from typing import Any, Self
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.search import Searcher

from harness.execution import worker
from harness.execution.backlog import Backlog
from harness.execution.job_queue import ATTEMPTS
from harness.execution.progress import Progress
from harness.execution.resources import Allocation
from harness.trials.job import Done, Job, failed

TUNE_ENVIRONMENT = {
    # The store is the record, so Tune's own logs and snapshots would only cost time.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    # Tune's handler makes fit() return as if nothing had happened.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
}


class Dispatcher:
    """The driver's side of every job: hand it out, take its result, and retry it if its worker dies."""

    def __init__(self, backlog: Backlog, shared: Sequence[Any], progress: Progress) -> None:
        self.backlog, self.progress = backlog, progress
        self.places = {id(each): place for place, each in enumerate(shared)}
        self.running: dict[str, Job] = {}

    def start(self, tune_id: str) -> dict[str, Any] | None:
        if (job := self.backlog.take()) is None:
            return None
        self.running[tune_id] = job
        self.progress.started(job)
        return worker.describe(job, self.places)

    def finish(self, tune_id: str, outcome: Done | worker.Death) -> None:
        if (job := self.running.pop(tune_id, None)) is None:
            return
        self.progress.stopped(job)
        if isinstance(outcome, worker.Death):
            if self.backlog.queue.retry(job):
                return
            cause = f"its worker died {ATTEMPTS} times ({outcome.cause}), perhaps for lack of memory"
            outcome = failed(job, cause, outcome.log)
        self.backlog.finish(job, outcome)

    # Tune copies its searcher and callbacks, and pickles them for a restore that never comes.
    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {}


def run_on_ray(backlog: Backlog, shared: Sequence[Any], allocation: Allocation, progress: Progress) -> None:
    """`shared` is what many jobs refer to. It travels once, through the object store."""
    dispatcher = Dispatcher(backlog, shared, progress)
    trainable = tune.with_parameters(
        worker.train, shared=[ray.put(each) for each in shared], threads=int(allocation.request["CPU"])
    )
    tune_log = logging.getLogger("ray.tune")
    with (
        tempfile.TemporaryDirectory(prefix="harness-tune-") as storage,
        patch.dict(os.environ, TUNE_ENVIRONMENT),
        patch.object(tune_log, "propagate", False),
        patch.object(tune_log, "handlers", [logging.NullHandler()]),
        redirect_stdout(StringIO()),
    ):
        tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([allocation.request])),
            tune_config=tune.TuneConfig(
                search_alg=_BacklogSearcher(dispatcher),
                num_samples=-1,
                max_concurrent_trials=allocation.workers,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(storage_path=storage, verbose=0, callbacks=[_Collector(dispatcher)]),
        ).fit()
    if not backlog.is_finished:
        raise RuntimeError("Ray Tune stopped before every trial had ended. Run the command again to go on.")


class _BacklogSearcher(Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher = dispatcher

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        return Searcher.FINISHED if self.dispatcher.backlog.is_finished else self.dispatcher.start(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The callback has already dealt with it."""

    def save(self, checkpoint_path: str) -> None:
        """Resuming replays the store, so there is no state to keep."""

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        """As `save`."""


class _Collector(tune.Callback):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **_: Any
    ) -> None:
        # Popped, or Tune would keep every result in memory.
        self.dispatcher.finish(trial.trial_id, pickle.loads(result.pop(worker.RESULT)))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self.dispatcher.finish(trial.trial_id, worker.Death("Ray lost it"))
