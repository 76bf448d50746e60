"""Group stored trials into leaderboard rows."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from harness.plugins.hashing import digest
from harness.results.labels import LabelParts, Origins, dataset_labels, model_labels, model_variants
from harness.results.record import Record
from harness.results.store import Store
from harness.results.versions import (
    CodeCheck,
    State,
    Version,
    configuration_of,
    group_by,
    shown_versions,
    split_of,
)
from harness.tasks.layout import Layout, Panel

OTHER_CODE = " (other code)"


class Summary(NamedTuple):
    mean: float
    std: float | None
    """The sample deviation; None for a single run."""
    runs: int


@dataclass(frozen=True, eq=False)
class Row:
    """The repeats of one configuration, from one version of the code, on one split of one data set."""

    id: str
    lineage: str
    """The same for the rows of one configuration that come from different versions of its code."""
    dataset: str
    protocol: str
    model: str
    """Unique within `dataset` and `protocol`. Only rows that share those two may be compared."""
    variant: LabelParts
    records: list[Record]
    """By seed, failed ones too."""
    state: State
    search_trials: int
    """The budget of the search that chose these settings; 0 if none did."""
    suites: list[str]
    keys: frozenset[str] = frozenset()
    """Of the trials of its whole lineage. What a suite or a search says of any of them holds for it."""
    code_mark: str = ""
    """Follows its name in a figure, if it is from other code and rows beside it are not."""

    @property
    def marked(self) -> str:
        return self.model + self.code_mark

    @property
    def first(self) -> Record:
        """For what all the repeats share: facts, settings, the task's metric names."""
        return self.records[0]

    @property
    def stale(self) -> bool:
        """The installed code is not the code that gave these numbers."""
        return self.state == "other"

    @property
    def finished(self) -> list[Record]:
        return [record for record in self.records if not record.failed]

    @property
    def failed(self) -> list[Record]:
        return [record for record in self.records if record.failed]

    @property
    def settings(self) -> dict[str, Any]:
        """Those that are not at their defaults."""
        return {key: self.first.settings[key] for key in self.first.changed_settings}

    @property
    def runs_at_epoch_cap(self) -> int:
        """The runs whose best epoch was the last that they were allowed."""
        cap = self.first.settings.get("epochs")
        return sum(record.trains and record.selected_epoch == cap for record in self.finished)

    @cached_property
    def metrics(self) -> dict[str, Summary]:
        """A metric may have fewer runs than the row, as `best/` has when no epoch of a run qualified."""
        return _summaries(record.metrics for record in self.finished)

    @cached_property
    def periods(self) -> list[dict[str, Summary]]:
        """The same for each test period, if there are several."""
        return list(map(_summaries, zip(*(record.periods for record in self.finished), strict=True)))


def read_rows(store: Store, keys: Collection[str] = ()) -> list[Row]:
    """A command passes its own trials' `keys`, whose rows are shown whatever has been edited since."""
    finals = [record for record in store.records() if record.stage == "final"]
    check, origins = CodeCheck(store.folder), Origins(store)
    shown, older, lineages = list[Version](), set[Version](), dict[Version, frozenset[str]]()
    for records in group_by(finals, configuration_of):
        for versions in group_by(check.versions(records), lambda version: version.files):
            chosen = shown_versions(versions, keys)
            shown += chosen
            older.update(chosen[1:])
            lineages |= dict.fromkeys(chosen, frozenset(each.key for one in versions for each in one.records))

    rows = []
    for same_name in group_by(shown, lambda version: (version.newest.dataset, version.newest.protocol)):
        tables = group_by(same_name, lambda version: split_of(version.newest))
        newest = [
            max((each.newest for each in table), key=lambda record: record.finished_at) for table in tables
        ]
        for dataset, table, latest in zip(dataset_labels(newest), tables, newest, strict=True):
            known = {version: origins.of(lineages[version]) for version in table}
            variants = model_variants(known, older, store.folder)
            for version, variant, label in zip(table, variants, model_labels(variants), strict=True):
                # Other content from the same data means that other code has split it.
                is_outdated = version in older or latest.content not in (None, version.newest.content)
                origin = known[version]
                row = Row(
                    id=version.id,
                    lineage=digest([configuration_of(version.newest), version.files]),
                    dataset=dataset,
                    protocol=latest.protocol,
                    model=label,
                    variant=variant,
                    records=version.records,
                    state="other" if is_outdated else version.state,
                    search_trials=origin.tuning.budget if origin.tuning else 0,
                    suites=origin.suites,
                    keys=lineages[version],
                )
                rows.append(row)
    return sorted(_with_code_marks(rows), key=lambda row: (row.dataset, row.protocol, row.model))


def _with_code_marks(rows: list[Row]) -> list[Row]:
    """A sweep over a data setting joins several tables, so all those of a data set count together."""
    with_current = {(row.first.dataset, row.protocol) for row in rows if not row.stale}
    return [
        replace(row, code_mark=OTHER_CODE)
        if row.stale and (row.first.dataset, row.protocol) in with_current
        else row
        for row in rows
    ]


def newest_record(rows: Iterable[Row]) -> Record:
    """For what a table's rows share: facts and the task's metric names."""
    return max((row.first for row in rows), key=lambda each: (each.format_version, each.finished_at))


def table_panels(layout: Layout, rows: Iterable[Row], chosen: list[str]) -> list[Panel]:
    is_partial = any(row.finished and layout.accuracy_metric not in row.metrics for row in rows)
    return layout.panels(chosen, is_partial)


def _summaries(runs: Iterable[Mapping[str, float]]) -> dict[str, Summary]:
    values = defaultdict(list)
    for metrics in runs:
        for name, value in metrics.items():
            values[name].append(value)
    return {name: _summarise(each) for name, each in values.items()}


def _summarise(values: list[float]) -> Summary:
    mean = statistics.fmean(values)
    if len(values) == 1:
        return Summary(mean, None, 1)
    if min(values) == max(values):
        return Summary(values[0], 0.0, len(values))
    return Summary(
        mean, (sum((value - mean) ** 2 for value in values) / (len(values) - 1)) ** 0.5, len(values)
    )
