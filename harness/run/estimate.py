"""How much time and disk the remaining trials will take, from the trials that have ended."""

import statistics
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from harness.messages import clock, plural
from harness.plan.plan import Plan
from harness.plan.trial import Trial
from harness.results.record import Record
from harness.results.store import Store
from harness.run.placement import memory_estimate

Model = tuple[str, str]
"""A data set, and a model without its re-ranker."""
MOST_SAMPLES = 20
"""Of a model's stored results, the latest."""


class Estimate(NamedTuple):
    seconds: float
    """Of work, over all the workers."""
    disk: float
    """Bytes."""
    guessed: int
    """The models that have yet to be timed."""

    def describe(self, workers: int) -> str:
        disk = f"{self.disk / 1e9:.1f} GB" if self.disk >= 1e9 else f"{max(1, self.disk / 1e6):.0f} MB"
        text = f"{clock(self.seconds / workers)} on {plural(workers, 'worker')}, and {disk} of disk"
        if self.guessed:
            text += f" (rough, with {plural(self.guessed, 'model')} yet to be timed)"
        return text


class _Sample(NamedTuple):
    stage: str
    seconds: float
    """For one fit, and for each epoch that it was allowed."""
    disk: float
    """For one fit."""


class Estimator:
    """A model that has not been timed is weighed against those that have, by its memory estimate."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self._store = store
        self._sizes: dict[Model, int] = {}
        self._trains: dict[Model, bool] = {}
        self._samples: dict[Model, list[_Sample]] = defaultdict(list)
        planned: dict[tuple[str, str], Model] = {}
        for experiment in plan.experiments:
            method, dataset = experiment.method, experiment.dataset
            model = Trial(dataset, method).model_on_data
            planned[dataset.prepared.content, method.name] = model
            if model not in self._sizes:
                self._sizes[model], self._trains[model] = memory_estimate(method, dataset), method.trains
        for record in sorted(store.records(), key=lambda record: -record.finished_at):
            known = planned.get((record.content or "", record.model))
            if known and len(self._samples.get(known, ())) < MOST_SAMPLES:
                self.add(known, record)

    def add(self, model: Model, record: Record) -> None:
        if not record.failed and "total" in record.seconds:
            fits = 1 + len(record.periods)
            seconds = record.seconds["total"] / fits / record.settings.get("epochs", 1)
            self._samples[model].append(_Sample(record.stage, seconds, self._store.disk_usage(record) / fits))

    def of(self, trials: Mapping[Trial, int]) -> Estimate | None:
        """None until a model like each of these has been timed: one that trains, or one that does not."""
        models: dict[tuple[Model, str], dict[tuple[str, int], tuple[float, int]]] = defaultdict(dict)
        for trial, count in trials.items():
            fits = count * len(trial.periods)
            # Trials that differ only in their re-ranker share their fits.
            epochs = fits * trial.method.settings.get("epochs", 1)
            models[trial.model_on_data, trial.stage][trial.base.key, count] = epochs, fits
        seconds, disk = 0.0, 0.0
        for (model, stage), work in models.items():
            if (sample := self._typical(model, stage)) is None:
                return None
            seconds += sample.seconds * sum(epochs for epochs, _ in work.values())
            disk += sample.disk * sum(fits for _, fits in work.values())
        return Estimate(seconds, disk, len({model for model, _ in models} - self._samples.keys()))

    def _typical(self, model: Model, stage: str) -> _Sample | None:
        if model in self._samples:
            return self._mean(model, stage)
        alike = [other for other in self._samples if self._trains[other] == self._trains[model]]
        if not alike and not self._trains[model] and self._samples:
            # It costs next to nothing beside the models that train.
            return _Sample(stage, 0, 0)
        if not alike:
            return None
        means = {other: self._mean(other, stage) for other in alike}
        rates = (mean.seconds / self._sizes[other] for other, mean in means.items())
        disk = statistics.median(mean.disk for mean in means.values())
        return _Sample(stage, statistics.median(rates) * self._sizes[model], disk)

    def _mean(self, model: Model, stage: str) -> _Sample:
        samples = [each for each in self._samples[model] if each.stage == stage] or self._samples[model]
        seconds = statistics.fmean(each.seconds for each in samples)
        return _Sample(stage, seconds, statistics.fmean(each.disk for each in samples))
