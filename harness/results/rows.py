"""Group stored trials into leaderboard rows, and give each row a label of its own."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from harness.plugins.hashing import current_code_hash, digest
from harness.results.record import Record
from harness.results.store import Store

Item = TypeVar("Item")


class Summary(NamedTuple):
    mean: float
    std: float | None
    """The sample deviation; None for a single run."""
    runs: int


@dataclass(frozen=True, eq=False)
class Row:
    """The repeats of one configuration, from one version of the code, on one split of one data set."""

    dataset: str
    protocol: str
    model: str
    """Unique within `dataset` and `protocol`. Only rows that share those two may be compared."""
    records: list[Record]
    """By seed, failed ones too."""
    stale: bool
    """The installed code is not the code that gave these numbers."""
    search_trials: int
    """The budget of the search that chose these settings; 0 if none did."""
    suites: list[str]

    @property
    def first(self) -> Record:
        """For what all the repeats share: facts, settings, the task's metric names."""
        return self.records[0]

    @property
    def id(self) -> str:
        return digest([_configuration(self.first), self.first.code_hash])

    @property
    def finished(self) -> list[Record]:
        return [record for record in self.records if not record.failed]

    @property
    def failed(self) -> list[Record]:
        return [record for record in self.records if record.failed]

    @cached_property
    def metrics(self) -> dict[str, Summary]:
        """A metric may have fewer runs than the row, as `best/` has when no epoch of a run qualified."""
        values = defaultdict(list)
        for record in self.finished:
            for name, value in record.metrics.items():
                values[name].append(value)
        return {name: _summarise(runs) for name, runs in values.items()}


def read_rows(store: Store) -> list[Row]:
    finals = [record for record in store.records() if record.stage == "final"]
    versions = [
        _preferred_version(versions)
        for configuration in group_by(finals, _configuration)
        for versions in _by_origin(group_by(configuration, lambda record: record.code_hash))
    ]
    suites, budgets = defaultdict(set), defaultdict[str, int](int)
    for suite in store.suites():
        for key in suite.keys:
            suites[key].add(suite.name)
    for selection in (selection for search in store.searches() for selection in search.selections):
        for key in selection.keys:
            budgets[key] = max(budgets[key], selection.budget)

    rows = []
    for same_name in group_by(versions, lambda records: (records[0].dataset, records[0].protocol)):
        tables = group_by(same_name, lambda records: _split(records[0]))
        for dataset, table in zip(_dataset_labels(tables), tables, strict=True):
            for variants in group_by(table, lambda records: records[0].model):
                for model, records in zip(
                    _model_labels([each[0] for each in variants]), variants, strict=True
                ):
                    rows.append(
                        Row(
                            dataset=dataset,
                            protocol=records[0].protocol,
                            model=model,
                            records=sorted(records, key=lambda record: record.seed),
                            stale=not _is_current(records),
                            search_trials=max(budgets[record.key] for record in records),
                            suites=sorted(set().union(*(suites[record.key] for record in records))),
                        )
                    )
    return sorted(rows, key=lambda row: (row.dataset, row.protocol, row.model))


def group_by(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _summarise(values: list[float]) -> Summary:
    mean = statistics.fmean(values)
    if len(values) == 1:
        return Summary(mean, None, 1)
    if min(values) == max(values):
        return Summary(values[0], 0.0, len(values))
    return Summary(
        mean, (sum((value - mean) ** 2 for value in values) / (len(values) - 1)) ** 0.5, len(values)
    )


def _split(record: Record) -> str:
    return digest([record.dataset, record.protocol, record.fingerprint, record.data_settings])


def _configuration(record: Record) -> str:
    return digest([_split(record), record.model, record.settings, record.repeat])


def _newest(records: list[Record]) -> Record:
    return max(records, key=lambda record: record.finished_at)


def _by_origin(versions: list[list[Record]]) -> list[list[list[Record]]]:
    """Two files that both define `MyModel` are two models, not two versions of one."""
    return group_by(versions, lambda records: _newest(records).origin)


def _is_current(records: list[Record]) -> bool:
    record = _newest(records)
    return current_code_hash(record.task, record.code_files) == record.code_hash


def _preferred_version(versions: list[list[Record]]) -> list[Record]:
    """Today's code if it has results, else the newest."""
    return max(versions, key=lambda records: (_is_current(records), _newest(records).finished_at))


def _dataset_labels(tables: list[list[list[Record]]]) -> list[str]:
    newest = [_newest([_newest(records) for records in table]) for table in tables]
    labels = _labels(newest[0].dataset, [(each.data_settings, each.changed_data_settings) for each in newest])
    # What is left of a clash is a file that changed; its latest content keeps the plain name.
    latest = {
        label: _newest([each for each, other in zip(newest, labels, strict=True) if other == label])
        for label in labels
    }
    return [
        label if record is latest[label] else f"{label}@{record.fingerprint[:6]}"
        for label, record in zip(labels, newest, strict=True)
    ]


def _model_labels(records: list[Record]) -> list[str]:
    files = [record.origin or "" for record in records]
    if len({Path(file).name for file in files}) == len(set(files)):
        files = [Path(file).name for file in files]
    variants = []
    for record, file in zip(records, files, strict=True):
        changed = [*record.changed_settings, "file", *["repeat"] * (record.repeat != "seeds")]
        variants.append(({**record.settings, "repeat": record.repeat, "file": file}, changed))
    return _labels(records[0].model, variants)


def _labels(name: str, variants: list[tuple[dict[str, Any], list[str]]]) -> list[str]:
    """`name[key=value]` for each (settings, changed keys), as short as keeps different settings apart."""
    keys = dict.fromkeys(key for settings, _ in variants for key in settings)
    differing = [key for key in keys if len({repr(settings.get(key)) for settings, _ in variants}) > 1]
    distinct = len({digest(settings) for settings, _ in variants})
    # Defaults can change between versions, and rounding can hide a difference.
    for only_changed, number_format in ((True, ".3g"), (False, ".3g"), (False, "")):
        labels = []
        for settings, changed in variants:
            shown = [key for key in differing if key in settings and (key in changed or not only_changed)]
            details = ",".join(f"{key}={_text(settings[key], number_format)}" for key in shown)
            labels.append(f"{name}[{details}]" if details else name)
        if len(set(labels)) == distinct:
            break
    return labels


def _text(value: Any, number_format: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return format(value, number_format) if isinstance(value, float) else str(value)
