"""Expand a suite and the flags that override it into the rows to train. Nothing runs here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.data.spec import ReadSettings
from harness.errors import ImpossiblePairing, InputError
from harness.methods.method import Method, find_method
from harness.settings import Settings, as_list
from harness.suites.assignments import assign, require_used
from harness.suites.datasets import DatasetCache
from harness.suites.schema import DatasetEntry, ModelEntry, Skip, Suite, load_suite, suite_names
from harness.tasks.base import load_task
from harness.trials.trial import Dataset, Trial


@dataclass(frozen=True)
class PlannedRow:
    dataset: Dataset
    method: Method
    fixed: frozenset[str]
    """The model settings that the user gave, which no search may change."""
    varied: dict[str, Any]
    entry: ModelEntry
    source: DatasetEntry
    reading: ReadSettings


@dataclass
class Plan:
    suite: Suite
    keep_outputs: bool = False
    rows: list[PlannedRow] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)

    def repeats(self, row: PlannedRow, method: Method | None = None) -> list[Trial]:
        """The row's final trials, or those of the method that a search made from it."""
        return [
            Trial(row.dataset, method or row.method, seed, self.suite.repeat, keep_outputs=self.keep_outputs)
            for seed in self.suite.seed_list
        ]


@dataclass(frozen=True)
class _Request:
    """A row whose settings are validated, before any data is read."""

    entry: ModelEntry
    method: Method
    fixed: frozenset[str]
    varied: dict[str, Any]
    reading: ReadSettings
    task_settings: Settings


def make_plan(
    suite: str | Path | None = None,
    datasets: Any = None,
    models: Any = None,
    settings: Mapping[str, Any] | None = None,
    *,
    keep_outputs: bool = False,
    download: bool = True,
    **overrides: Any,
) -> Plan:
    """`overrides` are fields of a suite, such as `seeds`; None leaves the suite's value."""
    models, settings = as_list(models), dict(settings or {})
    given = {key: value for key, value in overrides.items() if value is not None}
    if sources := as_list(datasets):
        given["datasets"] = sources
    chosen = Suite.parse({**dict(load_suite(suite) if suite else Suite()), **given}, "the run")
    if not chosen.datasets or not (models or chosen.models):
        raise InputError(
            f"Say what to run: --suite with one of {', '.join(suite_names())}, or both --dataset and "
            "--model, as in `harness run --dataset demo --model gcn --model popularity`."
        )
    plan = Plan(chosen, keep_outputs)
    entries = _model_entries(plan, models)
    methods = [method for _, method in entries]
    require_used([*settings, *([] if models else chosen.set)], methods)
    flags = Suite.parse(given, "the run").reading | settings
    if "protocol" in given:
        flags["data.protocol"] = given["protocol"]
    requests = [list(_requests(chosen, source, entries, flags)) for source in chosen.datasets]
    for source, source_requests in zip(chosen.datasets, requests, strict=True):
        _add_rows(plan, DatasetCache(source, download), source_requests, refuse=bool(models))
    if not plan.rows:
        reasons = "".join(f"\n  {each.model} on {each.dataset}: {each.reason}" for each in plan.skipped)
        raise InputError(f"No model of the suite can run.{reasons}")
    _require_distinct_names(plan)
    return plan


def varied_label(method: Method, varied: Mapping[str, Any]) -> str:
    return method.name + "".join(f"[{key}={value}]" for key, value in varied.items())


def _model_entries(plan: Plan, requested: list[str]) -> list[tuple[ModelEntry, Method]]:
    """`--model` picks the suite's rows of that model, or adds a plain one."""
    in_suite = []
    for entry in plan.suite.models:
        try:
            method = find_method(entry.model)
        except ImpossiblePairing as reason:
            plan.skipped.append(
                Skip(
                    dataset="any data set",
                    protocol=plan.suite.protocol,
                    model=entry.model,
                    reason=str(reason),
                )
            )
            continue
        require_used([*entry.set, *entry.vary], [method])
        in_suite.append((entry, method))
    if not requested:
        return in_suite
    plan.skipped.clear()
    entries = []
    for request in requested:
        if not isinstance(request, str):
            raise InputError(f"A model is given as a name or as 'file.py:Class', not as {request!r}.")
        method = find_method(request)
        entries += [each for each in in_suite if each[1] == method] or [(ModelEntry(model=request), method)]
    return entries


def _requests(
    suite: Suite, source: DatasetEntry, entries: list[tuple[ModelEntry, Method]], flags: dict[str, Any]
) -> Iterator[_Request]:
    of_source = {f"data.{key}": value for key, value in (source.model_extra or {}).items()}
    require_used(of_source, [method for _, method in entries])
    of_suite = {f"data.{key}": value for key, value in {"protocol": suite.protocol, **suite.reading}.items()}
    for entry, method in entries:
        for varied in [{key: value} for key, values in entry.vary.items() for value in values] or [{}]:
            assigned = assign(method, [of_suite, suite.set, of_source, entry.set, flags, varied])
            yield _Request(
                entry,
                method.with_settings(assigned.model),
                frozenset(assigned.model),
                varied,
                ReadSettings.parse(assigned.reading, "the data"),
                load_task(method.task).SETTINGS.parse(assigned.task, "the data"),
            )


def _add_rows(plan: Plan, cache: DatasetCache, requests: list[_Request], refuse: bool) -> None:
    for request in requests:
        method, name = request.method, cache.log(request.reading).name
        try:
            dataset = cache.dataset(method.task, request.reading, request.task_settings)
            method.check(dataset.prepared.training)
        except ImpossiblePairing as reason:
            model = varied_label(method, request.varied)
            if refuse:
                raise ImpossiblePairing(f"{model} cannot run on {name}: {str(reason).rstrip('.')}.") from None
            protocol = getattr(request.task_settings, "protocol", method.task)
            plan.skipped.append(
                Skip(dataset=name, protocol=protocol, model=model, reason=str(reason).rstrip("."))
            )
        else:
            plan.rows.append(
                PlannedRow(
                    dataset,
                    method,
                    request.fixed,
                    request.varied,
                    request.entry,
                    cache.entry,
                    request.reading,
                )
            )


def _require_distinct_names(plan: Plan) -> None:
    first_with_name: dict[str, PlannedRow] = {}
    for row in plan.rows:
        first = first_with_name.setdefault(row.dataset.name, row)
        if str(first.source.source) != str(row.source.source):
            raise InputError(
                f"Two data sets are both named {row.dataset.name!r}. "
                "Rename one, or give each a `name` in a suite file."
            )
