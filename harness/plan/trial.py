"""One seed of one method on one data set, and the key of its result."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from harness.errors import GroupTooSmall
from harness.methods.method import Method
from harness.plan.pruning import Pruning
from harness.plugins.hashing import digest, file_hash, harness_files, harness_hash
from harness.plugins.reads import SideFiles
from harness.plugins.sources import InMemory, Source, SourceRecord, summary_of
from harness.results.record import Record, fit_name
from harness.settings import Values
from harness.tasks.base import Dataset, Prepared
from harness.tasks.registry import files_outside_key

TRIAL_MODULES = {"harness.run.fit", "harness.run.assembly"}
Stage = Literal["final", "search"]
METRIC = "metric"
"""The role of a user's metric that chooses epochs."""


@dataclass(frozen=True, eq=False)
class Trial:
    dataset: Dataset
    method: Method
    seed: int = 0
    repeat: Literal["seeds", "identical"] = "seeds"
    """Under `identical` the seed only shuffles the training edges."""
    stage: Stage = "final"
    pruning: Pruning | None = None
    keep_outputs: bool = False
    command_id: str = ""
    """In the key of a trial whose class has no file, so that no other command reuses its result."""

    @property
    def model_on_data(self) -> tuple[str, str]:
        """The names of its data set and of its model without a re-ranker."""
        return self.dataset.name, self.method.trained_name

    @property
    def periods(self) -> range:
        """It needs a fit for each. A search never goes past validation."""
        return range(len(self.dataset.prepared.periods) if self.stage == "final" else 1)

    @cached_property
    def base(self) -> "Trial":
        """The trial whose model this one re-ranks."""
        return replace(self, method=self.method.base) if self.method.reranker else self

    @property
    def sources(self) -> dict[str, Source]:
        own_metric = self.dataset.prepared.selection.source
        return self.method.sources | ({METRIC: own_metric} if own_metric else {})

    @property
    def imports(self) -> set[str]:
        """Of its classes."""
        return {module for source in self.sources.values() for module in source.imports}

    @cached_property
    def code_files(self) -> list[str]:
        modules = frozenset(TRIAL_MODULES | self.imports)
        return harness_files(modules, files_outside_key(self.dataset.prepared.task))

    @cached_property
    def code_hash(self) -> str:
        sources = self.sources.values()
        classes = [(source.identity, source.library_versions) for source in sources]
        is_in_memory = any(isinstance(source, InMemory) for source in sources)
        return digest([self.harness_hash, classes, self.command_id if is_in_memory else None])

    @cached_property
    def harness_hash(self) -> str:
        return harness_hash(self.code_files)

    @cached_property
    def identity(self) -> Values:
        """Everything that can change a number."""
        return self.dataset.identity | {
            "model": self.method.name,
            "settings": self.method.settings,
            "code_hash": self.code_hash,
            "seed": self.seed,
            "repeat": self.repeat,
            "stage": self.stage,
        }

    @cached_property
    def key(self) -> str:
        return digest([self.identity, self.pruning.key if self.pruning else None])

    def fit_key(self, period: int) -> str:
        """Of the trained model, which all the re-rankers share."""
        return fit_name(self.base.key, period)

    def weights_key(self, period: int) -> str:
        """Of the fit whose trained model ranks this period."""
        return self.fit_key(period if self.dataset.prepared.refits else 0)

    @property
    def weights_keys(self) -> list[str]:
        return list(dict.fromkeys(map(self.weights_key, self.periods)))

    def source_records(self, out: Path) -> dict[str, SourceRecord]:
        return {role: each.record(out) for role, each in self.sources.items() if not each.is_built_in}

    def finds_unchanged(self, side_files: SideFiles) -> bool:
        folders = {role: each.snapshot.folder for role, each in self.sources.items() if each.snapshot}
        return all(
            role in folders and file_hash(folders[role] / name) == known
            for role, hashes in side_files.items()
            for name, known in hashes.items()
        )

    def new_record(self, out: Path) -> Record:
        """The record of this trial before it has run."""
        method = self.method
        return Record(
            **self.dataset.description | self.identity,
            key=self.key,
            base_model=method.source.name,
            reranker=method.reranker.name if method.reranker else None,
            trains=method.trains,
            deterministic=method.is_deterministic,
            changed_settings=method.changed_settings,
            fits=self.weights_keys,
            descriptions={each.name: summary_of(each.loaded) for each in method.sources.values()},
            code_files=self.code_files,
            harness_hash=self.harness_hash,
            sources=self.source_records(out),
            started_at=time.time(),
            finished_at=time.time(),
        )


def seeds_of(method: Method, seeds: list[int]) -> list[int]:
    """A method that does not vary with the seed runs once."""
    return [0] if method.is_deterministic else seeds


def check_pairing(method: Method, prepared: Prepared) -> None:
    """Raise `ImpossiblePairing` unless it can run. A group has to be large enough in only one test period."""
    too_small = []
    for period in prepared.periods:
        try:
            method.check(period.training)
        except GroupTooSmall as reason:
            too_small += [reason] if period.test is not None else []
    if len(too_small) == len(prepared.tested):
        raise too_small[-1]
