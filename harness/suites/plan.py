"""Expand a suite and the flags that override it into the rows to train. Nothing runs here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.data.spec import ReadSettings
from harness.errors import ImpossiblePairing, InputError
from harness.methods.method import Method
from harness.results.dataset import Dataset
from harness.results.manifests import Skip
from harness.results.versions import group_by
from harness.settings import Settings, as_list, without_none
from harness.suites.assignments import Assigned, assign, require_used
from harness.suites.datasets import DatasetCache
from harness.suites.lines import Line, choose_lines
from harness.suites.schema import DatasetEntry, ModelEntry, Suite, load_suite, suite_names
from harness.suites.searches import SearchPlan, SearchSettings, plan_search, plan_tuning
from harness.trials.trial import Trial, check_pairing, seeds_of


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
    task_settings: Settings
    search: SearchPlan | None = None
    root: "PlannedRow | None" = None
    """The row whose search it inherits from."""

    def with_searched(self, settings: Mapping[str, Any]) -> Method:
        free = self.method.fields.keys() - self.fixed
        return self.method.with_settings({key: value for key, value in settings.items() if key in free})


@dataclass
class Plan:
    suite: Suite
    keep_outputs: bool = False
    rows: list[PlannedRow] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)

    def repeats(self, row: PlannedRow, method: Method | None = None) -> list[Trial]:
        """The row's final trials, or those of the method that a search made from it."""
        method = method or row.method
        return [
            Trial(row.dataset, method, seed, self.suite.repeat, keep_outputs=self.keep_outputs)
            for seed in seeds_of(method, self.suite.seed_list)
        ]


@dataclass(frozen=True)
class _Request:
    """A row whose settings are validated, before any data is read."""

    source: DatasetEntry
    entry: ModelEntry
    method: Method
    assigned: Assigned
    varied: dict[str, Any]
    reading: ReadSettings
    task_settings: Settings
    root: "_Request | None"
    """The first of the rows that it inherits from."""


def make_plan(
    suite: str | Path | Mapping[str, Any] | None = None,
    datasets: Any = None,
    models: Any = None,
    settings: Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    keep_outputs: bool = False,
    download: bool = True,
    search: SearchSettings | None = None,
) -> Plan:
    """`overrides` are fields of a suite, such as `seeds`; None leaves the suite's value."""
    if not isinstance(settings, Mapping | None):
        raise InputError(f'settings is a dict, as in settings={{"epochs": 5}}, not {settings!r}.')
    models, settings = Suite.parse({"models": models}, "the run").models, dict(settings or {})
    given = without_none(overrides or {})
    if sources := as_list(datasets):
        given["datasets"] = sources
    if search and not suite:
        given.setdefault("name", "search")
    chosen = Suite.parse({**dict(load_suite(suite) if suite else Suite()), **given}, "the run")
    if not chosen.datasets or not (models or chosen.models):
        raise InputError(
            f"Say what to run: --suite with one of {', '.join(suite_names())}, or both --dataset and "
            "--model, as in `harness run --dataset demo --model gcn --model popularity`."
        )
    lines, skipped = choose_lines(chosen, models)
    plan = Plan(chosen, keep_outputs, skipped=skipped)
    require_used([*settings, *([] if models else chosen.set)], [line.method for line in lines])
    flags = Suite.parse(given, "the run").reading | settings
    if "protocol" in given:
        flags["data.protocol"] = given["protocol"]
    requests = [list(_requests(chosen, source, lines, flags)) for source in chosen.datasets]
    for source, source_requests in zip(chosen.datasets, requests, strict=True):
        cache = DatasetCache(source.source, source.name, download)
        _add_rows(plan, cache, source_requests, search, refuse=bool(models))
    if not plan.rows:
        reasons = "".join(f"\n  {each.model} on {each.dataset}: {each.reason}" for each in plan.skipped)
        raise InputError(f"No model of the suite can run.{reasons}")
    _require_distinct_names(plan)
    return plan


def varied_label(entry: ModelEntry, method: Method, varied: Mapping[str, Any]) -> str:
    return (entry.name or method.name) + "".join(f"[{key}={value}]" for key, value in varied.items())


def _requests(
    suite: Suite, source: DatasetEntry, lines: list[Line], flags: dict[str, Any]
) -> Iterator[_Request]:
    of_source = {f"data.{key}": value for key, value in (source.model_extra or {}).items()}
    require_used(of_source, [line.method for line in lines])
    of_suite = {f"data.{key}": value for key, value in {"protocol": suite.protocol, **suite.reading}.items()}

    def request(line: Line, varied: dict[str, Any]) -> _Request:
        method, parent = line.method, line.parent and request(line.parent, {})
        inherited = parent.assigned.as_layer(method) if parent else {}
        assigned = assign(method, [of_suite, suite.set, of_source, inherited, line.entry.set, flags, varied])
        return _Request(
            source,
            line.entry,
            method.with_settings(assigned.model),
            assigned,
            varied,
            ReadSettings.parse(assigned.reading, "the data"),
            method.task.preparation.SETTINGS.parse(assigned.task, "the data"),
            (parent.root or parent) if parent else None,
        )

    for line in lines:
        variations = [{key: value} for key, values in line.entry.vary.items() for value in values]
        yield from (request(line, varied) for varied in variations or [{}])


def _add_rows(
    plan: Plan, cache: DatasetCache, requests: list[_Request], search: SearchSettings | None, refuse: bool
) -> None:
    for request in requests:
        method, name = request.method, cache.log(request.reading).name
        try:
            plan.rows.append(_planned(request, cache, plan.suite.tune, search))
        except ImpossiblePairing as error:
            model, reason = varied_label(request.entry, method, request.varied), str(error).rstrip(".")
            if refuse:
                raise ImpossiblePairing(f"{model} cannot run on {name}: {reason}.") from None
            protocol = getattr(request.task_settings, "protocol", method.task.name)
            plan.skipped.append(Skip(dataset=name, protocol=protocol, model=model, reason=reason))


def _planned(request: _Request, cache: DatasetCache, tune: int, search: SearchSettings | None) -> PlannedRow:
    method, space, fixed = request.method, request.entry.space, frozenset(request.assigned.model)
    dataset = cache.dataset(method.task, request.reading, request.task_settings, method.needs_features)
    if request.source.fingerprint not in (None, dataset.prepared.fingerprint):
        raise InputError(
            f"The suite expects {dataset.name} with the fingerprint {request.source.fingerprint}, but it has "
            f"{dataset.prepared.fingerprint}. Use the same data, or remove `fingerprint` from the suite."
        )
    check_pairing(method, dataset.prepared)
    about = (fixed, request.varied, request.entry, request.source, request.reading, request.task_settings)
    if request.root:
        root = _planned(request.root, cache, tune, search) if tune or search else None
        return PlannedRow(dataset, method, *about, root=root)
    if search:
        return PlannedRow(
            dataset, method, *about, plan_search(method, dataset.prepared, space, fixed, search)
        )
    return PlannedRow(dataset, method, *about, plan_tuning(method, dataset.prepared, space, fixed, tune))


def _require_distinct_names(plan: Plan) -> None:
    for same in group_by((row for row in plan.rows if row.entry.name), _configuration):
        if len(names := dict.fromkeys(str(row.entry.name) for row in same)) > 1:
            raise InputError(f"{' and '.join(names)} have the same model and settings, so they are one row.")
    first_with_name: dict[str, PlannedRow] = {}
    for row in plan.rows:
        first = first_with_name.setdefault(row.dataset.name, row)
        if str(first.source.source) != str(row.source.source):
            raise InputError(
                f"Two data sets are both named {row.dataset.name!r}. "
                "Rename one, or give each a `name` in a suite file."
            )


def _configuration(row: PlannedRow) -> tuple[str, str]:
    return Trial(row.dataset, row.method).key, repr((row.root or row).search)
