"""An Optuna study that is replayed from the store.

Proposals come in batches and are told in order, so they depend on neither the hardware nor on where an
earlier command stopped.
"""

import math
import statistics
import warnings
from collections import Counter
from collections.abc import Mapping

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from harness.errors import InputError
from harness.methods.method import Method
from harness.plan.experiment import Experiment
from harness.plan.pruning import Curve, Pruning, quiet_optuna
from harness.plan.searches import Objective, SearchPlan
from harness.plan.spaces import Choices, Range
from harness.plan.trial import Trial, check_pairing
from harness.plugins.hashing import digest
from harness.results.manifests import Candidate, SearchRecord, Selection
from harness.results.record import Record
from harness.results.scores import run_of
from harness.results.store import Store, file_name
from harness.settings import Values
from harness.tasks.base import VALID
from harness.tasks.metric import Direction
from harness.tasks.selection import running

FIRST_SEARCH_SEED = 1_000_000
"""Far from the seeds of the final repeats, which are therefore fresh."""
RANDOM_CANDIDATES = 4
"""The sampler learns from the results once it has this many."""
ACCURACY_TOLERANCE = 0.05
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Search:
    """`ask()` for a batch of trials and `tell()` their records, until it is finished. It writes nothing."""

    def __init__(self, experiment: Experiment, plan: SearchPlan, store: Store) -> None:
        self.experiment, self.plan, self.store = experiment, plan, store
        self.options, self.space, self.budget = experiment.options, plan.space, experiment.options.budget
        self.experiments: list[Experiment] = []
        """Those that take their settings from it."""
        self.batch: list[Trial] = []
        self.record = self._new_record()
        sampler = optuna.samplers.TPESampler(
            seed=self.options.search_seed, n_startup_trials=RANDOM_CANDIDATES
        )
        with quiet_optuna(), warnings.catch_warnings(action="ignore"):  # It calls metric names experimental.
            self.study = optuna.create_study(
                study_name=self.record.id, directions=self.record.directions, sampler=sampler
            )
            self.study.set_metric_names(self.record.objectives)
        self._pruning = self._new_pruning()
        self._asked: list[tuple[optuna.Trial, list[Trial] | InputError]] = []
        self._stand_ins: dict[Experiment | None, list[Trial]] = {}

    @property
    def is_finished(self) -> bool:
        return len(self.record.candidates) == self.budget

    def ask(self) -> list[Trial]:
        """The next batch, which is empty once it is finished."""
        told = len(self.record.candidates)
        # The defaults go ahead alone, so that every other candidate can be pruned against them.
        size = 1 if self.plan.prune and not told else self.options.batch_size
        with quiet_optuna():
            proposals = [self._propose() for _ in range(min(size, self.budget - told))]
        self._asked = [(proposal, self._candidate_trials(proposal.params)) for proposal in proposals]
        self.batch = [trial for _, trials in self._asked if isinstance(trials, list) for trial in trials]
        return self.batch

    def tell(self, records: Mapping[str, Record]) -> None:
        """By key, with one for each trial of the batch."""
        with quiet_optuna():
            for proposal, trials in self._asked:
                if isinstance(trials, list):
                    self._tell(proposal, [records[trial.key] for trial in trials])
                else:
                    self._tell(proposal, [], str(trials))
        self._asked, self.batch = [], []
        self.record.front = sorted(trial.number for trial in self.study.best_trials)

    def chosen(self) -> Candidate | None:
        front = [self.record.candidates[number] for number in self.record.front]
        return choose(front, self.record.directions) if front else None

    def select(self, experiment: Experiment) -> list[Trial]:
        """Note what an experiment takes from the finished search, and return its final trials."""
        chosen = self.chosen()
        finalists = [chosen] if chosen else []
        if self.plan.test_front and not experiment.parent:
            finalists += [
                self.record.candidates[n] for n in self.record.front if chosen and n != chosen.number
            ]
        repeats = {
            each.number: experiment.repeats(experiment.with_searched(each.settings)) for each in finalists
        }
        for number, trials in reversed(repeats.items()):
            selection = Selection(budget=self.budget, number=number, keys=[trial.key for trial in trials])
            self.record.selections.append(selection)
        return [trial for trials in repeats.values() for trial in trials]

    def expected_trials(self) -> Counter[Trial]:
        """Those that it has yet to propose or to choose, each as a trial at the default settings."""
        if not self._stand_ins:
            self._stand_ins = {each: each.repeats() for each in self.experiments}
            self._stand_ins[None] = self._trials(self.experiment.method)
        unasked = self.budget - len(self.record.candidates) - len(self._asked)
        return Counter(
            {trial: 1 if owner else unasked for owner, trials in self._stand_ins.items() for trial in trials}
        )

    def _new_record(self) -> SearchRecord:
        method, dataset, objectives = self.experiment.method, self.experiment.dataset, self.plan.objectives
        space = {key: dimension.model_dump() for key, dimension in self.space.items()}
        goals = [(each.name, each.source and each.source.identity) for each in objectives]
        # Without the budget, so that raising it extends the study.
        how = self.options.model_dump(include={"trial_seeds", "batch_size", "search_seed"})
        how |= {"prune": self.plan.prune, "on_base": self.plan.on_base, "optuna": optuna.__version__}
        default = Trial(dataset, method, command_id=self.experiment.command_id)
        identity = digest([default.identity, space, goals, how])
        return SearchRecord(
            id=f"{file_name(method.name)}-{file_name(dataset.name)}-{identity[:8]}",
            dataset=dataset.name,
            protocol=dataset.prepared.protocol,
            model=method.name,
            objectives=[each.name for each in objectives],
            directions=[each.metric.direction or "maximize" for each in objectives],
            titles=[f"{each.scope.replace('/', ' ')}{each.metric.title}" for each in objectives],
            space=space,
            optuna_version=optuna.__version__,
        )

    def _new_pruning(self) -> Pruning:
        prepared, objectives = self.experiment.dataset.prepared, self.record.objectives
        selection = (
            None
            if prepared.reports_final_epoch
            else (prepared.selection.metric, prepared.selection.direction)
        )
        return Pruning(list(zip(objectives, self.record.directions, strict=True)), selection)

    def _propose(self) -> optuna.Trial:
        distributions = {key: self._distribution(key, dimension) for key, dimension in self.space.items()}
        if not self.study.get_trials(deepcopy=False):
            # The default goes first. Optuna is not told of a value that lies outside the space.
            defaults = {key: self.experiment.method.value_of(key) for key in self.space}
            inside = {key: value for key, value in defaults.items() if self.space[key].contains(value)}
            self.study.enqueue_trial(inside)
            distributions = {key: distributions[key] for key in inside}
        return self.study.ask(distributions)

    def _distribution(self, key: str, dimension: Range | Choices) -> BaseDistribution:
        if isinstance(dimension, Choices):
            return CategoricalDistribution(dimension.choices)
        if isinstance(self.experiment.method.with_settings({key: dimension.low}).settings[key], int):
            return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
        return FloatDistribution(dimension.low, dimension.high, log=dimension.log)

    def _candidate_trials(self, searched: Values) -> list[Trial] | InputError:
        """Or why these settings cannot run."""
        try:
            method = self.experiment.method.with_settings(searched)
            check_pairing(method, self.experiment.dataset.prepared)
        except InputError as reason:
            return reason
        return self._trials(method)

    def _trials(self, method: Method) -> list[Trial]:
        seeds = [FIRST_SEARCH_SEED + number for number in range(self.options.trial_seeds)]
        pruning = self._pruning if self._pruning.earlier else None
        return self.experiment.trials(method.base if self.plan.on_base else method, seeds, "search", pruning)

    def _tell(self, proposal: optuna.Trial, records: list[Record], error: str | None = None) -> None:
        keys = [record.key for record in records]
        searched = {key: self.experiment.method.value_of(key) for key in self.space} | proposal.params
        candidate = Candidate(number=proposal.number, settings=searched, keys=keys, state="failed")
        candidate.error = error or next((record.error for record in records if record.failed), None)
        if candidate.error is None:
            values = [
                statistics.fmean(self._value(record, objective) for record in records)
                for objective in self.plan.objectives
            ]
            if not all(map(math.isfinite, values)):
                candidate.error = "an objective has no finite value"
            elif any(record.status == "pruned" for record in records):
                candidate.state = "pruned"
                if len(values) == 1:  # The sampler ranks the pruned ones by how far they came.
                    proposal.report(values[0], min(record.epochs_run for record in records))
            else:
                candidate.state, candidate.values = "complete", values
        if candidate.state == "complete" and self.plan.prune:
            for key in keys:
                self._pruning = self._pruning.after(self._curve(key))
        proposal.set_user_attr("trial_keys", keys)
        self.study.tell(proposal, candidate.values, STATES[candidate.state])
        self.record.candidates.append(candidate)

    def _value(self, record: Record, objective: Objective) -> float:
        if objective.source is None and objective.name in record.validation:
            return record.validation[objective.name]
        prepared, answers = self.experiment.dataset.prepared, self.store.answers(record.key)
        if (run := run_of(prepared.task, prepared.periods, answers, VALID, objective.scope)) is None:
            return math.nan
        with running(objective.metric, objective.source):
            return objective.metric.measure(run)[0]

    def _curve(self, key: str) -> Curve:
        rows = self.store.curves(key).to_dict("records")
        return [{name: value for name, value in row.items() if not math.isnan(value)} for row in rows]


def choose(front: list[Candidate], directions: list[Direction]) -> Candidate:
    """The best on the other objectives among those within 5% of the best on the first."""

    def costs(candidate: Candidate) -> list[float]:
        values = zip(candidate.values or [], directions, strict=True)
        return [-value if way == "maximize" else value for value, way in values]

    best = min(costs(candidate)[0] for candidate in front)
    close = [each for each in front if costs(each)[0] <= best + ACCURACY_TOLERANCE * abs(best)]
    return min(close, key=lambda each: (*costs(each)[1:], costs(each)[0], each.number))
