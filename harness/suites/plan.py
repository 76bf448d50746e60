"""Expand a suite and the flags that override it into the rows to train. Nothing runs here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.data.spec import ReadSettings
from harness.errors import ImpossiblePairing, InputError
from harness.methods.method import Method
from harness.methods.requests import find_method
from harness.results.dataset import Dataset
from harness.results.manifests import Skip
from harness.settings import Settings, as_list, without_none
from harness.suites.assignments import assign, require_used
from harness.suites.datasets import DatasetCache
from harness.suites.schema import DatasetEntry, ModelEntry, Suite, load_suite, suite_names
from harness.suites.searches import SearchPlan, SearchSettings, plan_search, plan_tuning
from harness.trials.trial import Trial, check_pairing, seeds_of


@dataclass(frozen=True)
class PlannedRow:
    dataset: Dataset
    method: Method
    search: SearchPlan | None
    varied: dict[str, Any]
    entry: ModelEntry
    source: DatasetEntry
    reading: ReadSettings
    task_settings: Settings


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
    fixed: frozenset[str]
    """The model settings that the user gave, which no search may change."""
    varied: dict[str, Any]
    reading: ReadSettings
    task_settings: Settings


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
    plan = Plan(chosen, keep_outputs)
    entries = _model_entries(plan, models)
    methods = [method for _, method in entries]
    require_used([*settings, *([] if models else chosen.set)], methods)
    flags = Suite.parse(given, "the run").reading | settings
    if "protocol" in given:
        flags["data.protocol"] = given["protocol"]
    requests = [list(_requests(chosen, source, entries, flags)) for source in chosen.datasets]
    for source, source_requests in zip(chosen.datasets, requests, strict=True):
        cache = DatasetCache(source.source, source.name, download)
        _add_rows(plan, cache, source_requests, search, refuse=bool(models))
    if not plan.rows:
        reasons = "".join(f"\n  {each.model} on {each.dataset}: {each.reason}" for each in plan.skipped)
        raise InputError(f"No model of the suite can run.{reasons}")
    _require_distinct_names(plan)
    return plan


def varied_label(method: Method, varied: Mapping[str, Any]) -> str:
    return method.name + "".join(f"[{key}={value}]" for key, value in varied.items())


def _model_entries(plan: Plan, requested: list[ModelEntry]) -> list[tuple[ModelEntry, Method]]:
    """`--model` picks the suite's rows of that model, or adds a plain one."""
    in_suite = []
    for entry in plan.suite.models:
        try:
            method = _method_of(entry)
        except ImpossiblePairing as reason:
            plan.skipped.append(
                Skip(
                    dataset="any data set",
                    protocol=plan.suite.protocol,
                    model=getattr(entry.model, "__name__", str(entry.model)),
                    reason=str(reason),
                )
            )
            continue
        in_suite.append((entry, method))
    if not requested:
        return in_suite
    plan.skipped.clear()
    entries = []
    for entry in requested:
        method = _method_of(entry)
        is_plain = entry == ModelEntry(model=entry.model, fair=entry.fair, reranker=entry.reranker)
        same = [each for each in in_suite if is_plain and _identity(each[1]) == _identity(method)]
        entries += same or [(entry, method)]
    return entries


def _method_of(entry: ModelEntry) -> Method:
    method = find_method(entry.model, fair=entry.fair, reranker=entry.reranker)
    require_used([*entry.set, *entry.vary], [method])
    return method


def _identity(method: Method) -> list[str | None]:
    return [method.name, *(source.code_hash for source in method.sources.values())]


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
                source,
                entry,
                method.with_settings(assigned.model),
                frozenset(assigned.model),
                varied,
                ReadSettings.parse(assigned.reading, "the data"),
                method.task.preparation.SETTINGS.parse(assigned.task, "the data"),
            )


def _add_rows(
    plan: Plan, cache: DatasetCache, requests: list[_Request], search: SearchSettings | None, refuse: bool
) -> None:
    for request in requests:
        method, entry, name = request.method, request.entry, cache.log(request.reading).name
        try:
            dataset = cache.dataset(
                method.task, request.reading, request.task_settings, method.needs_features
            )
            check_pairing(method, dataset.prepared)
        except ImpossiblePairing as error:
            model, reason = varied_label(method, request.varied), str(error).rstrip(".")
            if refuse:
                raise ImpossiblePairing(f"{model} cannot run on {name}: {reason}.") from None
            protocol = getattr(request.task_settings, "protocol", method.task.name)
            plan.skipped.append(Skip(dataset=name, protocol=protocol, model=model, reason=reason))
            continue
        if search:
            planned: SearchPlan | None = plan_search(
                method, dataset.prepared, entry.space, request.fixed, search
            )
        else:
            planned = plan_tuning(method, dataset.prepared, entry.space, request.fixed, plan.suite.tune)
        about = (request.varied, entry, request.source, request.reading, request.task_settings)
        plan.rows.append(PlannedRow(dataset, method, planned, *about))


def _require_distinct_names(plan: Plan) -> None:
    first_with_name: dict[str, PlannedRow] = {}
    for row in plan.rows:
        first = first_with_name.setdefault(row.dataset.name, row)
        if str(first.source.source) != str(row.source.source):
            raise InputError(
                f"Two data sets are both named {row.dataset.name!r}. "
                "Rename one, or give each a `name` in a suite file."
            )
