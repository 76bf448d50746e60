"""Copy an output folder without anything from which its data could be read."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel

from harness.export.bundle.suites import without_folders
from harness.reporting.boards import Board
from harness.reporting.stats.draws import Draws
from harness.results.parquet import write_arrays
from harness.results.record import Record, Tables
from harness.results.scores import StoredRuns
from harness.results.store import Store, write_tables
from harness.results.versions import split_of
from harness.tasks.base import split_scope

Stored = TypeVar("Stored", bound=BaseModel)
LEFT_OUT: dict[str, object] = {"traceback": None, "outputs": [], "weights": None, "checksums": {}}


def copy_results(store: Store, copy: Store, boards: Sequence[Board], records: Sequence[Record]) -> None:
    copy.create()
    shown = {record.key: board for board in boards for row in board.rows for record in row.finished}
    runs, ordinals = StoredRuns(store), defaultdict[str, dict[str, int]](dict)
    for record in records:
        details = _anonymous(store.details(record.key), record, ordinals[split_of(record)])
        write_tables(copy.trial_folder(record.key), Tables(curves=store.curves(record.key)), details=details)
        board = shown.get(record.key)
        drawn = _draws(runs, board, record, details) if board and not details.empty else {}
        write_arrays(copy.draws_file(record.key), drawn)
        copy.rewrite(_portable(record.model_copy(update=LEFT_OUT)))
    for suite in store.suites():
        copy.add_to_suite(_portable(suite.model_copy(update={"data": {}})))
    for search in store.searches():
        text = _portable(search).model_dump_json(indent=1)
        copy.write_text(copy.search_file(search.id), text)


def _portable(stored: Stored) -> Stored:
    return stored.model_validate(without_folders(stored.model_dump()))


def _anonymous(details: pd.DataFrame, record: Record, ordinals: dict[str, int]) -> pd.DataFrame:
    """Only the metrics: other columns hold lists, ratings or groups. One numbering pairs a table's rows."""
    if "user" not in details:
        return pd.DataFrame()
    users = details.drop_duplicates("user")
    numbers = [ordinals.setdefault(user, len(ordinals)) for user in users["user"]]
    return pd.DataFrame(
        {"user": numbers, **{name: users[name].to_numpy() for name in users if name in record.metrics}}
    )


def _draws(runs: StoredRuns, board: Board, record: Record, details: pd.DataFrame) -> dict[str, np.ndarray]:
    """Resampling is slow on a large log, so it covers only the columns of the tables."""
    panels = board.panels()
    by_period = panels[0].metrics
    tested = {*board.headline, *(name for panel in panels for name in panel.metrics)}
    draws = Draws(runs, record)
    for name in record.metrics:
        scope, metric = split_scope(name)[0], board.metric(name)
        if name in tested and metric.is_testable and scope + metric.stored_as not in details:
            draws.sample(scope, metric)
        if name in by_period and metric.is_testable:
            for period in range(len(record.periods)):
                draws.period_sample(scope, metric, period)
        if metric.has_null:
            draws.shuffled(scope, metric)
    return draws.drawn
