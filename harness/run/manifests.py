"""Write down what the folder remembers beside the trials: the command, its suite, splits and searches."""

import logging
import time
from collections.abc import Mapping

import optuna

from harness.methods.lookup import FAIR
from harness.plan.assignments import setting_name
from harness.plan.experiment import Experiment
from harness.plan.options import Options
from harness.plan.plan import Plan
from harness.plan.pruning import quiet_optuna
from harness.plan.trial import Trial
from harness.plan.writing import data_recipe, from_folder
from harness.plan.yaml_files import yaml_text
from harness.plugins.sources import InMemory
from harness.results.commands import CommandRecord, Unfinished
from harness.results.manifests import GRID, TRADE_OFF, Candidate, Plot, SuiteRecord
from harness.results.store import Store, sqlite_uri
from harness.run.scheduler import Scheduler
from harness.run.search import Search
from harness.settings import Values
from harness.tasks.flat import flatten

logger = logging.getLogger(__name__)


def record_start(plan: Plan, scheduler: Scheduler) -> None:
    """All that is known before any fit runs."""
    store = scheduler.store
    for each in plan.skipped:
        logger.warning("Skipping %s on %s: %s.", each.model, each.dataset, each.reason)
    sources = (each for experiment in plan.experiments for each in experiment.repeats()[0].sources.values())
    for name in dict.fromkeys(each.name for each in sources if isinstance(each, InMemory)):
        logger.warning(
            "%s has no file that says all it does, so it runs again every time. To reuse its results, "
            "name it as 'file.py:Class'.",
            name,
        )
    for dataset in dict.fromkeys(experiment.dataset for experiment in plan.experiments):
        store.save_data(dataset.prepared.content, dataset.prepared.arrays())
        if dataset.features_hash:
            store.save_data(dataset.features_hash, flatten(dataset.features))
    searches = [search.record.id for search in scheduler.distinct_searches]
    store.add_to_suite(SuiteRecord(name=plan.options.name, skipped=plan.skipped, searches=searches))
    for search in scheduler.distinct_searches:
        record_search(store, search)
    record_experiments(store, plan.options, scheduler.repeats)
    for trial in scheduler.reused:
        record, sources_now = scheduler.records[trial.key], trial.source_records(store.folder)
        if record.sources != sources_now:  # Its files have moved.
            record.sources = sources_now
            store.rewrite(record)


def command_record(plan: Plan, scheduler: Scheduler) -> CommandRecord:
    groups = [(experiment.label, trials) for experiment, trials in scheduler.repeats.items()]
    groups += [(f"search {search.record.model}", search.batch) for search in scheduler.distinct_searches]
    unfinished = [
        Unfinished(
            label=label,
            record=left[0].new_record(scheduler.store.folder),
            seeds={trial.key: trial.seed for trial in left},
            fits=[name for trial in left for name in trial.weights_keys],
            row_keys=[trial.key for trial in trials],
        )
        for label, trials in groups
        if (left := [trial for trial in trials if trial.key not in scheduler.records])
    ]
    datasets = {experiment.dataset for experiment in plan.experiments}
    return CommandRecord(
        name=plan.options.name,
        keys=[*scheduler.records, *(key for each in unfinished for key in each.seeds)],
        data=[name for each in datasets for name in (each.prepared.content, each.features_hash) if name],
        searches=[search.record.id for search in scheduler.distinct_searches],
        unfinished=unfinished,
    )


def record_experiments(store: Store, options: Options, repeats: Mapping[Experiment, list[Trial]]) -> None:
    suite = SuiteRecord(name=options.name, fairness_level=options.fairness_level)
    for experiment, trials in repeats.items():
        keys = [trial.key for trial in trials]
        suite.keys += keys
        suite.plots += _plots(experiment, keys)
        suite.data[experiment.dataset.prepared.content] = data_recipe(experiment, store.folder)
        if name := experiment.entry.name:
            suite.names |= dict.fromkeys(keys, name)
            suite.named_at = time.time()
    store.add_to_suite(suite)


def _plots(experiment: Experiment, keys: list[str]) -> list[Plot]:
    entry, method, plots = experiment.entry, experiment.method, []
    settings = [
        setting_name(key, method) for key in (entry.vary if experiment.base_of else experiment.varied)
    ]
    if entry.grid:
        return [Plot(kind=GRID, setting=settings[0], second=settings[1], keys=keys)]
    trials: Values = (
        {"base": dict.fromkeys(keys, experiment.base_of)} if experiment.base_of else {"keys": keys}
    )
    if entry.plot in ("sweep", "time"):
        plots += [Plot(kind=entry.plot, setting=setting, **trials) for setting in settings]
    elif entry.plot:
        plots.append(Plot(kind=entry.plot, keys=keys))
    if experiment.search and experiment.search.test_front and not experiment.parent:
        return [*plots, Plot(kind=TRADE_OFF, keys=keys)]
    curves = [
        each
        for each in settings
        if each in method.trade_off and isinstance(method.settings[each], int | float)
    ]
    return plots + [Plot(kind=TRADE_OFF, setting=setting, **trials) for setting in curves]


def record_search(store: Store, search: Search) -> None:
    """Its candidates so far. Once it has finished, also its study and the settings that it chose."""
    record = search.record
    if not record.candidates:
        return
    with store.lock("write"):
        stored = store.search(record.id)
        # An earlier command may have had a larger budget.
        is_longer = stored and len(stored.candidates) > len(record.candidates)
        merged = (stored if stored and is_longer else record).model_copy()
        earlier = [each for each in (stored.selections if stored else []) if each not in record.selections]
        merged.selections = [*earlier, *record.selections]
        if merged != stored:
            store.write_text(store.search_file(record.id), merged.model_dump_json(indent=1))
    if not search.is_finished:
        return
    if chosen := search.chosen():
        store.write_text(store.best_file(record.id), yaml_text(_best_suite(store, search, chosen)))
    else:
        logger.warning("Every search trial of %s on %s failed.", record.model, record.dataset)
    if not is_longer:
        _save_study(store, search)


def _save_study(store: Store, search: Search) -> None:
    """An SQLite copy for Optuna's own tools. One that is up to date stays, with whatever they have added."""
    record = search.record
    path = store.search_folder(record.id) / "optuna.db"
    if path.exists() and path.stat().st_mtime_ns > path.with_name("search.json").stat().st_mtime_ns:
        return
    with store.scratch() as draft, quiet_optuna():
        storage = optuna.storages.RDBStorage(sqlite_uri(draft))
        copy = optuna.create_study(storage=storage, study_name=record.id, directions=record.directions)
        copy.set_user_attr("objectives", record.objectives)
        copy.add_trials(search.study.trials)
        storage.engine.dispose()
        draft.replace(path)


def _best_suite(store: Store, search: Search, chosen: Candidate) -> Values:
    """A suite that repeats the chosen settings."""
    experiment, folder = search.experiment, store.search_folder(search.record.id)
    method, options = experiment.method.with_settings(chosen.settings), experiment.options
    parts = {source.portable_request: source.request for source in method.uses}
    of_data = {*type(experiment.reading).model_fields, *type(experiment.task_settings).model_fields}
    settings = {}
    for key, value in method.settings.items():
        scoped = f"{method.source.name}.{key}" if key in of_data else key
        settings[scoped] = from_folder(parts.get(str(value), value), folder)
    request = [from_folder(method.source.request, folder)]
    if method.fair:
        request.append(FAIR)
    if method.reranker:
        request.append(from_folder(method.reranker.request, folder))
    recipe, dataset = data_recipe(experiment, folder), experiment.dataset.name
    named = {"name": experiment.entry.name} if experiment.entry.name else {}
    return {
        "name": options.name,
        "description": f"Trial {chosen.number} of the search {search.record.id}.",
        "protocol": getattr(experiment.task_settings, "protocol", options.protocol),
        "seeds": options.seeds,
        "repeat": options.repeat,
        # A frame cannot be written down, so --dataset has to supply it.
        "datasets": [{"source": recipe.source or dataset, "name": dataset, **recipe.settings}],
        "models": [{"model": "+".join(request), **named, "set": settings}],
    }
