"""What a worker does at once: train one model for one period, and answer for each trial that shares it."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from unittest.mock import patch

import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from harness.errors import Diverged
from harness.methods.loading import LoadedClasses, load_classes
from harness.methods.method import RERANKER
from harness.plan.trial import METRIC, Trial
from harness.plugins.libraries import users_traceback
from harness.plugins.process_state import restoring_process
from harness.results.environment import MemoryMeter, environment
from harness.results.record import CPU, PeriodResult, RunInfo, answer_name
from harness.run.rebuilding import Rebuilding
from harness.run.trainer import Trainer, Weights
from harness.run.training import Report, Reporter
from harness.tasks.base import TEST, VALID

__all__ = ["Fit", "FitResult", "Report", "crashed", "run_fit"]

OUT_OF_GPU_MEMORY = re.compile(r"OutOfMemoryError|CUDA.*out of memory|CU\w+_STATUS_ALLOC_FAILED")


@dataclass(frozen=True, eq=False)
class Fit:
    trials: tuple[Trial, ...]
    """They differ only in their re-ranker."""
    period: int
    epochs: int | None = None
    """Chosen on validation, for a later period."""
    weights: bytes | None = None
    """Those under `weights_key`, if they have been trained before."""

    @property
    def key(self) -> str:
        return self.trials[0].fit_key(self.period)

    @property
    def weights_key(self) -> str:
        return self.trials[0].weights_key(self.period)

    @property
    def libraries(self) -> list[str]:
        """What it imports on first use, which takes seconds that are no part of its time."""
        trial, libraries = self.trials[0], []
        if "epochs" in trial.method.settings:
            libraries.append("torch._dynamo")  # Every torch optimiser imports it.
        if trial.pruning:
            libraries.append("optuna")
        return libraries


@dataclass
class FitResult:
    parts: list[PeriodResult] = field(default_factory=list)
    """One for each of the fit's trials."""
    weights: bytes | None = None

    @property
    def out_of_gpu_memory(self) -> bool:
        return any(OUT_OF_GPU_MEMORY.search(part.info.error or "") for part in self.parts)


def run_fit(
    fit: Fit, device: torch.device | str = CPU, threads: int | None = None, report: Reporter | None = None
) -> FitResult:
    """A divergence or a crash comes back as a failed part with its cause. The process is left as it was."""
    for library in fit.libraries:
        import_module(library)
    device, first = torch.device(device), fit.trials[0]
    shared, result, classes, trainer = RunInfo(), FitResult(), LoadedClasses(), None
    with ExitStack() as stack:
        stack.enter_context(restoring_process(defaults=True))
        if device.type == CPU:
            # Or an optimiser's step would start CUDA.
            stack.enter_context(patch.object(torch.cuda, "is_available", lambda: False))
        if threads:
            stack.enter_context(threadpool_limits(threads, "blas"))
            torch.set_num_threads(threads)
        memory = MemoryMeter()
        with _timing(shared):
            trained = {role: source for role, source in first.sources.items() if role != RERANKER}
            classes = stack.enter_context(load_classes(trained))
            method, period = classes.bind(first.method).base, first.dataset.prepared.periods[fit.period]
            trainer = Trainer(method, period, device, first.seed, first.repeat, first.dataset.features)
            if not _restore(trainer, fit, shared):
                result.weights = _train(trainer, fit, classes, shared, memory, report)
        curves = pd.DataFrame(trainer.history.curve if trainer else [])
        shared.epochs_run = len(curves)
        for trial in fit.trials:
            part = PeriodResult(shared.model_copy(deep=True), curves=curves)
            if trainer and not shared.failed:
                with _timing(part.info):
                    _answer(trainer, trial, fit.period, classes, part)
            # A failure's too, since a side file can be what made it diverge.
            part.info.add_side_files(classes.side_files)
            part.info.peak_memory = max(memory.peak, part.info.peak_memory)
            name = torch.cuda.get_device_name(device) if device.type == "cuda" else CPU
            part.info.environment = {**environment(), "device": name, "threads": torch.get_num_threads()}
            result.parts.append(part)
    return result


def crashed(fit: Fit, cause: str, log: str = "") -> FitResult:
    """For a fit that could not run to its end."""
    now = time.time()
    info = RunInfo(status="crashed", error=cause, traceback=cause, started_at=now, finished_at=now)
    return FitResult([PeriodResult(info.model_copy(), log=log) for _ in fit.trials])


def _restore(trainer: Trainer, fit: Fit, info: RunInfo) -> bool:
    """Take up the stored weights, with their curve and what they cost, if they still hold."""
    stored = Weights.from_bytes(fit.weights) if fit.weights and trainer.method.trains else None
    is_own = fit.weights_key == fit.key
    if stored is None or (is_own and stored.notes["epochs"] != fit.epochs):
        return False
    trained = RunInfo.model_validate(stored.notes["info"])
    if not (fit.trials[0].finds_unchanged(trained.side_files) and trainer.restore(stored)):
        return False
    if not is_own:  # The validation fit has the curve and the cost.
        info.side_files = trained.side_files
        return True
    trainer.history.curve = stored.notes["curve"]
    vars(info).update(vars(trained), started_at=info.started_at)
    return True


def _train(
    trainer: Trainer,
    fit: Fit,
    classes: LoadedClasses,
    info: RunInfo,
    memory: MemoryMeter,
    report: Reporter | None,
) -> bytes | None:
    """Returns the weights."""
    started, cpu_started, history = time.time(), time.process_time(), trainer.history
    own_metric = classes.sources[METRIC].loaded() if METRIC in classes.sources else None
    if fit.epochs is None and trainer.method.trains:
        trainer.train_and_select(fit.trials[0].dataset.prepared, own_metric, fit.trials[0].pruning, report)
    else:
        trainer.train(fit.epochs)
    probe = trainer.probe().cpu()
    info.status = "pruned" if history.pruned else "finished"
    info.selected_epoch, info.side_files = history.selected_epoch, classes.side_files
    info.seconds["train"], info.peak_memory = history.train_seconds, memory.peak
    spent = {"total": time.time() - started, "cpu": time.process_time() - cpu_started}
    trained = info.model_copy(update={"seconds": info.seconds | spent})
    notes = {"epochs": fit.epochs, "info": trained.model_dump(mode="json"), "curve": history.curve}
    return Weights(trainer.states, probe, notes).to_bytes()


def _answer(trainer: Trainer, trial: Trial, number: int, classes: LoadedClasses, part: PeriodResult) -> None:
    prepared, period, reranker = trial.dataset.prepared, trainer.period, trial.method.reranker
    held_out = {VALID: period.valid, TEST: period.test if trial.stage == "final" else None}
    keeps_outputs = trial.keep_outputs and number == len(prepared.periods) - 1
    with ExitStack() as stack:
        stack.enter_context(restoring_process())
        own = stack.enter_context(load_classes({RERANKER: reranker} if reranker else {}))
        stack.callback(lambda: part.info.add_side_files(own.side_files))
        method = own.bind(classes.bind(trial.method))
        for prefix in trainer.states:
            with trainer.scorer(prefix, method.is_deterministic) as scorer:
                with torch.enable_grad():
                    evaluator = trainer.evaluator_for(method)
                for name, events in held_out.items():
                    if events is not None:
                        answers = evaluator.answer(scorer, events, prepared.scopes)
                        for scope, answer in answers.items():
                            part.answers[answer_name(number, name, prefix + scope)] = answer
                if isinstance(scorer, Rebuilding) and not method.source.is_built_in:
                    part.info.refitted = scorer.has_refitted
                if keeps_outputs and not prefix:
                    part.outputs = evaluator.outputs(scorer, answers)
    part.info.outputs = list(part.outputs)


@contextmanager
def _timing(info: RunInfo) -> Iterator[None]:
    """Add the block's time to `info`, and any error that ends it."""
    started, cpu_started = time.time(), time.process_time()
    info.started_at = info.started_at or started
    try:
        yield
    except (Exception, SystemExit) as error:
        if type(error).__name__ == "BdbQuit":  # Leaving the debugger ends the command.
            raise KeyboardInterrupt from None
        info.status = "diverged" if isinstance(error, Diverged) else "crashed"
        info.error, info.traceback = f"{type(error).__name__}: {error}", users_traceback(error)
    info.finished_at = time.time()
    for name, spent in (("total", info.finished_at - started), ("cpu", time.process_time() - cpu_started)):
        info.seconds[name] = info.seconds.get(name, 0.0) + spent
