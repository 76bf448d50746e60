"""What MLflow should hold for an output folder. Nothing here talks to MLflow."""

import hashlib
import math
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.plugins.hashing import digest
from harness.results.manifests import Candidate, SearchRecord
from harness.results.record import Record
from harness.results.rows import Row, newest_record, read_rows, table_panels
from harness.results.store import Store
from harness.results.versions import group_by
from harness.settings import Values
from harness.tasks.layout import Layout

NO_SUITE = "results"
LEADERBOARD = "leaderboard"
"""The experiment with every row, since a table's rows may come from several suites."""
REPORT = "report"
CURVE_POINTS, MAX_TEXT = 100, 5000
TABLE_TAG = "harness.table"
"""What a saved view filters on. MLflow's filters cannot escape a name, so it holds a digest."""
METRICS_VARIABLE = "HARNESS_MLFLOW_METRICS"
DERIVED = ("std/", "selected/", "valid/")
ALWAYS = ("runs", "failed", "trials", "epochs_run", "selected_epoch", "peak_memory_mb")


@dataclass(frozen=True)
class Table:
    """The rows of one data set and protocol, from whichever suite."""

    key: str
    rows: list[Row]

    @cached_property
    def layout(self) -> Layout:
        return newest_record(self.rows).layout

    @property
    def title(self) -> str:
        return f"{self.rows[0].dataset}, {self.layout.title}"

    @property
    def metrics(self) -> list[str]:
        """Those that `harness leaderboard` shows."""
        panels = table_panels(self.layout, self.rows, [])
        return [*self.layout.headline, *(name for panel in panels for name in panel.metrics)]

    def has(self, metric: str) -> bool:
        return any(metric in row.metrics for row in self.rows)


def read_tables(store: Store) -> list[Table]:
    """A key has the folder's id in it, since others on a shared server have tables of the same name."""
    groups = group_by(read_rows(store), lambda row: (row.dataset, row.protocol))
    return [Table(digest([store.id, rows[0].dataset, rows[0].protocol]), rows) for rows in groups]


class Point(NamedTuple):
    key: str
    value: float
    timestamp: int
    step: int
    """The epoch of a point on a curve, and otherwise 0."""


@dataclass
class RunContent:
    """A run in MLflow's own terms."""

    name: str
    status: str
    start_time: int
    end_time: int
    tags: dict[str, str]
    params: dict[str, str]
    metrics: list[Point]


@dataclass
class RunPlan:
    id: str
    name: str
    kind: str
    started_at: float
    finished_at: float
    seconds: float = 0.0
    """The work that it took, without the waits between its parts."""
    parent: str | None = None
    failed: bool = False
    tags: Values = field(default_factory=dict)
    params: Values = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    logged: list[str] | None = None
    """The task's metrics that are worth logging. None stands for all."""
    curves_of: str | None = None
    """The key of the trial whose curves belong to this run."""
    artifacts: list[Path] = field(default_factory=list)

    @property
    def version(self) -> str:
        """Changes whenever the run has to be written again."""
        artifacts = [path.name for path in self.artifacts]
        content = [self.tags, self.metrics, self.logged, artifacts]
        return digest([self.name, self.finished_at, self.seconds, self.failed, *content])

    def logs(self, name: str) -> bool:
        if self.logged is None or name in ALWAYS or name.startswith(("train/", "seconds/")):
            return True
        return any(name.removeprefix(prefix) in self.logged for prefix in DERIVED)

    def content(
        self, store: Store, tags: Mapping[str, str], start_time: int | None = None, also: Collection[str] = ()
    ) -> RunContent:
        """`also` are logged in any case. Points have the run's start as their time, so they can be resent."""
        start_time = start_time or milliseconds(self.started_at)

        def is_wanted(name: str) -> bool:
            return self.logs(name) or legal_name(name) in also

        values = [(name, value, 0) for name, value in self.metrics.items() if is_wanted(name)]
        curves = store.curves(self.curves_of) if self.curves_of else pd.DataFrame()
        for name in filter(is_wanted, set(curves) - {"epoch"}):
            points = curves[name].to_numpy()
            known = np.flatnonzero(np.isfinite(points))
            thinned = known[:: -math.ceil(max(1, len(known)) / CURVE_POINTS)]
            epochs = curves["epoch"].to_numpy()[thinned]
            values += zip(repeat(name), points[thinned].tolist(), epochs.tolist())
        return RunContent(
            self.name,
            "FAILED" if self.failed else "FINISHED",
            start_time,
            # MLflow shows the end less the start as a duration, which people read as the cost.
            start_time + milliseconds(self.seconds),
            {key: str(value)[:MAX_TEXT] for key, value in {**self.tags, **tags}.items()},
            {legal_name(key): str(value)[:MAX_TEXT] for key, value in self.params.items()},
            [Point(legal_name(name), value, start_time, int(step)) for name, value, step in values],
        )


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


def live_plan(record: Record) -> RunPlan:
    """For a trial that is training, from its record so far."""
    which = f"seed {record.seed}" if record.stage == "final" else "search trial"
    usual = [*record.layout.headline, *(name for panel in record.layout.panels([]) for name in panel.metrics)]
    return RunPlan(
        id=record.key,
        name=f"{record.model} {which}",
        kind="trial" if record.stage == "final" else "search-trial",
        started_at=record.started_at,
        finished_at=record.started_at,
        tags=_about(record, record.dataset, record.model) | {"key": record.key},
        params=_params(record) | {"seed": record.seed},
        logged=_logged(usual),
    )


def plan_experiments(store: Store, tables: list[Table]) -> dict[str, list[RunPlan]]:
    """Each experiment's runs, parents before their children."""
    experiments: dict[str, list[RunPlan]] = defaultdict(list)
    for table in tables:
        logged = _logged(table.metrics)
        for row in table.rows:
            parent = _row_run(row, table.key, logged)
            seeds = [_seed_run(store, row, record, logged) for record in row.records]
            for suite in row.suites or [NO_SUITE]:
                experiments[suite] += [parent, *seeds]
            if LEADERBOARD not in row.suites:
                experiments[LEADERBOARD].append(parent)
    for suite, search in searches_by_suite(store):
        experiments[suite] += _search_runs(store, search)
    if store.report_file.exists():
        starts = [run.started_at for runs in experiments.values() for run in runs]
        experiments[LEADERBOARD].append(_report_run(store.report_file, min(starts, default=0.0)))
    return experiments


def searches_by_suite(store: Store) -> Iterator[tuple[str, SearchRecord]]:
    for suite in store.suites():
        for search in filter(None, map(store.search, suite.searches)):
            yield suite.name, search


def search_key(store: Store, search: SearchRecord) -> str:
    return digest([store.id, search.id])


def search_run_id(search: SearchRecord) -> str:
    """MLflow cannot change a parameter, so another choice needs another run."""
    return f"{search.id}/chose {search.selections[-1].number}" if search.selections else search.id


def _logged(metrics: Iterable[str]) -> list[str] | None:
    wanted = os.environ.get(METRICS_VARIABLE) or "table"
    if wanted not in ("table", "all"):
        raise InputError(f"{METRICS_VARIABLE} must be table or all, not {wanted!r}")
    return None if wanted == "all" else sorted(set(metrics))


def legal_name(name: str) -> str:
    """MLflow rejects a whole batch for one odd metric or parameter name, or one that looks like a path."""
    parts = re.sub(r"[^\w\-. /]", "_", name)[:250].split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)


def _about(record: Record, dataset: str, model: str) -> Values:
    tags = {"dataset": dataset, "protocol": record.protocol, "model": model, "code": record.code_hash}
    return tags | {"generated_data": record.facts.generated, "repeat": record.repeat}


def _params(record: Record) -> Values:
    return record.settings | {f"data.{key}": value for key, value in record.data_settings.items()}


def _cost(records: Collection[Record]) -> float:
    return sum(record.seconds.get("total", 0.0) for record in records)


def _content(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def _row_run(row: Row, table: str, logged: list[str] | None) -> RunPlan:
    metrics = {name: summary.mean for name, summary in row.metrics.items()}
    metrics |= {
        f"std/{name}": summary.std for name, summary in row.metrics.items() if summary.std is not None
    }
    return RunPlan(
        id=row.id,
        name=row.model,
        kind="row",
        started_at=min(record.started_at for record in row.records),
        finished_at=max(record.finished_at for record in row.records),
        seconds=_cost(row.records),
        failed=not row.finished,
        tags=_about(row.first, row.dataset, row.model)
        | {"search_trials": row.search_trials, "other_code": row.stale, TABLE_TAG: table},
        params=_params(row.first),
        metrics=metrics | {"runs": len(row.finished), "failed": len(row.failed)},
        logged=logged,
    )


def _seed_run(store: Store, row: Row, record: Record, logged: list[str] | None) -> RunPlan:
    run = _trial_run(record, record.key, f"{row.model} seed {record.seed}", row.id, logged)
    run.tags |= _about(record, row.dataset, row.model)
    run.artifacts = sorted(store.trial_folder(record.key).glob("outputs/*"))
    return run


def _trial_run(record: Record, run_id: str, name: str, parent: str, logged: list[str] | None) -> RunPlan:
    metrics = record.metrics | {f"selected/{name}": value for name, value in record.validation.items()}
    metrics |= {f"seconds/{name}": value for name, value in record.seconds.items()}
    metrics |= {"epochs_run": record.epochs_run, "peak_memory_mb": record.peak_memory / 2**20}
    if record.selected_epoch is not None:
        metrics["selected_epoch"] = record.selected_epoch
    tags = {"key": record.key, "status": record.status} | ({"error": record.error} if record.error else {})
    return RunPlan(
        id=run_id,
        name=name,
        kind="trial" if record.stage == "final" else "search-trial",
        started_at=record.started_at,
        finished_at=record.finished_at,
        seconds=_cost([record]),
        parent=parent,
        failed=record.failed,
        tags=tags,
        params=_params(record) | {"seed": record.seed},
        metrics=metrics,
        logged=logged,
        curves_of=record.key,
    )


def _search_runs(store: Store, search: SearchRecord) -> list[RunPlan]:
    trials = list(_search_trial_runs(store, search))
    if not trials:
        return []
    parent = RunPlan(
        id=search_run_id(search),
        name=f"search {search.model}",
        kind="search",
        started_at=min(run.started_at for run in trials),
        finished_at=max(run.finished_at for run in trials),
        seconds=sum(run.seconds for run in trials),
        tags={
            "dataset": search.dataset,
            "protocol": search.protocol,
            "model": search.model,
            "front": search.front,
        },
        params={"objectives": ", ".join(search.objectives)}
        | {f"space.{key}": each for key, each in search.space.items()},
        metrics={"trials": len(search.candidates)},
    )
    if search.selections:
        chosen = search.candidates[search.selections[-1].number]
        parent.tags["chosen_trial"] = chosen.number
        parent.params |= {f"chosen.{key}": value for key, value in chosen.settings.items()}
        values = zip(search.objectives, chosen.values or [], strict=False)
        parent.metrics |= {f"selected/{name}": value for name, value in values}
    if (best := store.best_file(search.id)).exists():
        parent.tags["content"], parent.artifacts = _content(best), [best]
    return [parent, *trials]


def _search_trial_runs(store: Store, search: SearchRecord) -> Iterator[RunPlan]:
    parent, table = search_run_id(search), search_key(store, search)
    for candidate in search.candidates:
        for record in filter(None, map(store.record, candidate.keys)):
            name = f"{search.model} trial {candidate.number}"
            if len(candidate.keys) > 1:
                name += f" seed {record.seed}"
            usual = [metric for panel in record.layout.panels([]) for metric in panel.metrics]
            logged = _logged([*search.objectives, *usual])
            run = _trial_run(record, f"{search.id}/{candidate.number}/{record.key}", name, parent, logged)
            run.tags |= _about(record, search.dataset, search.model)
            run.tags |= {TABLE_TAG: table, "outcome": _outcome(search, candidate)}
            yield run


def _outcome(search: SearchRecord, candidate: Candidate) -> str:
    if search.selections and search.selections[-1].number == candidate.number:
        return "chosen"
    return "front" if candidate.number in search.front else candidate.state


def _report_run(page: Path, started_at: float) -> RunPlan:
    tags, files = {"content": _content(page)}, sorted(page.parent.iterdir())
    return RunPlan(REPORT, REPORT, REPORT, started_at, started_at, tags=tags, artifacts=files)
