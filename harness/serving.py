"""Take up a stored model again, and recommend with it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from harness.errors import InputError, unknown_name
from harness.methods.loading import load_classes
from harness.methods.method import MODEL, PART, RERANKER, Method
from harness.methods.registry import MODELS, RERANKERS
from harness.plugins.finding import Registry
from harness.plugins.process_state import restoring_process
from harness.plugins.sources import Installed, Source, own_name
from harness.reporting.boards import select_rows
from harness.results.record import Record
from harness.results.scores import StoredRuns
from harness.results.store import Store
from harness.run.trainer import Trainer, Weights
from harness.settings import as_list
from harness.tasks.flat import unflatten
from harness.tasks.ranking.evaluation import RankingEvaluator
from harness.tasks.ranking.heldout import FULL, LIST_LENGTH
from harness.tasks.ranking.training_data import Features
from harness.tasks.registry import TASKS


def recommend(
    model: str | type,
    users: Any,
    *,
    k: int = 10,
    out: str | Path = "runs",
    dataset: str | None = None,
    protocol: str | None = None,
    seed: int | None = None,
    classes: Iterable[type] = (),
) -> pd.DataFrame:
    """The `user`, `item` and `rank` of these users' top k, by the last period's model of a leaderboard row.

    `model` is the row's label. A class that has no file must be given again, as `model` or in `classes`.
    """
    if not 1 <= k <= LIST_LENGTH:
        raise InputError(f"k must be 1 to {LIST_LENGTH}, not {k}.")
    store, given = (
        Store(out),
        {own_name(each, each.__name__): each for each in (*classes, model) if isinstance(each, type)},
    )
    record = _find_record(
        store, model if isinstance(model, str) else own_name(model, model.__name__), dataset, protocol, seed
    )
    periods, file = StoredRuns(store).periods(record), store.weights_file(record.weights or "none")
    if not (periods and file.exists() and (weights := Weights.from_bytes(file.read_bytes()))):
        raise InputError(
            f"{store.folder} does not hold the trained {record.model}. Run it again with --keep-outputs."
        )
    method, period = _method_of(store, record, given), periods[-1]
    rows = _user_rows(users, period.training.user_ids)
    features = (
        unflatten(Features, store.read_arrays(store.data_file(record.features))) if record.features else None
    )
    with restoring_process(defaults=True), load_classes(method.sources) as loaded:
        method = loaded.bind(method)
        trainer = Trainer(method.base, period, torch.device("cpu"), record.seed, record.repeat, features)
        if not trainer.restore(weights):
            raise InputError(
                f"{record.model} no longer scores as it did when it was trained. Its code has changed, or it "
                "keeps something outside its state_dict()."
            )
        with trainer.scorer() as scorer:
            with torch.enable_grad():
                evaluator = trainer.evaluator_for(method)
            assert isinstance(evaluator, RankingEvaluator)
            lists = evaluator.answer(scorer, part := evaluator.unseen(rows), [FULL])[FULL]
    return evaluator.list_table(part, lists[:, :k])


def _find_record(
    store: Store, label: str, dataset: str | None, protocol: str | None, seed: int | None
) -> Record:
    rows = [row for row in select_rows(store, dataset, protocol, label) if row.finished]
    rows = [row for row in rows if row.model == label] or rows
    rows = [row for row in rows if row.dataset == dataset] or rows
    if len(rows) != 1:
        found = (
            "; ".join(f"{row.model} on {row.dataset}, {row.protocol}" for row in rows) or "none that finished"
        )
        raise InputError(f"Name one row by its model, dataset and protocol. These match: {found}.")
    records = {record.seed: record for record in rows[0].finished}
    if seed is not None and seed not in records:
        raise unknown_name(f"seed of {label}", str(seed), map(str, records))
    record = records[min(records) if seed is None else seed]
    if record.filed or not TASKS[record.task].gives_lists:
        raise InputError(f"{label} is no ranking model that was trained here, so it cannot recommend.")
    return record


def _method_of(store: Store, record: Record, given: dict[str, type]) -> Method:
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
    return Method(source(MODELS, MODEL, record.base_model), fair, reranker, uses=uses).with_settings(
        record.settings
    )


def _user_rows(users: Any, known: np.ndarray) -> np.ndarray:
    listed = users.tolist() if hasattr(users, "tolist") else users
    ids = pd.Index([str(user) for user in as_list(listed)], dtype=object).unique()
    rows = pd.Index(known).get_indexer(ids)
    if (rows < 0).any():
        raise InputError(
            f"{(rows < 0).sum():,} of these users have no training event, such as {ids[rows < 0][0]!r}. "
            f"Ids are compared as text, and look like {known[0]!r}."
        )
    return rows
