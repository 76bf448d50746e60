"""What an output folder knows of a label: its classes, its tuned settings and its data."""

import os
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.methods.method import MODEL, PART, RERANKER, Method
from harness.methods.registry import MODELS, RERANKERS
from harness.plan.suites import FILE_SETTINGS
from harness.plugins.finding import FILE_REQUEST, Registry
from harness.plugins.sources import Installed, Source
from harness.results.record import Record
from harness.results.rows import Row, read_rows
from harness.results.store import Store
from harness.settings import Values
from harness.tasks.registry import TASKS

SPLIT_ONLY = {"folds", "step", "refit", "reads_validation", "negatives", "train_share"}


def servable_rows(store: Store, protocol: str | None) -> list[Row]:
    return [
        row
        for row in read_rows(store)
        if row.finished and not row.first.filed and TASKS[row.first.task].gives_lists
        if protocol in (None, row.protocol)
    ]


def find_row(store: Store, rows: list[Row], label: str) -> Row | None:
    """The one that the largest search chose for this model, or else the latest with this label."""
    chosen = {key for search in store.searches() for last in search.selections[-1:] for key in last.keys}
    tuned = [row for row in rows if row.first.model == label and row.first.key in chosen]
    found = tuned or [row for row in rows if row.model == label]
    return max(found, key=lambda row: (row.search_trials, row.first.finished_at), default=None)


def method_of(store: Store, record: Record, given: dict[str, type]) -> Method:
    """With today's code, and the settings that were not at their defaults. `given` has classes by name."""

    def source(kind: Registry, role: str, name: str) -> Source:
        if (stored := record.sources.get(role)) is None or name in given:
            return kind.find(given.get(name, name))
        if stored.package:
            return Installed.read(stored.name, stored.target)
        if stored.file is None:
            raise InputError(f"{name} was defined in memory, so pass the class itself in `classes`.")
        return kind.find(f"{store.folder / stored.file}:{stored.target}")

    uses = tuple(
        source(MODELS, role, each.name) for role, each in record.sources.items() if role.startswith(PART)
    )
    reranker = source(RERANKERS, RERANKER, record.reranker) if record.reranker else None
    fair = (
        record.model.removeprefix(record.base_model).startswith("+fair") and "fair_weight" in record.settings
    )
    method = Method(source(MODELS, MODEL, record.base_model), fair, reranker, uses=uses)
    return method.with_settings({key: record.settings[key] for key in record.changed_settings})


def data_of(store: Store, record: Record) -> tuple[str, Values]:
    """The source of its log, and the settings with which that was read and grouped."""
    recipes = [suite.data[record.content] for suite in store.suites() if record.content in suite.data]
    if not recipes or (source := recipes[0].source) is None:
        raise InputError(f"{store.folder} does not say where {record.dataset} is. Pass the log as --dataset.")

    def found(text: Any) -> Any:
        match = FILE_REQUEST.fullmatch(str(text))
        exists = Path(store.folder, match["file"] if match else str(text)).exists()
        return os.path.normpath(store.folder / str(text)) if exists else text

    settings = {key: value for key, value in recipes[0].settings.items() if key not in SPLIT_ONLY}
    files = settings.keys() & {*FILE_SETTINGS, "labeller", "select"}
    return found(source), settings | {key: found(settings[key]) for key in files}
