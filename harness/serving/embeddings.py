"""The vectors that a row's tested model has for its users and items."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import torch

from harness.errors import InputError
from harness.methods.loading import load_classes
from harness.plugins.process_state import restoring_process
from harness.plugins.sources import own_name
from harness.reporting.filters import one_row
from harness.results.record import Record
from harness.results.scores import StoredRuns
from harness.results.store import Store
from harness.run.trainer import Trainer, Weights
from harness.serving.stored import method_of
from harness.tasks.flat import unflatten
from harness.tasks.ranking.training_data import Features

SIDES = ("user", "item")


def embeddings(
    model: str,
    out: Path | str = "runs",
    *,
    dataset: str | None = None,
    protocol: str | None = None,
    seed: int | None = None,
    classes: Sequence[type] = (),
) -> pd.DataFrame:
    """`kind` (user or item), `id` and `dim_0` onwards, from the last test period's fit. It trains nothing.

    `seed` is by default the row's first. `classes` are any of its classes that have no file.
    """
    store = Store(out)
    row = one_row(store, model, dataset, protocol)
    records = [record for record in row.finished if seed in (None, record.seed)]
    if not records:
        seeds = ", ".join(str(record.seed) for record in row.finished)
        raise InputError(f"{row.model} has no finished run with the seed {seed}. It has: {seeds}.")
    tables = _kept(store, records[0]) or _restored(store, records[0], classes)
    if not tables:
        raise InputError(
            f"{row.model} has no embeddings: it does not score by a vector for each user and item."
        )
    sides = {side: tables[f"{side}_embeddings"].rename(columns={side: "id"}) for side in SIDES}
    return pd.concat(sides, names=["kind"]).reset_index("kind").reset_index(drop=True)


def _kept(store: Store, record: Record) -> dict[str, pd.DataFrame]:
    folder = store.trial_folder(record.key) / "outputs"
    names = [name for name in record.outputs if name.endswith("_embeddings")]
    tables = {name: store.read_table(folder / f"{name}.parquet") for name in names}
    return {} if any(table.empty for table in tables.values()) else tables


def _restored(store: Store, record: Record, classes: Sequence[type]) -> dict[str, pd.DataFrame]:
    if record.filed:
        return {}
    again = "Run it again with --keep-outputs."
    file, periods = store.weights_file(record.weights or "none"), StoredRuns(store).periods(record)
    weights = Weights.from_bytes(file.read_bytes()) if file.exists() else None
    if not (weights and periods):
        raise InputError(f"{store.folder} does not hold the trained {record.model} and its data. {again}")
    method = method_of(store, record, {own_name(kind, kind.__name__): kind for kind in classes}).base
    features = (
        unflatten(Features, store.read_arrays(store.data_file(record.features))) if record.features else None
    )
    with restoring_process(defaults=True), load_classes(method.sources) as loaded:
        trainer = Trainer(
            loaded.bind(method), periods[-1], torch.device("cpu"), record.seed, record.repeat, features
        )
        if not trainer.restore(weights):
            raise InputError(f"Today's code does not score as {record.model} did with its weights. {again}")
        with trainer.scorer("", method.is_deterministic) as scorer:
            return trainer.evaluator.embeddings(scorer)
