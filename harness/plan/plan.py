"""Expand a command's options, and the suite that they name, into experiments. Nothing runs here."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from harness.errors import ImpossiblePairing, InputError, unknown_name
from harness.methods.lookup import find_method
from harness.plan.assignments import data_scoped, require_used
from harness.plan.datasets import DatasetCache
from harness.plan.experiment import Experiment
from harness.plan.options import ModelEntry, Options
from harness.plan.suites import load_suite, suite_names
from harness.plan.trial import Trial
from harness.results.manifests import Skip
from harness.results.store import Store
from harness.results.versions import group_by

MAX_ROWS = 2000
NewExperiment = Callable[[ModelEntry, list[Experiment]], Experiment]
"""From an entry, and the earlier experiments that it may inherit from."""


@dataclass
class Plan:
    options: Options
    """The suite's, overridden by those that were given."""
    experiments: list[Experiment] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)

    @cached_property
    def store(self) -> Store:
        return Store(self.options.out, keeps_cache=True)


def make_plan(given: Options) -> Plan:
    """All bad input is refused here, and bad settings before any data is read."""
    suite = load_suite(given.suite, type(given)) if given.suite else type(given)()
    plan = Plan(type(given).of(suite.given | given.given))
    if not (plan.options.dataset and plan.options.model):
        raise InputError(
            f"Say what to run: --suite with one of {', '.join(suite_names())}, or both --dataset and "
            "--model, as in `harness run --dataset demo --model gcn --model popularity`."
        )
    datasets = [DatasetCache(entry, download=not plan.options.dry_run) for entry in plan.options.dataset]
    chosen = _choose(plan, suite, given, datasets[0])
    keys = [*given.settings, *(key for data in datasets for key in data.settings)]
    require_used(keys if given.model else [*keys, *suite.settings], [each.default_method for each in chosen])

    if (count := len(datasets) * sum(each.entry.n_rows for each in chosen)) > MAX_ROWS:
        raise InputError(
            f"That makes {count:,} rows, past the limit of {MAX_ROWS:,} for one command. Split it."
        )
    experiments = [varied for data in datasets for each in chosen for varied in each.on(data).variations()]
    for experiment in experiments:
        experiment.check_settings()
    for experiment in experiments:
        _add(plan, experiment, may_skip=not given.model)
    if not plan.experiments:
        reasons = "".join(f"\n  {each.model} on {each.dataset}: {each.reason}" for each in plan.skipped)
        raise InputError(f"No model of the suite can run.{reasons}")
    _require_distinct_names(plan.experiments)
    return plan


def _choose(plan: Plan, suite: Options, given: Options, data: DatasetCache) -> list[Experiment]:
    """The suite's entries. `--model` picks those of that name or model, or adds a plain one."""
    of_suite = (data_scoped({"protocol": suite.protocol, **suite.reading}), suite.settings)
    overrides, command_id = given.reading | given.settings, uuid.uuid4().hex
    if "protocol" in given.given:
        overrides |= data_scoped({"protocol": given.protocol})

    def new(entry: ModelEntry, earlier: list[Experiment]) -> Experiment:
        parent = _find_parent(entry.inherit, earlier) if entry.inherit else None
        if parent and not entry.model:
            fair, reranker = entry.fair or parent.entry.fair, entry.reranker or parent.entry.reranker
            entry = entry.model_copy(update={"model": parent.entry.model, "fair": fair, "reranker": reranker})
        assert entry.model is not None
        method = find_method(entry.model, fair=entry.fair, reranker=entry.reranker)
        require_used([*entry.set, *entry.vary, *entry.grid], [method])
        return Experiment(plan.options, entry, method, data, of_suite, overrides, command_id, parent)

    in_suite: list[Experiment] = []
    for entry in suite.model:
        try:
            in_suite.append(new(entry, in_suite))
        except ImpossiblePairing as reason:
            if not given.model:
                model = entry.name or getattr(entry.model, "__name__", str(entry.model))
                protocol = plan.options.protocol
                skip = Skip(dataset="any data set", protocol=protocol, model=model, reason=str(reason))
                plan.skipped.append(skip)
    return _pick(given.model, in_suite, new) if given.model else in_suite


def _pick(requested: list[ModelEntry], in_suite: list[Experiment], new: NewExperiment) -> list[Experiment]:
    def identity(experiment: Experiment) -> list[object]:
        method = experiment.default_method
        return [method.name, *(source.identity for source in method.sources.values())]

    picked: list[Experiment] = []
    for entry in requested:
        plain = ModelEntry.model_construct(model=entry.model, fair=entry.fair, reranker=entry.reranker)
        candidates = in_suite if entry == plain else []
        same = [each for each in candidates if each.entry.name == entry.model]
        if not same:
            experiment = new(entry, picked or in_suite)
            same = [each for each in candidates if identity(each) == identity(experiment)] or [experiment]
        picked += same
    return picked


def _find_parent(name: str, earlier: list[Experiment]) -> Experiment:
    found = [each for each in earlier if each.entry.name == name] or [
        each for each in earlier if name in (each.default_method.name, each.entry.model) and not each.parent
    ]
    if not found:
        known = [each.entry.name or each.default_method.name for each in earlier]
        raise unknown_name("earlier row to inherit from", name, known or ["(there is none)"])
    if len(found) > 1 or found[0].entry.vary or found[0].entry.grid:
        raise InputError(
            f"`inherit: {name}` could mean several rows. Give the parent a `name`, and no `vary` or `grid`."
        )
    return found[0]


def _add(plan: Plan, experiment: Experiment, may_skip: bool) -> None:
    dataset = experiment.data.log(experiment.reading).name
    try:
        experiment.check_data()
    except ImpossiblePairing as error:
        reason = str(error).rstrip(".")
        if not may_skip:
            raise ImpossiblePairing(f"{experiment.label} cannot run on {dataset}: {reason}.") from None
        protocol = getattr(experiment.task_settings, "protocol", experiment.method.task.name)
        plan.skipped.append(Skip(dataset=dataset, protocol=protocol, model=experiment.label, reason=reason))
    else:
        plan.experiments.append(experiment)


def _require_distinct_names(experiments: list[Experiment]) -> None:
    named = [each for each in experiments if each.entry.name]
    for same in group_by(named, lambda each: (Trial(each.dataset, each.method).key, repr(each.search))):
        if len(names := dict.fromkeys(str(each.entry.name) for each in same)) > 1:
            raise InputError(f"{' and '.join(names)} have the same model and settings, so they are one row.")
    for same in group_by(experiments, lambda each: each.dataset.name):
        entries = {each.data: each.data.entry for each in same}.values()
        if len({str(entry.source) for entry in entries}) > 1:
            raise InputError(
                f"Two data sets are both named {same[0].dataset.name!r}. "
                "Rename one, or give each a `name` in a suite file."
            )
