"""What a worker does at once: fit one model for one period, and answer for each trial that shares it."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from harness.errors import Diverged
from harness.methods.method import RERANKER
from harness.plugins.libraries import users_traceback
from harness.plugins.process_state import restoring_process
from harness.plugins.sources import Source
from harness.results.environment import environment, peak_memory, reset_peak_memory
from harness.results.record import Course, Part, answer_name
from harness.tasks.base import TEST, VALID
from harness.trials.fitting import Fit
from harness.trials.opening import Opened, opening
from harness.trials.trial import METRIC, Trial
from harness.trials.weights import Weights


@dataclass(frozen=True, eq=False)
class Job:
    trials: tuple[Trial, ...]
    """They differ only in their re-ranker."""
    period: int
    epochs: int | None = None
    """Chosen on validation, for a later period."""
    weights: bytes | None = None
    """Of this very fit, if an earlier job has trained it."""

    @property
    def key(self) -> str:
        return self.trials[0].fit_key(self.period)


@dataclass
class Done:
    parts: list[Part]
    """One for each of the job's trials."""
    weights: bytes | None = None


def run_job(job: Job, device: torch.device | str = "cpu", threads: int | None = None) -> Done:
    """A divergence or a crash comes back as a failed part with its cause. The process is left as it was."""
    device, first = torch.device(device), job.trials[0]
    shared, done, opened, fit = Course(), Done([]), Opened(), None
    with ExitStack() as stack:
        stack.enter_context(restoring_process(defaults=True))
        if threads:
            stack.enter_context(threadpool_limits(threads, "blas"))
            torch.set_num_threads(threads)
        reset_peak_memory()
        with _timing(shared):
            opened = stack.enter_context(opening(_without_reranker(first)))
            period = first.dataset.prepared.periods[job.period]
            method = opened.bind(first.method).base
            fit = Fit(method, period, device, first.seed, first.repeat, first.dataset.features)
            done.weights = _train_or_restore(fit, job, opened, shared)
        curves = pd.DataFrame(fit.history.curve if fit else [])
        shared.epochs_run = len(curves)
        for trial in job.trials:
            done.parts.append(part := Part(shared.model_copy(deep=True), curves=curves))
            if fit and not shared.failed:
                with _timing(part.course):
                    _answer(fit, trial, job.period, opened, part)
            # A failure's too, since a side file can be what made it diverge.
            part.course.add_side_files(opened.side_files)
            part.course.peak_memory = max(peak_memory(), part.course.peak_memory)
            name = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
            part.course.environment = {**environment(), "device": name, "threads": torch.get_num_threads()}
    return done


def failed(job: Job, cause: str, log: str = "") -> Done:
    """For a job that could not run to its end."""
    now = time.time()
    course = Course(status="crashed", error=cause, traceback=cause, started_at=now, finished_at=now)
    return Done([Part(course.model_copy(), log=log) for _ in job.trials])


def _failure(error: BaseException) -> dict[str, str]:
    """The fields of a course that this error ended."""
    status = "diverged" if isinstance(error, Diverged) else "crashed"
    return {
        "status": status,
        "error": f"{type(error).__name__}: {error}",
        "traceback": users_traceback(error),
    }


def _without_reranker(trial: Trial) -> dict[str, Source]:
    return {role: source for role, source in trial.sources.items() if role != RERANKER}


def _train_or_restore(fit: Fit, job: Job, opened: Opened, course: Course) -> bytes | None:
    """Returns the weights, if they are new."""
    trial, history = job.trials[0], fit.history
    stored = Weights.from_bytes(job.weights) if job.weights and fit.method.trains else None
    if stored and stored.notes["epochs"] == job.epochs:
        trained = Course.model_validate(stored.notes["course"])
        if trial.finds_unchanged(trained.side_files) and fit.restore(stored):
            history.curve = stored.notes["curve"]
            vars(course).update(vars(trained), started_at=course.started_at)
            return None
    started, cpu_started = time.time(), time.process_time()
    own_metric = opened.sources[METRIC].loaded() if METRIC in opened.sources else None
    fit.train(trial, job.epochs, own_metric)
    probe = fit.probe().cpu()
    course.status = "pruned" if history.pruned else "finished"
    course.selected_epoch, course.side_files = history.selected_epoch, opened.side_files
    course.seconds["train"], course.peak_memory = history.train_seconds, peak_memory()
    spent = {"total": time.time() - started, "cpu": time.process_time() - cpu_started}
    trained = course.model_copy(update={"seconds": course.seconds | spent})
    notes = {"epochs": job.epochs, "course": trained.model_dump(mode="json"), "curve": history.curve}
    return Weights(fit.states, probe, notes).to_bytes()


def _answer(fit: Fit, trial: Trial, number: int, opened: Opened, part: Part) -> None:
    prepared, period, reranker = trial.dataset.prepared, fit.period, trial.method.reranker
    names = [name for name in (VALID, TEST)[: 1 + (trial.stage == "final")] if getattr(period, name)]
    with restoring_process(), opening({RERANKER: reranker} if reranker else {}) as own, ExitStack() as stack:
        stack.callback(lambda: part.course.add_side_files(own.side_files))
        method = own.bind(opened.bind(trial.method))
        for prefix in fit.states:
            with fit.scorer(prefix, method.is_deterministic) as scorer:
                with torch.enable_grad():
                    evaluator = fit.evaluator_for(method)
                for name in names:
                    answers = evaluator.answer(scorer, getattr(period, name), prepared.scopes)
                    part.answers |= {
                        answer_name(number, name, prefix + key): each for key, each in answers.items()
                    }
                if trial.keep_outputs and number == len(prepared.periods) - 1 and not prefix:
                    part.outputs = evaluator.outputs(scorer, answers)
    part.course.outputs = list(part.outputs)


@contextmanager
def _timing(course: Course) -> Iterator[None]:
    """Add the block's time to the course, and any error that ends it."""
    started, cpu_started = time.time(), time.process_time()
    course.started_at = course.started_at or started
    try:
        yield
    except (Exception, SystemExit) as error:
        if type(error).__name__ == "BdbQuit":  # Leaving the debugger ends the command.
            raise KeyboardInterrupt from None
        vars(course).update(_failure(error))
    course.finished_at = time.time()
    for name, spent in (("total", course.finished_at - started), ("cpu", time.process_time() - cpu_started)):
        course.seconds[name] = course.seconds.get(name, 0.0) + spent
