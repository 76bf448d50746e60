"""Run a backlog as Ray Tune trials."""

import harness.execution.offline  # noqa: F401  # isort: skip

import logging
import os
import pickle
import tempfile
from collections import Counter
from contextlib import redirect_stdout
from io import StringIO
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.search import Searcher

from harness.execution import worker
from harness.execution.backlog import Backlog
from harness.execution.progress import Progress
from harness.execution.resources import Allocation
from harness.results.record import Result
from harness.trials.trial import Dataset, Trial

ATTEMPTS = 3
"""How often a trial is started before the death of its worker counts as its own crash."""
TUNE_ENVIRONMENT = {
    # The store is the record, so Tune's own logs and snapshots would only cost time.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    # Tune's handler makes fit() return as if nothing had happened.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
}


class Dispatcher:
    """The driver's side of every trial: hand it out, take its result, and retry it if its worker dies."""

    def __init__(self, backlog: Backlog, datasets: list[Dataset], progress: Progress) -> None:
        self.backlog, self.datasets, self.progress = backlog, datasets, progress
        self.running: dict[str, Trial] = {}
        self.attempts: Counter[str] = Counter()

    def start(self, tune_id: str) -> dict[str, Any]:
        trial = self.running[tune_id] = self.backlog.pending.popleft()
        self.attempts[trial.key] += 1
        self.progress.started(trial)
        return worker.describe(trial, self.datasets.index(trial.dataset))

    def finish(self, tune_id: str, outcome: Result | str) -> None:
        """`outcome` is the trial's result, or the text of why it has none."""
        trial = self.running.pop(tune_id)
        if isinstance(outcome, str):
            cause = {"error": outcome.splitlines()[-1], "traceback": outcome}
            outcome = Result(trial.new_record().model_copy(update=cause))
        outcome.record.code_files = trial.method.code[1]
        self.backlog.finish(outcome)
        self.progress.ended(trial, outcome.record)

    def lose(self, tune_id: str) -> None:
        if (trial := self.running.get(tune_id)) is None:
            return
        if self.attempts[trial.key] < ATTEMPTS:
            self.backlog.pending.appendleft(self.running.pop(tune_id))
        else:
            self.finish(tune_id, f"its worker died {ATTEMPTS} times, perhaps for lack of memory")


def run_on_ray(backlog: Backlog, datasets: list[Dataset], allocation: Allocation, progress: Progress) -> None:
    dispatcher = Dispatcher(backlog, datasets, progress)
    # Tune copies and pickles its searcher and callbacks, so they only know where the dispatcher is.
    handle = id(dispatcher)
    _dispatchers[handle] = dispatcher
    trainable = tune.with_parameters(
        worker.train, datasets=[ray.put(each) for each in datasets], threads=int(allocation.request["CPU"])
    )
    tune_log = logging.getLogger("ray.tune")
    try:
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
                    search_alg=_BacklogSearcher(handle),
                    num_samples=-1,
                    max_concurrent_trials=allocation.workers,
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(storage_path=storage, verbose=0, callbacks=[_Collector(handle)]),
            ).fit()
    finally:
        del _dispatchers[handle]
    if not backlog.is_finished:
        raise RuntimeError("Ray Tune stopped before every trial had ended. Run the command again to go on.")


_dispatchers: dict[int, Dispatcher] = {}


class _BacklogSearcher(Searcher):
    def __init__(self, handle: int) -> None:
        super().__init__()
        self.handle = handle

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        dispatcher = _dispatchers[self.handle]
        if dispatcher.backlog.pending:
            return dispatcher.start(trial_id)
        return Searcher.FINISHED if dispatcher.backlog.is_finished else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The callback has already dealt with it."""

    def save(self, checkpoint_path: str) -> None:
        """Resuming replays the store, so there is no state to keep."""

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        """As `save`."""


class _Collector(tune.Callback):
    def __init__(self, handle: int) -> None:
        self.handle = handle

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **_: Any
    ) -> None:
        # Popped, or Tune would keep every result in memory.
        _dispatchers[self.handle].finish(trial.trial_id, pickle.loads(result.pop(worker.RESULT)))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        _dispatchers[self.handle].lose(trial.trial_id)
