"""Give each table and each row a label of its own, as short as keeps them apart."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.plugins.hashing import digest
from harness.results.record import Record
from harness.results.store import Store
from harness.results.versions import Version, group_by

TUNED = "tuned"
MOST_DETAILS = 3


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

    def of(self, keys: Collection[str]) -> Origin:
        """Of one row: its latest name, and the largest search that chose it."""
        names = [name for key in keys for name in self._names[key]]
        tunings = [tuning for key in sorted(keys) for tuning in self._tunings[key]]
        return Origin(
            sorted(set().union(*(self._suites[key] for key in keys))),
            max(names)[1] if names else None,
            max(tunings, key=lambda tuning: tuning.budget, default=None),
        )


@dataclass(frozen=True, eq=False)
class LabelParts:
    """What a label is made from."""

    name: str
    values: dict[str, Any]
    """All that can tell it from others of its name. The values that a search chose are not among them."""
    changed: list[str]
    """The keys that are worth showing first."""
    is_named: bool = False
    trial: int | None = None
    """Of the search that tuned it."""

    @property
    def changes(self) -> dict[str, Any]:
        return {key: self.values[key] for key in self.changed if key in self.values}


def dataset_labels(newest: list[Record]) -> list[str]:
    """From the newest record of each table of one data set and protocol."""
    variants = [LabelParts(each.dataset, each.data_settings, each.changed_data_settings) for each in newest]
    details = _details(variants, _differing(variants))
    labels = [_label(variant.name, each) for variant, each in zip(variants, details, strict=True)]
    # What is left of a clash is a file that changed; its latest content keeps the plain name.
    pairs = sorted(zip(labels, newest, strict=True), key=lambda pair: pair[1].finished_at)
    latest = dict(pairs)
    return [
        label if record is latest[label] else f"{label}@{record.fingerprint[:6]}"
        for label, record in zip(labels, newest, strict=True)
    ]


def model_variants(
    versions: dict[Version, Origin], older: Collection[Version], out: Path
) -> list[LabelParts]:
    """For the rows of one table. `older` are those that stand beside newer code."""
    files: dict[Version, str] = {}
    for same in group_by(versions, lambda version: version.newest.model):
        names = [" ".join(Path(file).name for file in version.files) for version in same]
        if len(set(names)) < len({version.files for version in same}):
            names = [" ".join(os.path.relpath(file, out.parent) for file in each.files) for each in same]
        files |= dict(zip(same, names, strict=True)) if len(set(names)) > 1 else {}
    variants = []
    for version, origin in versions.items():
        record, searched = version.newest, origin.tuning.settings if origin.tuning else {}
        own = {key: value for key, value in record.settings.items() if (key, value) not in searched.items()}
        extras = {"model": origin.name and record.model, "file": files.get(version)}
        extras["features"] = (record.features or "")[:6]
        if version in older:
            extras["code"] = version.id[:6]
        extras = {key: value for key, value in extras.items() if value}
        changed = [key for key in own if key in record.changed_settings or key in searched]
        if record.repeat != "seeds":
            changed.append("repeat")
        variants.append(
            LabelParts(
                origin.name or record.model,
                {**own, "repeat": record.repeat, **extras},
                [*changed, *extras],
                origin.name is not None,
                origin.tuning.trial if origin.tuning else None,
            )
        )
    return variants


def model_labels(variants: Sequence[LabelParts]) -> list[str]:
    """One of its own for each. A setting that one label shows is shown wherever it was changed."""
    groups = group_by(variants, lambda each: (each.name, each.trial is None))
    shared = {key for group in groups for key in _differing(group)} - {"model", "file", "features"}
    untuned = {each.name for each in variants if each.trial is None}
    labels = {}
    for group in groups:
        found = _details(group, _differing(group), () if group[0].is_named else shared)
        for variant, details in zip(group, found, strict=True):
            short = details if len(details) <= MOST_DETAILS else [f"settings={digest(details)[:6]}"]
            is_marked = variant.trial is not None and variant.name in untuned
            labels[variant] = _label(variant.name, [TUNED, *short] if is_marked else short)
    counts, seen = Counter(labels.values()), Counter[str]()
    for variant, label in labels.items():
        seen[label] += 1
        if counts[label] > 1:
            labels[variant] += f"@{seen[label]}"
    return [labels[variant] for variant in variants]


def settings_text(settings: dict[str, Any], number_format: str = ".3g") -> list[str]:
    def text(value: Any) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        return format(value, number_format) if isinstance(value, float) else str(value)

    return [f"{key}={text(value)}" for key, value in settings.items()]


def _differing(variants: Sequence[LabelParts]) -> list[str]:
    keys = dict.fromkeys(key for each in variants for key in each.values)
    return [key for key in keys if len({repr(each.values.get(key)) for each in variants}) > 1]


def _details(
    variants: Sequence[LabelParts], differing: list[str], shared: Collection[str] = ()
) -> list[list[str]]:
    """The fewest `key=value` for each that keep different variants apart."""
    changed = [
        {key: value for key, value in each.changes.items() if key in differing or key in shared}
        for each in variants
    ]
    trials = [{} if each.trial is None else {"trial": each.trial} for each in variants]
    numbered = [each | trial for each, trial in zip(changed, trials, strict=True)]
    # Defaults can change between versions, and rounding can hide a difference.
    whole = [
        {key: variant.values[key] for key in differing if key in variant.values} | each
        for variant, each in zip(variants, numbered, strict=True)
    ]
    attempts = ((changed, ".3g"), (numbered, ".3g"), (whole, ".3g"), (whole, ""))
    found = [[settings_text(each, number_format) for each in shown] for shown, number_format in attempts]
    return max(found, key=lambda details: len(set(map(tuple, details))))


def _label(name: str, details: list[str]) -> str:
    return f"{name}[{','.join(details)}]" if details else name
