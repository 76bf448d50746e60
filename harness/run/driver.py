"""What both executors ask for their next fit, and tell how it went. Only this writes a run's results."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from harness.plan.plan import Plan
from harness.plan.trial import Trial
from harness.results.commands import Claim
from harness.results.parts import drop_parts, save_part
from harness.results.record import Result
from harness.run.fit import Fit, FitResult, Report, crashed
from harness.run.launcher import Lost
from harness.run.manifests import command_record, record_experiments, record_search
from harness.run.placement import Placement, Request
from harness.run.progress import Progress
from harness.run.scheduler import ATTEMPTS, Scheduler

Listener = Callable[[Trial, Report | None], None]
"""Hears of each validation of a trial while it trains, and with None that its fit has ended."""
logger = logging.getLogger(__name__)


class Driver:
    def __init__(
        self,
        plan: Plan,
        scheduler: Scheduler,
        progress: Progress,
        listener: Listener,
        claim: Claim,
        placement: Placement,
    ) -> None:
        self.plan, self.scheduler, self.store = plan, scheduler, scheduler.store
        self.placement, self.progress, self.listener, self.claim = placement, progress, listener, claim

    def next_fit(self) -> tuple[Fit, Request] | None:
        """With what it may use. None if no fit is ready, or there is no room for one."""
        if (choice := self.placement.choose(self.scheduler.ready())) is None:
            return None
        fit, request = self.scheduler.start(choice[0]), choice[1]
        if fit.trials[0].method.trains:
            with suppress(FileNotFoundError):
                fit = replace(fit, weights=self.store.weights_file(fit.weights_key).read_bytes())
        self.placement.reserve(fit, request)
        self.progress.waiting[fit] = request
        return fit, request

    def fit_started(self, fit: Fit) -> None:
        self.placement.started(fit)
        self.progress.started(fit)
        self._state_fits()

    def fit_reported(self, fit: Fit, report: Report) -> None:
        for trial in fit.trials:
            self.listener(trial, report)

    def fit_ended(self, fit: Fit, outcome: FitResult | Lost) -> None:
        request = self.placement.release(fit)
        self.progress.stopped(fit)
        self._state_fits()
        for trial in fit.trials:
            self.listener(trial, None)
        if isinstance(outcome, Lost):
            if not self.scheduler.retry_lost(fit, 1 if outcome.timed_out else ATTEMPTS):
                self._keep(fit, crashed(fit, self._cause(outcome), outcome.log))
        elif outcome.out_of_gpu_memory and 0 < request.gpus < 1:
            self.placement.give_whole_gpu(fit)
            self.scheduler.requeue(fit)
        else:
            self._keep(fit, outcome)

    def _state_fits(self) -> None:
        self.claim.fitting(trial.key for fit in self.progress.running for trial in fit.trials)

    def _cause(self, lost: Lost) -> str:
        if lost.timed_out:
            return f"it timed out after {self.plan.options.trial_timeout:g} s (--trial-timeout)"
        return f"its worker died {ATTEMPTS} times ({lost.cause}), perhaps for lack of memory"

    def _keep(self, fit: Fit, outcome: FitResult) -> None:
        if outcome.weights and _are_weights_needed(fit):
            with self.store.replacing(self.store.weights_file(fit.weights_key)) as draft:
                draft.write_bytes(outcome.weights)
        results = self.scheduler.end_fit(fit, outcome.parts)
        for trial, part in zip(fit.trials, outcome.parts, strict=True):
            if trial in results:
                self._end_trial(trial, results[trial])
            elif not part.info.failed:
                save_part(self.store, trial.key, fit.period, part)

    def _end_trial(self, trial: Trial, result: Result) -> None:
        store, record = self.store, result.record
        if (earlier := store.record(trial.key)) and not trial.finds_unchanged(earlier.side_files):
            store.supersede(trial.key)
        store.save(result)
        if record.status != "crashed":
            drop_parts(store, trial.key)
        for search in self.scheduler.end_trial(record):
            self.claim.state(command_record(self.plan, self.scheduler))
            record_search(store, search)
            if search.is_finished:
                repeats = {each: self.scheduler.repeats[each] for each in search.experiments}
                record_experiments(store, self.plan.options, repeats)
        self.progress.ended(trial, record)


def _are_weights_needed(fit: Fit) -> bool:
    """A later re-ranker needs every period's trained model, and a trial's outputs the last."""
    trial = fit.trials[0]
    if trial.stage == "search":
        return trial.method.trains and any(each.method.reranker for each in fit.trials)
    return trial.method.trains or fit.period == trial.periods[-1]
