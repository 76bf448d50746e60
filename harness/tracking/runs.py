"""What MLflow should hold for an output folder. Nothing here talks to MLflow."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.plugins.hashing import digest
from harness.results.manifests import SearchRecord
from harness.results.record import Record
from harness.results.rows import Row
from harness.results.store import Store

NO_SUITE = "results"


@dataclass
class RunPlan:
    id: str
    name: str
    kind: str
    started_at: float
    finished_at: float
    parent: str | None = None
    failed: bool = False
    tags: dict[str, Any] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves_of: str | None = None
    """The key of the trial whose curves belong to this run."""
    artifacts: list[Path] = field(default_factory=list)

    @property
    def version(self) -> str:
        """Changes whenever the run has to be written again."""
        artifacts = [path.name for path in self.artifacts]
        return digest([self.name, self.finished_at, self.failed, self.tags, self.metrics, artifacts])


def plan_experiments(store: Store, rows: list[Row]) -> dict[str, list[RunPlan]]:
    """Each experiment's runs, parents before their children."""
    experiments: dict[str, list[RunPlan]] = defaultdict(list)
    for row in rows:
        for suite in row.suites or [NO_SUITE]:
            experiments[suite] += [_row_run(row), *(_seed_run(store, row, each) for each in row.records)]
    for suite_record in store.suites():
        for search in filter(None, map(store.search, suite_record.searches)):
            experiments[suite_record.name] += _search_runs(store, search)
    report = store.folder / "report" / "index.html"
    for runs in experiments.values():
        if runs and report.exists():
            runs.append(_report_run(report, min(run.started_at for run in runs)))
    return experiments


def legal_name(name: str) -> str:
    """MLflow rejects a whole batch for one odd metric or parameter name, or one that looks like a path."""
    parts = re.sub(r"[^\w\-. /]", "_", name)[:250].split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)


def _about(record: Record, dataset: str, model: str) -> dict[str, Any]:
    tags = {"dataset": dataset, "protocol": record.protocol, "model": model, "code": record.code_hash}
    return tags | {"generated_data": bool(record.facts.get("generated")), "repeat": record.repeat}


def _params(record: Record) -> dict[str, Any]:
    return record.settings | {f"data.{key}": value for key, value in record.data_settings.items()}


def _row_run(row: Row) -> RunPlan:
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
        failed=not row.finished,
        tags=_about(row.first, row.dataset, row.model)
        | {"search_trials": row.search_trials, "other_code": row.stale},
        params=_params(row.first),
        metrics=metrics | {"runs": len(row.finished), "failed": len(row.failed)},
    )


def _seed_run(store: Store, row: Row, record: Record) -> RunPlan:
    run = _trial_run(record, record.key, f"{row.model} seed {record.seed}", row.id)
    run.tags |= _about(record, row.dataset, row.model)
    run.artifacts = sorted(store.trial_folder(record.key).glob("outputs/*"))
    return run


def _trial_run(record: Record, run_id: str, name: str, parent: str) -> RunPlan:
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
        parent=parent,
        failed=record.failed,
        tags=tags,
        params=_params(record) | {"seed": record.seed},
        metrics=metrics,
        curves_of=record.key,
    )


def _search_runs(store: Store, search: SearchRecord) -> list[RunPlan]:
    trials = list(_search_trial_runs(store, search))
    if not trials:
        return []
    chosen = {"chosen_trial": search.selections[-1].number} if search.selections else {}
    parent = RunPlan(
        id=search.id,
        name=f"search {search.model}",
        kind="search",
        started_at=min(run.started_at for run in trials),
        finished_at=max(run.finished_at for run in trials),
        tags={
            "dataset": search.dataset,
            "protocol": search.protocol,
            "model": search.model,
            "front": search.front,
        }
        | chosen,
        params={"objectives": ", ".join(search.objectives)}
        | {f"space.{key}": each for key, each in search.space.items()},
        metrics={"trials": len(search.candidates)},
    )
    return [parent, *trials]


def _search_trial_runs(store: Store, search: SearchRecord) -> Iterator[RunPlan]:
    for candidate in search.candidates:
        for record in filter(None, map(store.find, candidate.keys)):
            name = f"{search.model} trial {candidate.number}" + f" seed {record.seed}" * (
                len(candidate.keys) > 1
            )
            run = _trial_run(record, f"{search.id}/{candidate.number}/{record.key}", name, search.id)
            run.tags |= _about(record, search.dataset, search.model)
            yield run


def _report_run(page: Path, started_at: float) -> RunPlan:
    content = hashlib.sha256(page.read_bytes()).hexdigest()[:16]
    files = sorted(path for path in page.parent.iterdir())
    return RunPlan(
        "report", "report", "report", started_at, started_at, tags={"content": content}, artifacts=files
    )
