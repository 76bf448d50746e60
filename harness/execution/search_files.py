"""A search's folder: its record, its Optuna study and the settings that it chose."""

import optuna

from harness.execution.search import Search
from harness.methods.requests import FAIR
from harness.results.manifests import Candidate
from harness.results.store import Store, sqlite_uri
from harness.suites.schema import Suite
from harness.suites.writing import data_recipe, from_folder, suite_text


def save_search(store: Store, search: Search) -> None:
    """Write the record, keeping the candidates of an earlier command that had a larger budget."""
    folder, record = store.search_folder(search.record.id), search.record
    with store.lock("write"):
        stored = store.search(record.id)
        is_longer = stored and len(stored.candidates) > len(record.candidates)
        merged = (stored if stored and is_longer else record).model_copy()
        earlier = [each for each in (stored.selections if stored else []) if each not in record.selections]
        merged.selections = [*earlier, *record.selections]
        if merged != stored:
            store.write_text(folder / "search.json", merged.model_dump_json(indent=1))


def save_study(store: Store, search: Search) -> None:
    """An SQLite copy for Optuna's own tools. One that is up to date stays, with whatever they have added."""
    path, stored = store.search_folder(search.record.id) / "optuna.db", store.search(search.record.id)
    if stored is None or stored.candidates != search.record.candidates:
        return
    if path.exists() and path.stat().st_mtime_ns > path.with_name("search.json").stat().st_mtime_ns:
        return
    with store.scratch() as draft:
        storage = optuna.storages.RDBStorage(sqlite_uri(draft))
        copy = optuna.create_study(storage=storage, study_name=stored.id, directions=stored.directions)
        copy.set_user_attr("objectives", stored.objectives)
        copy.add_trials(search.study.trials)
        storage.engine.dispose()
        draft.replace(path)


def save_best(store: Store, search: Search, chosen: Candidate, suite: Suite) -> None:
    """A suite file that repeats the chosen settings."""
    row, folder = search.row, store.search_folder(search.record.id)
    method = search.method(chosen.settings)

    parts = {source.portable_request: source.request for source in method.uses}
    shared = {*type(row.reading).model_fields, *type(row.task_settings).model_fields}
    settings = {
        f"{method.source.name}.{key}" if key in shared else key: from_folder(
            parts.get(str(value), value), folder
        )
        for key, value in method.settings.items()
    }
    request = [
        method.source.request,
        *[FAIR] * method.fair,
        *([method.reranker.request] if method.reranker else []),
    ]
    recipe = data_recipe(row, folder)
    named = {"name": row.entry.name} if row.entry.name else {}
    content = {
        "name": suite.name,
        "description": f"Trial {chosen.number} of the search {search.record.id}.",
        "protocol": getattr(row.task_settings, "protocol", suite.protocol),
        "seeds": suite.seeds,
        "repeat": suite.repeat,
        # A frame cannot be written down, so --dataset has to supply it.
        "datasets": [
            {"source": recipe.source or row.dataset.name, "name": row.dataset.name, **recipe.settings}
        ],
        "models": [
            {"model": "+".join(from_folder(each, folder) for each in request), **named, "set": settings}
        ],
    }
    store.write_text(store.best_file(search.record.id), suite_text(content))
