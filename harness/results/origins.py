"""What the suites and searches of a folder say about each trial."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.results.record import Record
from harness.results.store import Store


@dataclass(frozen=True)
class Tuning:
    """The candidate of a search from which a row has its settings."""

    budget: int
    trial: int
    settings: dict[str, Any]


@dataclass(frozen=True)
class Origin:
    suites: list[str] = field(default_factory=list)
    name: str | None = None
    tuning: Tuning | None = None


class Origins:
    def __init__(self, store: Store) -> None:
        self._suites: dict[str, set[str]] = defaultdict(set)
        self._names: dict[str, list[tuple[float, str]]] = defaultdict(list)
        self._tunings: dict[str, list[Tuning]] = defaultdict(list)
        for suite in store.suites():
            for key, name in suite.names.items():
                self._names[key].append((suite.named_at, name))
            for key in suite.keys:
                self._suites[key].add(suite.name)
        for search in store.searches():
            tried = {candidate.number: candidate.settings for candidate in search.candidates}
            for selection in search.selections:
                settings = tried.get(selection.number, {})
                for key in selection.keys:
                    self._tunings[key].append(Tuning(selection.budget, selection.number, settings))

    def of(self, records: Sequence[Record]) -> Origin:
        """Of one row: its latest name, and the largest search that chose it."""
        keys = [record.key for record in records]
        names = [name for key in keys for name in self._names[key]]
        tunings = [tuning for key in keys for tuning in self._tunings[key]]
        return Origin(
            sorted(set().union(*(self._suites[key] for key in keys))),
            max(names)[1] if names else None,
            max(tunings, key=lambda tuning: tuning.budget, default=None),
        )
