"""Which fits can start, given the experiments and what is stored. It reads the store, and writes nothing.

A stored result answers its trial at once, which is all of resume.
"""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from harness.plan.experiment import Experiment
from harness.plan.trial import Trial
from harness.results.parts import read_part
from harness.results.record import PeriodResult, Record, Result, RunInfo
from harness.results.store import Store
from harness.run.assembly import assemble, next_periods
from harness.run.fit import Fit
from harness.run.search import Search

ATTEMPTS = 3
"""How often a fit is started before the death of its process counts as its own crash."""


@dataclass
class _OpenTrial:
    trial: Trial
    parts: dict[int, PeriodResult] = field(default_factory=dict)
    queued: set[int] = field(default_factory=set)


class Scheduler:
    """`start` one of the `ready` fits, and `end_fit` it. Store each result, and then `end_trial` it."""

    def __init__(self, experiments: Sequence[Experiment], store: Store) -> None:
        self.store = store
        self.records: dict[str, Record] = {}
        """Of the trials that have ended, by key."""
        self.reused: list[Trial] = []
        """Those of them that the store had."""
        self.searches: dict[Experiment, Search] = {}
        """An experiment that inherits shares its parent's."""
        self.repeats: dict[Experiment, list[Trial]] = {}
        """An experiment's final trials, once its search has chosen them."""
        self._open: dict[str, _OpenTrial] = {}
        self._waiting_searches: dict[str, list[Search]] = defaultdict(list)
        self._queue: OrderedDict[str, Fit] = OrderedDict()
        self._running: set[str] = set()
        self._losses = Counter[tuple[str, int]]()

        distinct: dict[str, Search] = {}
        for experiment in experiments:
            if experiment.search:
                search = Search(experiment.root, experiment.search, store)
                self.searches[experiment] = search = distinct.setdefault(search.record.id, search)
                search.experiments.append(experiment)
            else:
                self._add_repeats(experiment, experiment.repeats())
        for search in distinct.values():
            self._advance(search)
        self._interleave_models()

    @property
    def is_finished(self) -> bool:
        return not self._open

    @property
    def distinct_searches(self) -> list[Search]:
        return list(dict.fromkeys(self.searches.values()))

    @property
    def all_succeeded(self) -> bool:
        candidates = (each for search in self.distinct_searches for each in search.record.candidates)
        has_failed_trial = any(record.failed for record in self.records.values())
        return not has_failed_trial and all(each.state != "failed" for each in candidates)

    def trials_left(self) -> Counter[Trial]:
        """At most. One trial stands for those that a search has yet to propose or to choose."""
        left = Counter(each.trial for each in self._open.values())
        for search in self.distinct_searches:
            if not search.is_finished:
                left.update(search.expected_trials())
        return +left

    def ready(self) -> Iterator[Fit]:
        """In order of preference. Never one whose model is being trained, since it can soon be restored."""
        return (fit for key, fit in self._queue.items() if key not in self._running)

    def start(self, fit: Fit) -> Fit:
        """The fit to run. After a loss it has one trial, so that a fatal re-ranker fails alone."""
        self._running.add(fit.key)
        if len(fit.trials) > 1 and any((trial.key, fit.period) in self._losses for trial in fit.trials):
            self._queue[fit.key] = replace(fit, trials=fit.trials[1:])
            return replace(fit, trials=fit.trials[:1])
        return self._queue.pop(fit.key)

    def requeue(self, fit: Fit) -> None:
        """For a started fit that is to run again, before any other."""
        self._running.remove(fit.key)
        for trial in fit.trials:
            self._enqueue(trial, fit.period, fit.epochs)
        self._queue.move_to_end(fit.key, last=False)

    def retry_lost(self, fit: Fit, attempts: int) -> bool:
        """Requeue a fit that ended without a result, unless it has had so many attempts alone."""
        self._losses.update((trial.key, fit.period) for trial in fit.trials)
        if len(fit.trials) == 1 and self._losses[fit.trials[0].key, fit.period] >= attempts:
            return False
        self.requeue(fit)
        return True

    def end_fit(self, fit: Fit, parts: Sequence[PeriodResult]) -> dict[Trial, Result]:
        """Takes a part for each of its trials. Returns the results of those that need no more fits."""
        self._running.remove(fit.key)
        results = {}
        for trial, part in zip(fit.trials, parts, strict=True):
            open_trial = self._open[trial.key]
            open_trial.parts[fit.period] = part
            open_trial.queued.remove(fit.period)
            self._enqueue_next_periods(open_trial)
            if not open_trial.queued:
                results[trial] = assemble(trial, open_trial.parts, self.store.folder)
        return results

    def end_trial(self, record: Record) -> list[Search]:
        """Returns the searches that this has moved on."""
        del self._open[record.key]
        self.records[record.key] = record
        searches = dict.fromkeys(self._waiting_searches.pop(record.key, []))
        if moved_on := [search for search in searches if self._advance(search)]:
            self._interleave_models()
        return moved_on

    def _advance(self, search: Search) -> bool:
        """Go on for as long as its batches have all their results. False if it has to wait still."""
        has_moved = False
        while not (search.is_finished or any(trial.key in self._open for trial in search.batch)):
            has_moved = True
            search.tell(self.records)
            for trial in search.ask():
                self._add(trial)
                self._waiting_searches[trial.key].append(search)
        if has_moved and search.is_finished:
            for experiment in search.experiments:
                self._add_repeats(experiment, search.select(experiment))
        return has_moved

    def _add_repeats(self, experiment: Experiment, trials: list[Trial]) -> None:
        self.repeats[experiment] = trials
        for trial in trials:
            self._add(trial)

    def _add(self, trial: Trial) -> None:
        if trial.key in self.records or trial.key in self._open:
            return
        record = self.store.find(trial.key)
        if record and _is_reusable(record, trial, trial.keep_outputs):
            self.records[trial.key] = record
            self.reused.append(trial)
        else:
            self._open[trial.key] = _OpenTrial(trial, self._stored_parts(trial))
            self._enqueue_next_periods(self._open[trial.key])

    def _stored_parts(self, trial: Trial) -> dict[int, PeriodResult]:
        parts: dict[int, PeriodResult] = {}
        for period in trial.periods:
            part, is_last = read_part(self.store, trial.key, period), period == trial.periods[-1]
            if part and _is_reusable(part.info, trial, trial.keep_outputs and is_last):
                parts[period] = part
            elif trial.method.trains and not parts:
                break  # The later periods follow from validation's choice.
        if len(parts) == len(trial.periods):
            # Two commands left them between them, and only the end of a fit ends a trial.
            parts.popitem()
        return parts

    def _enqueue_next_periods(self, open_trial: _OpenTrial) -> None:
        for period, epochs in next_periods(open_trial.trial, open_trial.parts).items():
            if period not in open_trial.queued:
                open_trial.queued.add(period)
                self._enqueue(open_trial.trial, period, epochs)

    def _enqueue(self, trial: Trial, period: int, epochs: int | None) -> None:
        key = trial.fit_key(period)
        fit = self._queue.get(key, Fit((), period, epochs))
        self._queue[key] = replace(fit, trials=(*fit.trials, trial))
        if epochs is not None:  # A trial that has begun ends before another begins.
            self._queue.move_to_end(key, last=False)

    def _interleave_models(self) -> None:
        """Searches first, and the models in turn: a stopped run has every row, and the estimate is sound."""
        turns = Counter[tuple[str, str]]()
        places = {}
        for key, fit in self._queue.items():
            trial = fit.trials[0]
            turns[trial.model_on_data] += 1
            is_final = trial.stage == "final"
            places[key] = (is_final, trial.seed if is_final else 0, turns[trial.model_on_data])
        self._queue = OrderedDict(sorted(self._queue.items(), key=lambda item: places[item[0]]))


def _is_reusable(stored: RunInfo, trial: Trial, needs_outputs: bool) -> bool:
    """A crash is tried again. A divergence would only recur."""
    if stored.status == "crashed" or not trial.finds_unchanged(stored.side_files):
        return False
    return stored.failed or bool(stored.outputs) or not needs_outputs
