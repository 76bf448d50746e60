"""An Optuna study that is replayed from the store.

Proposals come in batches of a fixed size and are told in order, so they depend on neither the
hardware nor on where an earlier command stopped.
"""

import math
import statistics
import warnings
from collections.abc import Generator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import optuna
import pandas as pd
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState
from pydantic import Field

from harness.errors import InputError
from harness.execution.objectives import choose
from harness.methods.method import Method
from harness.plugins.hashing import digest
from harness.results.manifests import Candidate, SearchRecord
from harness.results.record import Record
from harness.results.store import Store, file_name
from harness.settings import Settings
from harness.suites.plan import PlannedRow
from harness.suites.schema import MAX_SEARCH_TRIALS
from harness.suites.spaces import Choices, Range, Space
from harness.tasks.directions import Direction
from harness.trials.epochs import Pruning
from harness.trials.trial import Trial

FIRST_SEARCH_SEED = 1_000_000
"""Far from the seeds of the final repeats, which are therefore fresh."""
RANDOM_TRIALS = 8
MIN_CURVES_TO_PRUNE = 3
PRUNE_WARM_UP = 0.2
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class SearchSettings(Settings):
    trials: int = Field(ge=1, le=MAX_SEARCH_TRIALS)
    trial_seeds: int = Field(default=1, ge=1, le=100)
    """A candidate's score is the mean over this many seeds."""
    batch_size: int = Field(default=4, ge=1)
    """Candidates proposed together, and so the most that run at once."""
    prune: bool = False


@dataclass
class Search:
    row: PlannedRow
    space: Space
    objectives: dict[str, Direction]
    settings: SearchSettings

    @cached_property
    def record(self) -> SearchRecord:
        method, dataset = self.row.method, self.row.dataset
        space = {key: dimension.model_dump() for key, dimension in self.space.items()}
        # Without the budget, so that raising it extends the study.
        how = [space, self.objectives, self.settings.model_dump(exclude={"trials"}), optuna.__version__]
        identity = digest([Trial(dataset, method).identity, how])
        return SearchRecord(
            id=f"{file_name(method.name)}-{file_name(dataset.name)}-{identity[:8]}",
            dataset=dataset.name,
            protocol=dataset.prepared.protocol,
            model=method.name,
            objectives=list(self.objectives),
            directions=list(self.objectives.values()),
            space=space,
            optuna_version=optuna.__version__,
        )

    @cached_property
    def study(self) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=RANDOM_TRIALS)
        study = optuna.create_study(
            study_name=self.record.id, directions=self.record.directions, sampler=sampler
        )
        with warnings.catch_warnings(action="ignore"):  # Optuna calls this experimental
            study.set_metric_names(self.record.objectives)
        return study

    def batches(self, store: Store) -> Generator[list[Trial], list[Record], None]:
        """Yield each batch's trials, and take their records."""
        candidates = self.record.candidates
        while len(candidates) < self.settings.trials:
            count = min(self.settings.batch_size, self.settings.trials - len(candidates))
            pruning = self._pruning(store) if self.settings.prune else None
            asked = [self._ask() for _ in range(count)]
            planned = [self._trials(proposal.params, pruning) for proposal in asked]
            records = iter(
                (yield [trial for trials in planned if isinstance(trials, list) for trial in trials])
            )
            for proposal, trials in zip(asked, planned, strict=True):
                if isinstance(trials, list):
                    self._tell(proposal, [next(records) for _ in trials])
                else:
                    self._tell(proposal, [], str(trials))
            self.record.front = sorted(trial.number for trial in self.study.best_trials)

    def chosen(self) -> Candidate | None:
        front = [self.record.candidates[number] for number in self.record.front]
        return choose(front, self.record.directions) if front else None

    def method(self, searched: dict[str, Any]) -> Method:
        return self.row.method.with_settings(searched)

    def _ask(self) -> optuna.Trial:
        distributions = {key: self._distribution(key, dimension) for key, dimension in self.space.items()}
        if not self.study.get_trials(deepcopy=False):
            # The default goes first. Optuna is not told of a value that lies outside the space.
            defaults = {key: self.row.method.settings[key] for key in self.space}
            inside = {key: value for key, value in defaults.items() if self.space[key].contains(value)}
            self.study.enqueue_trial(inside)
            distributions = {key: distributions[key] for key in inside}
        return self.study.ask(distributions)

    def _distribution(self, key: str, dimension: Range | Choices) -> BaseDistribution:
        if isinstance(dimension, Choices):
            return CategoricalDistribution(dimension.choices)
        if isinstance(self.row.method.with_settings({key: dimension.low}).settings[key], int):
            return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
        return FloatDistribution(dimension.low, dimension.high, log=dimension.log)

    def _trials(self, searched: dict[str, Any], pruning: Pruning | None) -> list[Trial] | InputError:
        """A candidate's trials, or why these settings cannot run."""
        try:
            method = self.method(searched)
            method.check(self.row.dataset.prepared.training)
        except InputError as reason:
            return reason
        seeds = range(FIRST_SEARCH_SEED, FIRST_SEARCH_SEED + self.settings.trial_seeds)
        return [Trial(self.row.dataset, method, seed, stage="search", pruning=pruning) for seed in seeds]

    def _tell(self, proposal: optuna.Trial, records: list[Record], error: str | None = None) -> None:
        keys = [record.key for record in records]
        searched = {key: self.row.method.settings[key] for key in self.space} | proposal.params
        candidate = Candidate(number=proposal.number, settings=searched, keys=keys, state="failed")
        candidate.error = error or next((record.error for record in records if record.failed), None)
        if candidate.error is None and any(record.status == "pruned" for record in records):
            candidate.state = "pruned"
        elif candidate.error is None:
            values = [
                statistics.fmean(record.validation.get(name, math.nan) for record in records)
                for name in self.objectives
            ]
            if all(map(math.isfinite, values)):
                candidate.state, candidate.values = "complete", values
            else:
                candidate.error = "an objective has no finite value"
        proposal.set_user_attr("trial_keys", keys)
        self.study.tell(proposal, candidate.values, STATES[candidate.state])
        self.record.candidates.append(candidate)

    def _pruning(self, store: Store) -> Pruning | None:
        """The median rule: at each epoch, the median of the earlier complete trials' best so far."""
        (metric,) = self.objectives
        complete = [each for each in self.record.candidates if each.state == "complete"]
        curves = [store.curves(key) for each in complete for key in each.keys]
        if len(complete) < MIN_CURVES_TO_PRUNE or not self.row.method.trains:
            return None
        scores = [curve.set_index("epoch")[f"valid/{metric}"].dropna().cummax() for curve in curves]
        medians = pd.concat(scores, axis=1).sort_index().ffill().median(axis=1)
        medians = medians[medians.index >= PRUNE_WARM_UP * self.row.method.settings["epochs"]]
        return Pruning(metric, {int(epoch): float(value) for epoch, value in medians.items()})
