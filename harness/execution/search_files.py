"""A search's folder: its record, its Optuna study and the settings that it chose."""

import os
from pathlib import Path

import optuna
import yaml

from harness.data.named.sets import DEMO, NAMED_SETS
from harness.execution.search import Search
from harness.results.manifests import Candidate
from harness.results.store import Store, sqlite_uri
from harness.suites.schema import Suite


def save_search(store: Store, search: Search) -> None:
    """Write the record, keeping the candidates of an earlier command that had a larger budget."""
    folder, record = store.search_folder(search.record.id), search.record
    with store.lock("write"):
        stored = store.search(record.id)
        merged = (
            stored if stored and len(stored.candidates) > len(record.candidates) else record
        ).model_copy()
        selections = [*(stored.selections if stored else []), *record.selections]
        merged.selections = list({(each.budget, *each.keys): each for each in selections}.values())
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


def best_file(store: Store, search: Search) -> Path:
    return store.search_folder(search.record.id) / "best.yaml"


def save_best(store: Store, search: Search, chosen: Candidate, suite: Suite) -> None:
    """A suite file that repeats the chosen settings."""
    row = search.row
    method = search.method(chosen.settings)
    name = method.source.name
    if method.source.plugin:
        name = f"{method.source.plugin.files[0]}:{method.source.target}"
    source = row.source.source
    if not isinstance(source, str | os.PathLike):
        source = row.dataset.name  # a frame cannot be written down, so --dataset has to supply it
    elif isinstance(source, os.PathLike) or (Path(source).exists() and source not in (DEMO, *NAMED_SETS)):
        source = str(Path(source).absolute())
    shared = {*type(row.reading).model_fields, *type(row.dataset.prepared.settings).model_fields}
    settings = {
        f"{method.source.name}.{key}" if key in shared else key: value
        for key, value in method.settings.items()
    }
    data = row.dataset.prepared.settings.model_dump(mode="json", include=set(row.dataset.changed_settings))
    content = {
        "name": suite.name,
        "description": f"Trial {chosen.number} of the search {search.record.id}.",
        "protocol": getattr(row.dataset.prepared.settings, "protocol", suite.protocol),
        "seeds": suite.seeds,
        "repeat": suite.repeat,
        "datasets": [
            {"source": str(source), "name": row.dataset.name}
            | row.reading.model_dump(mode="json", exclude_none=True)
            | data
        ],
        "models": [{"model": name + method.name.removeprefix(method.source.name), "set": settings}],
    }
    store.write_text(best_file(store, search), yaml.safe_dump(content, sort_keys=False, allow_unicode=True))
