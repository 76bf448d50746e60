"""Sort a configuration's results by the code that gave them, and choose which to show."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, TypeVar

from harness.plugins.hashing import digest, file_hash, harness_hash
from harness.results.record import Record

Item = TypeVar("Item")
State = Literal["current", "unknown", "other"]
"""Whether today's code gave a result. It is unknown where the user's file cannot be found."""


@dataclass(frozen=True, eq=False)
class Version:
    records: list[Record]
    state: State
    files: tuple[str, ...]
    """Of its outside classes. Two files that both define `MyModel` are two models, not two versions."""

    @cached_property
    def newest(self) -> Record:
        return max(self.records, key=lambda record: record.finished_at)

    @property
    def id(self) -> str:
        record = self.records[0]
        has_changed = self.state == "other" and any(each.side_files for each in self.records)
        later = [record.content, record.superseded, has_changed] if record.content else []
        return digest([configuration_of(record), record.code_hash, *later])

    @property
    def finished_runs(self) -> float:
        """One is all that a deterministic model needs, so it counts as any number."""
        finished = [record for record in self.records if not record.failed]
        return float("inf") if finished and finished[0].deterministic else len(finished)


class CodeCheck:
    """Compares results with the files as they are now."""

    def __init__(self, out: Path) -> None:
        self.out, self.file_hash = out, cache(file_hash)

    def versions(self, records: list[Record]) -> list[Version]:
        """Of one configuration."""
        found = []
        for same_code in group_by(records, lambda each: (each.code_hash, each.content, each.superseded)):
            # A project that has moved is found through the records that were asked for since.
            guide = max(same_code, key=lambda each: (self._is_found(each), each.finished_at))
            files = tuple(
                os.path.normpath(self.out / each.file) for each in guide.sources.values() if each.file
            )
            for same in group_by(same_code, lambda each: self._state(each, guide)):  # noqa: B023
                ordered = sorted(same, key=lambda record: record.seed)
                found.append(Version(ordered, self._state(same[0], guide), files))
        return found

    def _is_found(self, record: Record) -> bool:
        return all(
            source.folder(self.out) for source in record.sources.values() if source.file or source.package
        )

    def _state(self, record: Record, guide: Record) -> State:
        if record.superseded or record.harness_hash != harness_hash(record.code_files):
            return "other"
        for role, source in guide.sources.items():
            if folder := source.folder(self.out):
                hashes = source.hashes | record.side_files.get(role, {})
                if any(self.file_hash(folder / name) != known for name, known in hashes.items()):
                    return "other"
        return "current" if self._is_found(guide) else "unknown"


def shown_versions(versions: list[Version], keys: Collection[str]) -> list[Version]:
    """The preferred one first. An older one stays until a newer one has finished as many runs."""

    def preference(version: Version) -> tuple[bool, bool, float]:
        is_own = any(record.key in keys for record in version.records)
        return is_own, version.state != "other", version.newest.finished_at

    shown: list[Version] = []
    for version in sorted(versions, key=preference, reverse=True):
        if not shown or version.finished_runs > shown[-1].finished_runs:
            shown.append(version)
    return shown


def split_of(record: Record) -> str:
    return digest([record.dataset, record.protocol, record.fingerprint, record.data_settings])


def configuration_of(record: Record) -> str:
    features = [record.features] if record.features else []
    return digest([split_of(record), record.model, record.settings, record.repeat, *features])


def group_by(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
