"""The output folder's own MLflow database, which takes many runs in one transaction."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from harness.export.tracking.content import RunContent
from harness.results.store import Store, sqlite_uri

ARTIFACTS = "mlflow-artifacts"
LOCK_SECONDS = 30


def database_file(store: Store) -> Path:
    return store.folder / "mlflow.db"


def local_uri(store: Store) -> str:
    return sqlite_uri(database_file(store))


def artifact_root(store: Store) -> str:
    return (store.folder / ARTIFACTS).as_uri()


def prepare_database(store: Store) -> None:
    """Create the database whole or not at all, and follow the folder if it has moved."""
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import create_engine

    database, here = database_file(store), artifact_root(store)
    if not database.exists():
        # MLflow's migrations would wait for the disk some hundred times, so they run in memory.
        with store.replacing(database) as draft, closing(sqlite3.connect(":memory:")) as new:
            _initialize_tables(create_engine("sqlite://", creator=lambda: new))
            with closing(sqlite3.connect(draft)) as copy:
                new.backup(copy)
    with closing(sqlite3.connect(database, timeout=LOCK_SECONDS)) as connection, connection:
        moved = "SELECT DISTINCT artifact_location AS old FROM experiments WHERE old LIKE ? AND old != ?"
        for (old,) in connection.execute(moved, (f"file:%/{ARTIFACTS}", here)).fetchall():
            connection.execute(
                "UPDATE experiments SET artifact_location = ? WHERE artifact_location = ?", (here, old)
            )
            connection.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", (old, here))


def insert_runs(
    store: Store, experiment_id: str, location: str, runs: Sequence[tuple[str, RunContent]]
) -> None:
    """New runs, by their ids. MLflow's client would take about ten transactions for each."""
    from mlflow.store.tracking.dbmodels.models import SqlLatestMetric, SqlMetric, SqlParam, SqlRun, SqlTag
    from sqlalchemy import NullPool, create_engine, insert

    rows: dict[type, list[dict[str, object]]] = {
        table: [] for table in (SqlRun, SqlTag, SqlParam, SqlMetric, SqlLatestMetric)
    }
    for run_id, run in runs:
        rows[SqlRun].append(
            {
                "run_uuid": run_id,
                "experiment_id": int(experiment_id),
                "name": run.name,
                "status": run.status,
                "start_time": run.start_time,
                "end_time": run.end_time,
                "artifact_uri": f"{location}/{run_id}/artifacts",
                "user_id": "unknown",
                "source_type": "UNKNOWN",
            }
        )
        for table, values in ((SqlTag, run.tags | {"mlflow.runName": run.name}), (SqlParam, run.params)):
            rows[table] += [{"run_uuid": run_id, "key": key, "value": value} for key, value in values.items()]
        points = sorted(set(run.metrics), key=lambda point: (point.step, point.value))
        history = [{"run_uuid": run_id, **point._asdict()} for point in points]
        rows[SqlMetric] += history
        rows[SqlLatestMetric] += {point["key"]: point for point in history}.values()
    engine = create_engine(local_uri(store), poolclass=NullPool, connect_args={"timeout": LOCK_SECONDS})
    with engine.begin() as connection:
        for table, values_of_rows in rows.items():
            if values_of_rows:
                connection.execute(insert(table), values_of_rows)
