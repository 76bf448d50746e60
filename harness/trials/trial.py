"""One seed of one method on one data set, and the key of its result."""

import time
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from harness.errors import GroupTooSmall
from harness.methods.method import Method
from harness.plugins.hashing import digest, file_hash, harness_files, harness_hash
from harness.plugins.sources import Source, Stamp
from harness.results.dataset import Dataset
from harness.results.record import Record, SideFiles
from harness.tasks.base import TASKS, Prepared
from harness.trials.epochs import Pruning

TRIAL_MODULES = {"harness.trials.job", "harness.trials.assembly"}
METRIC = "metric"
"""The role of a user's metric that chooses epochs."""


@dataclass(frozen=True, eq=False)
class Trial:
    dataset: Dataset
    method: Method
    seed: int = 0
    repeat: Literal["seeds", "identical"] = "seeds"
    """Under `identical` the seed only shuffles the training edges."""
    stage: Literal["final", "search"] = "final"
    pruning: Pruning | None = None
    keep_outputs: bool = False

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

    @cached_property
    def code_files(self) -> list[str]:
        task = TASKS[self.dataset.prepared.task]
        modules = TRIAL_MODULES.union(task.trial_modules, *(each.imports for each in self.sources.values()))
        return harness_files(frozenset(modules), task.foreign_folders)

    @cached_property
    def harness_hash(self) -> str:
        return harness_hash(self.code_files)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Everything that can change a number."""
        return self.dataset.identity | {
            "model": self.method.name,
            "settings": self.method.settings,
            "code_hash": digest([self.harness_hash, [each.code_hash for each in self.sources.values()]]),
            "seed": self.seed,
            "repeat": self.repeat,
            "stage": self.stage,
        }

    @cached_property
    def key(self) -> str:
        return digest([self.identity, self.pruning and asdict(self.pruning)])

    def fit_key(self, period: int) -> str:
        """Of the trained model, which all the re-rankers share."""
        return digest([self.base.key, period])

    def stamps(self, out: Path) -> dict[str, Stamp]:
        return {role: each.stamp(out) for role, each in self.sources.items() if not each.is_built_in}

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
            code_files=self.code_files,
            harness_hash=self.harness_hash,
            sources=self.stamps(out),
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
