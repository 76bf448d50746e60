"""One method on one data set, with its seeds and perhaps a search: a row of the leaderboard."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from harness.data.spec import ReadSettings
from harness.errors import InputError
from harness.methods.method import Method
from harness.plan.assignments import Assigned, assign
from harness.plan.datasets import DatasetCache
from harness.plan.options import ModelEntry, Options
from harness.plan.pruning import Pruning
from harness.plan.searches import SearchPlan, plan_search
from harness.plan.trial import Stage, Trial, check_pairing, seeds_of
from harness.results.labels import settings_text
from harness.settings import Settings, Values
from harness.tasks.base import Dataset


@dataclass(frozen=True, eq=False)
class Experiment:
    """Its settings are validated, and its data is read, on first use."""

    options: Options
    entry: ModelEntry
    default_method: Method
    """The entry's method before any setting is applied."""
    data: DatasetCache
    suite_settings: tuple[Values, ...]
    """What the entry's own settings override."""
    given_settings: Values
    """What overrides the entry's own settings."""
    command_id: str
    parent: "Experiment | None" = None
    """The one whose settings it inherits, tuned ones too."""
    varied: Values = field(default_factory=dict)
    base_of: str | None = None
    """The name of the sweep whose base value it has."""

    def on(self, data: DatasetCache) -> "Experiment":
        return replace(self, data=data, parent=self.parent.on(data) if self.parent else None)

    def variations(self) -> list["Experiment"]:
        """One for each cell of the entry's `grid` or each value under its `vary`, or else itself."""
        entry = self.entry
        if entry.grid:
            cells = itertools.product(*entry.grid.values())
            return [replace(self, varied=dict(zip(entry.grid, cell, strict=True))) for cell in cells]
        varied = [
            replace(self, varied={key: value}) for key, values in entry.vary.items() for value in values
        ]
        if varied and entry.plot == "sweep":
            # Without the name, since another entry may have this very row under a name of its own.
            unnamed = entry.model_copy(update={"name": None})
            varied.append(replace(self, entry=unnamed, base_of=entry.name or self.default_method.name))
        return varied or [self]

    @cached_property
    def assigned(self) -> Assigned:
        inherited = self.parent.assigned.as_layer(self.default_method) if self.parent else {}
        layers = [self.data.settings, inherited, self.entry.set, self.given_settings, self.varied]
        return assign(self.default_method, [*self.suite_settings, *layers])

    @cached_property
    def method(self) -> Method:
        return self.default_method.with_settings(self.assigned.model)

    @cached_property
    def reading(self) -> ReadSettings:
        return ReadSettings.parse(self.assigned.reading, "the data")

    @cached_property
    def task_settings(self) -> Settings:
        return self.method.task.settings_type.parse(self.assigned.task, "the data")

    @cached_property
    def dataset(self) -> Dataset:
        method, expected = self.method, self.data.entry.fingerprint
        dataset = self.data.dataset(method.task, self.reading, self.task_settings, method.needs_features)
        if expected not in (None, dataset.prepared.fingerprint):
            raise InputError(
                f"The suite expects {dataset.name} with the fingerprint {expected}, but it has "
                f"{dataset.prepared.fingerprint}. Use the same data, or remove `fingerprint` from the suite."
            )
        return dataset

    @property
    def root(self) -> "Experiment":
        """The experiment whose search gives this one its tuned settings."""
        return self.parent.root if self.parent else self

    @cached_property
    def search(self) -> SearchPlan | None:
        if not self.options.budget:
            return None
        if self.parent:
            return self.root.search
        fixed = self.assigned.model.keys()
        return plan_search(self.method, self.dataset.prepared, self.entry.space, fixed, self.options)

    @property
    def label(self) -> str:
        name, varied = self.entry.name or self.method.name, ",".join(settings_text(self.varied, ""))
        return f"{name}[{varied}]" if varied else name

    def check_settings(self) -> None:
        """Raise `InputError` for a bad one. This reads no data."""
        _ = self.method, self.reading, self.task_settings
        if self.parent:
            self.parent.check_settings()

    def check_data(self) -> None:
        """Raise `ImpossiblePairing` if it cannot run on its data, or `InputError` for a bad search."""
        check_pairing(self.method, self.dataset.prepared)
        if self.search and self.parent:
            self.root.check_data()

    def with_searched(self, settings: Mapping[str, object]) -> Method:
        """No search changes a setting that the user gave."""
        free = {*self.method.fields, *self.method.part_keys} - self.assigned.model.keys()
        return self.method.with_settings({key: value for key, value in settings.items() if key in free})

    def repeats(self, method: Method | None = None) -> list[Trial]:
        """Its final trials, or those of the method that a search made from it."""
        return self.trials(method or self.method, self.options.seed_list, "final")

    def trials(
        self, method: Method, seeds: list[int], stage: Stage, pruning: Pruning | None = None
    ) -> list[Trial]:
        repeat = self.options.repeat if stage == "final" else "seeds"
        keep_outputs = self.options.keep_outputs and stage == "final"
        return [
            Trial(self.dataset, method, seed, repeat, stage, pruning, keep_outputs, self.command_id)
            for seed in seeds_of(method, seeds)
        ]
