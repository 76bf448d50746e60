"""From users' candidates to a table of their lists, and from that to a file."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import torch

from harness.data.readers.folders import PARQUET, format_suffix
from harness.errors import InputError
from harness.files import require_writable, writing
from harness.messages import step_progress
from harness.tasks.ranking.heldout import PADDING
from harness.tasks.ranking.ranker import finished_lists
from harness.tasks.ranking.reranker import CandidatesOf, Reranker
from harness.tasks.ranking.training_data import TrainingData

SEPARATORS = {".csv": ",", ".tsv": "\t"}


def make_lists(
    candidates_of: CandidatesOf, users: np.ndarray, reranker: Reranker | None, training: TrainingData
) -> np.ndarray:
    """The top k of each of these distinct users, padded."""
    if reranker:
        with torch.enable_grad():
            reranker.fit(candidates_of)
    lists, done = np.full((training.n_users, training.k), PADDING, dtype=np.int32), 0
    with torch.no_grad():
        for candidates in candidates_of(torch.from_numpy(users)) if len(users) else ():
            rows = candidates.users.numpy().copy()
            top = finished_lists(candidates, reranker, training.k).numpy()
            lists[rows, : top.shape[1]] = top
            step_progress(f"{(done := done + len(rows)):,} of {len(users):,} users")
    return lists[users]


def list_frame(user_ids: Iterable[str], lists: np.ndarray, item_ids: np.ndarray) -> pd.DataFrame:
    rows, places = np.nonzero(lists != PADDING)
    users, items = pd.array(list(user_ids), dtype="str"), pd.array(item_ids, dtype="str")
    return pd.DataFrame(
        {"user": users.take(rows), "item": items.take(lists[rows, places]), "rank": places + 1}
    )


def check_target(to: str | Path | None, inputs: Iterable[object]) -> Path | None:
    """Before any work is done."""
    if to is None:
        return None
    path = Path(to).expanduser()
    if format_suffix(path) not in (*SEPARATORS, *PARQUET):
        raise InputError(f"--to must end in .csv, .tsv or .parquet, and {path} does not.")
    for each in inputs if path.exists() else ():
        is_path = isinstance(each, str | os.PathLike) and os.path.exists(os.path.expanduser(each))
        if is_path and path.samefile(os.path.expanduser(str(each))):
            raise InputError(
                f"{path} is one of the inputs, which would be lost. Name another file with --to."
            )
    require_writable(path)
    return path


def write_lists(lists: pd.DataFrame, path: Path) -> None:
    table, suffix = pa.Table.from_pandas(lists, preserve_index=False), format_suffix(path)
    with writing(path) as draft:
        if suffix in PARQUET:
            pq.write_table(table.replace_schema_metadata(), draft)
            return
        is_plain = not any(
            lists[role].drop_duplicates().str.contains('[",\t\r\n]').any() for role in ("user", "item")
        )
        style = pa.csv.WriteOptions(
            delimiter=SEPARATORS[suffix],
            quoting_style="none" if is_plain else "needed",
            quoting_header="none",
        )
        with pa.output_stream(draft) as file:  # It compresses a `.gz`.
            pa.csv.write_csv(table, file, style)
