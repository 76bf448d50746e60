"""The executor that runs each fit as a Ray Tune trial."""

import logging
import os
import pickle
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import ray
from ray import tune
from ray.train.constants import _get_ray_train_session_dir
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from harness.run.driver import Driver
from harness.run.fit import Fit, FitResult
from harness.run.launcher import Finished, Lost, Order, slow_imports
from harness.run.placement import Request
from harness.run.shipping import pack
from harness.run.worker import ENDING, FitTrainable
from harness.settings import Values

TUNE_ENVIRONMENT = {
    # The store is the record, so Tune logs only through the callbacks that the user gives.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Tune's handler makes fit() return as if nothing had happened.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The placement limits what is offered.
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",
    "RAY_AIR_NEW_OUTPUT": "0",
}
REPORT_SECONDS = 2
"""A report costs Tune some milliseconds, and without callbacks only MLflow's live curves read them."""
logger = logging.getLogger(__name__)


def run_on_tune(driver: Driver, scratch: Path) -> None:
    callbacks, fits = driver.plan.options.callbacks, _Fits(driver)
    storage, name = scratch, scratch.name
    if callbacks:
        storage, name = driver.store.folder / "tune", f"{time.strftime('%Y-%m-%d_%H-%M-%S')}-{name}"
        logger.info("Tune's loggers write to %s.", storage / name)
    with _quiet_tune(name, keeps_files=bool(callbacks)):
        tune.Tuner(
            FitTrainable,
            tune_config=tune.TuneConfig(
                search_alg=_FitSearcher(fits),
                scheduler=_FitResources(fits),
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=lambda trial: f"{trial.config['model']}_{trial.trial_id}",
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=name,
                storage_path=str(storage),
                verbose=0,
                callbacks=[_FitCallback(fits), _NoProgress(), *callbacks],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if not driver.scheduler.is_finished:
        raise RuntimeError("Ray Tune stopped before every trial had ended. Run the command again to go on.")


@contextmanager
def _quiet_tune(name: str, keeps_files: bool) -> Iterator[None]:
    """Tune copies its loggers' files to their folder with each snapshot, which otherwise only costs time."""
    snapshots = {"TUNE_GLOBAL_CHECKPOINT_S": "auto" if keeps_files else "86400"}
    log, staging = logging.getLogger("ray.tune"), Path(_get_ray_train_session_dir())
    try:
        with (
            patch.dict(os.environ, TUNE_ENVIRONMENT | snapshots),
            patch.object(log, "propagate", False),
            patch.object(log, "handlers", [logging.NullHandler()]),
        ):
            yield
    finally:
        # Tune also writes among the cluster's own logs, which outlast this command.
        for folder in staging.glob(f"*/{name}"):
            shutil.rmtree(folder, ignore_errors=True)


class _Fits:
    """The fits that Tune has been given, by its trial's id."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.offered: dict[str, tuple[Fit, Request]] = {}
        self._stored: dict[int, tuple[object, ray.ObjectRef]] = {}

    def offer(self, tune_id: str) -> Values | None:
        """The config of the next fit that there is room for."""
        if (choice := self.driver.next_fit()) is None:
            return None
        self.offered[tune_id], fit = choice, choice[0]
        trial = fit.trials[0]
        method = trial.method if len(fit.trials) == 1 else trial.method.base
        about = {"model": method.name, "dataset": trial.dataset.name, "seed": trial.seed}
        return about | {"period": fit.period, "settings": dict(method.settings)}

    def send(self, tune_id: str, actor: Any) -> None:
        fit, request = self.offered[tune_id]
        self.driver.fit_started(fit)
        gpus, options = [request.gpu.id] if request.gpu else [], self.driver.plan.options
        code_files = sorted({file for trial in fit.trials for file in trial.code_files})
        report_seconds = 0 if options.callbacks else REPORT_SECONDS
        order = Order(fit.libraries, code_files, gpus, request.cpus, options.trial_timeout, report_seconds)
        pickled, shared = pack(fit)
        slow = slow_imports(module for trial in fit.trials for module in trial.imports)
        actor.take.remote(order, slow, pickled, [self._in_object_store(each) for each in shared])

    def end(self, tune_id: str, ending: Finished | Lost, node: str | None = None) -> None:
        fit, _ = self.offered.pop(tune_id)
        if isinstance(ending, Lost):
            self.driver.fit_ended(fit, ending)
            return
        result: FitResult = pickle.loads(ending.result)
        for part in result.parts:
            part.log, part.info.environment["node"] = ending.log, node
        self.driver.fit_ended(fit, result)

    def _in_object_store(self, value: object) -> ray.ObjectRef:
        """As an array of bytes, which a worker can pass on without a copy and without reading it."""
        if id(value) not in self._stored:
            self._stored[id(value)] = value, ray.put(np.frombuffer(pickle.dumps(value), np.uint8))
        return self._stored[id(value)][1]

    def __getstate__(self) -> Values:
        """Tune pickles its searcher and callbacks for a restore that never comes."""
        return {}


class _FitSearcher(Searcher):
    """Resuming replays the store, so it has no state to save."""

    def __init__(self, fits: _Fits) -> None:
        super().__init__()
        self.fits = fits

    def suggest(self, trial_id: str) -> Values | str | None:
        return Searcher.FINISHED if self.fits.driver.scheduler.is_finished else self.fits.offer(trial_id)

    def on_trial_complete(self, trial_id: str, result: object = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        pass


class _FitResources(FIFOScheduler):
    def __init__(self, fits: _Fits) -> None:
        super().__init__()
        self.fits = fits

    def on_trial_add(self, tune_controller: object, trial: TuneTrial) -> None:
        _, request = self.fits.offered[trial.trial_id]
        trial.update_resources(tune.PlacementGroupFactory([request.bundle]))


class _NoProgress(TrialProgressCallback):
    """In place of Tune's own, which prints the end of a trial that has no result even with `verbose=0`."""

    def on_trial_complete(self, *_: object, **__: object) -> None:
        pass


class _FitCallback(tune.Callback):
    """It comes before the user's, who then see only plain results."""

    def __init__(self, fits: _Fits) -> None:
        self.fits = fits

    def on_trial_start(self, iteration: int, trials: object, trial: TuneTrial, **_: object) -> None:
        self.fits.send(trial.trial_id, trial.temporary_state.ray_actor)

    def on_trial_result(
        self, iteration: int, trials: object, trial: TuneTrial, result: Values, **_: object
    ) -> None:
        if ENDING in result:
            self.fits.end(trial.trial_id, *result.pop(ENDING))
        else:
            report = {name: value for name, value in result.items() if name == "epoch" or "/" in name}
            self.fits.driver.fit_reported(self.fits.offered[trial.trial_id][0], report)

    def on_trial_error(self, iteration: int, trials: object, trial: TuneTrial, **_: object) -> None:
        if trial.trial_id in self.fits.offered:
            # Tune has just written the actor's traceback there.
            error = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
            self.fits.end(trial.trial_id, Lost("Ray lost it", error))
