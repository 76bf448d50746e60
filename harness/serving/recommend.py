"""Fit a method on a whole log, and make its users' lists."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from harness.data.loading import dataset_names, log_name
from harness.data.names import USER_NAMES, normalise_name
from harness.data.readers.cells import cell_text, quote
from harness.data.readers.tables import open_table
from harness.data.spec import ReadSettings
from harness.errors import InputError
from harness.messages import note, plural, slow_step
from harness.methods.lookup import find_method
from harness.methods.method import Method
from harness.plan.assignments import assign, data_scoped, require_used
from harness.plugins.sources import own_name
from harness.results.labels import settings_text
from harness.results.rows import Row
from harness.results.store import Store
from harness.run.trainer import Trainer
from harness.serving.lists import check_target, list_frame, make_lists, write_lists
from harness.serving.shortlists import Shortlists
from harness.serving.stored import data_of, find_row, method_of, servable_rows
from harness.serving.whole_log import WholeLog, users_code
from harness.settings import Values, as_list
from harness.tasks.ranking.evaluation import RankingEvaluator
from harness.tasks.ranking.heldout import PADDING, Period
from harness.tasks.ranking.preparation import prepare
from harness.tasks.ranking.training_data import Features, TrainingData

CPU = torch.device("cpu")


def recommend(
    model: str | type,
    users: Any = None,
    *,
    dataset: Any = None,
    k: int | None = 10,
    to: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | Path = "runs",
    protocol: str | None = None,
    seed: int | None = None,
    classes: Iterable[type] = (),
) -> pd.DataFrame:
    """The `user`, `item` and `rank` of each user's top k, from `model` fitted on the whole of `dataset`.

    `users` are ids, a frame or a `Path`, and by default the log's. A row in `out` gives the model's tuned
    settings, and without a `dataset` also the log. A class of such a row that has no file goes in `classes`.
    """
    store, settings = Store(out), settings or {}
    given = {own_name(each, each.__name__): each for each in (*classes, model) if isinstance(each, type)}
    label = model if isinstance(model, str) else own_name(model, model.__name__)
    rows, data_settings, name = servable_rows(store, protocol), dict[str, Any](), None
    if _names_stored_data(dataset, rows):
        row = _only_row(
            store, [row for row in rows if dataset in (None, row.dataset, row.first.dataset)], label
        )
        (dataset, data_settings), name = data_of(store, row.first), row.first.dataset
    rows = [row for row in rows if row.first.dataset == (name or log_name(dataset))]
    method = _method(store, rows, model, label, given)
    require_used(settings, [method])
    assigned = assign(method, [data_scoped(data_settings), settings])
    method = method.with_settings(assigned.model)
    path = check_target(to, [dataset, users])
    listed = None if users is None else _user_ids(users, assigned.reading.get("encoding"))

    whole = WholeLog.read(dataset, assigned, k, name)
    check_target(to, whole.log.files)
    listed = pd.Index(whole.training.user_ids) if listed is None else listed
    lists = list_frame(listed, _lists_of(listed, method, whole, seed or 0), whole.training.item_ids)
    if path:
        write_lists(lists, path)
    return lists


def _names_stored_data(dataset: object, rows: list[Row]) -> bool:
    if not isinstance(dataset, str):
        return dataset is None
    is_stored = any(dataset in (row.dataset, row.first.dataset) for row in rows)
    return is_stored and not os.path.exists(dataset) and dataset not in dataset_names()


def _only_row(store: Store, rows: list[Row], label: str) -> Row:
    names = sorted({row.first.dataset for row in rows if label in (row.model, row.first.model)})
    if len(names) != 1 or (row := find_row(store, rows, label)) is None:
        found = f"{label} on {' and '.join(names)}" if names else f"no row {label}"
        raise InputError(f"Name the log with --dataset. {store.folder} has {found}.")
    return row


def _method(store: Store, rows: list[Row], model: str | type, label: str, given: dict[str, type]) -> Method:
    """As its row has it. Without a row, a re-ranked model takes the settings that its model was tuned to."""
    if row := find_row(store, rows, label):
        method = method_of(store, row.first, given)
    else:
        method = find_method(model)
        row = find_row(store, rows, method.name) or find_row(store, rows, method.trained_name)
        method = method.with_settings(row.settings if row else {})
    if not method.task.gives_lists:
        raise InputError(f"{label} is no ranking model, so it cannot recommend.")
    if row and (row.settings or row.search_trials):
        origin = (
            f"a search of {row.search_trials} candidates" if row.search_trials else f"the row {row.model}"
        )
        values = ", ".join(settings_text(row.settings)) or "the defaults"
        note(f"{label} has the settings of {origin} on {row.dataset}, {row.protocol}: {values}.")
    return method


def _user_ids(users: Any, encoding: str | None) -> pd.Index:
    if isinstance(users, pd.DataFrame | os.PathLike):
        source = users if isinstance(users, pd.DataFrame) else Path(users).expanduser()
        table = open_table(source, ReadSettings(encoding=encoding))
        named = [
            p for p, name in enumerate(table.names) if normalise_name(name) in (*USER_NAMES, "id", "users")
        ]
        if not named and len(table.names) > 1:
            raise InputError(
                f"{table.label} needs one id a line, or a column `user`. It has {quote(table.names)}."
            )
        (column,) = table.whole(named[:1] or [0])
        # In a file of bare ids, the first looks like a header.
        users = [
            *(table.names if table.sep and table.has_header and not named else ()),
            *column.text.to_pylist(),
        ]
    ids = map(cell_text, as_list(users.tolist() if hasattr(users, "tolist") else users))
    return pd.Index([each for each in ids if each], dtype=object).unique()


def _lists_of(users: pd.Index, method: Method, whole: WholeLog, seed: int) -> np.ndarray:
    training, features = whole.training, whole.features_for(method)
    rows = pd.Index(training.user_ids).get_indexer(users)
    lists, is_new = np.full((len(users), training.k), PADDING, dtype=np.int32), rows < 0
    with users_code(method) as loaded:
        if not is_new.all():
            epochs = _chosen_epochs(loaded, whole, features, seed) if method.trains else None
            lists[~is_new] = _fitted_lists(loaded, training, rows[~is_new], features, seed, epochs)
        if is_new.any():
            fallback = find_method("popularity" if training.times is None else "recent-popularity")
            note(
                f"{plural(is_new.sum(), 'user')} without an event, such as {users[is_new][0]!r}, get the "
                f"lists of {fallback.name}. Ids are compared as text, and look like {training.user_ids[0]!r}."
            )
            rows = training.n_users + np.arange(is_new.sum())
            own = {name: loaded.settings[key] for key, name in loaded.reranker_keys.items()}
            extended = whole.with_newcomers(list(users[is_new]))
            lists[is_new] = _fitted_lists(
                replace(fallback, reranker=loaded.reranker).with_settings(own),
                extended,
                rows,
                features,
                seed,
                None,
            )
    return lists


def _chosen_epochs(method: Method, whole: WholeLog, features: Features | None, seed: int) -> int:
    """By a fit on the log without its latest events, as for a leaderboard."""
    split: Values = {"folds": 1} if whole.log.has_times else {"protocol": "paper"}
    with slow_step(f"Choosing the epochs of {method.trained_name}"):
        prepared = prepare(whole.log, whole.settings.model_copy(update=split))
        trainer = Trainer(method.base, prepared.periods[0], CPU, seed, "seeds", features)
        own_metric = prepared.selection.source
        trainer.train_and_select(prepared, own_metric.loaded() if own_metric else None)
    return trainer.history.selected_epoch or method.settings["epochs"]


def _fitted_lists(
    method: Method,
    training: TrainingData,
    users: np.ndarray,
    features: Features | None,
    seed: int,
    epochs: int | None,
) -> np.ndarray:
    trainer = Trainer(method.base, Period(training, None, None, 0), CPU, seed, "seeds", features)
    with slow_step(f"Fitting {method.trained_name} on the whole log"):
        trainer.train(epochs)
    with slow_step("Making the lists"), trainer.scorer() as scorer:
        with torch.enable_grad():
            evaluator = trainer.evaluator_for(method)
        assert isinstance(evaluator, RankingEvaluator)
        shortlists = Shortlists(evaluator.ranker(scorer), training)
        return make_lists(shortlists.candidates_of, users, evaluator.reranker, training)
