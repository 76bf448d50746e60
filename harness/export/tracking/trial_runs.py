"""A trial as MLflow should hold it, and the tags that rows and searches share with it."""

import colorsys
from collections.abc import Collection

from harness.export.tracking.content import RunPlan, logged_metrics
from harness.results.record import Record
from harness.settings import Values
from harness.tasks.base import BEST
from harness.tasks.layout import Layout

TABLE_TAG = "harness.table"
"""What a saved view filters on. MLflow's filters cannot escape a name, so it holds a digest."""
COLOUR_TAG = "mlflow.runColor"
GOLDEN_RATIO = 0.618034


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
        tags=about(record, record.dataset, record.model) | {"key": record.key},
        params=params_of(record) | {"seed": record.seed},
        logged=logged_metrics(usual),
    )


def about(record: Record, dataset: str, model: str) -> Values:
    tags: Values = {"dataset": dataset, "protocol": record.protocol, "model": model, "code": record.code_hash}
    tags |= {"fingerprint": record.fingerprint, "repeat": record.repeat}
    if version := record.environment.get("packages", {}).get("harness"):
        tags["harness.version"] = version
    return tags | {"generated_data": record.facts.generated}


def colour(number: int) -> str:
    """MLflow's own palette is small, and it picks from it at random."""
    parts = colorsys.hls_to_rgb((0.57 + number * GOLDEN_RATIO) % 1, (0.42, 0.62, 0.28)[number // 5 % 3], 0.75)
    return "#" + "".join(f"{round(255 * part):02x}" for part in parts)


def validation_name(metric: str, layout: Layout) -> str:
    """`selected/` always stands for the selected epoch, even where a task's plain metrics are the last's."""
    if layout.reports_final_epoch and not metric.startswith(BEST):
        return f"final/{metric}"
    return f"selected/{metric.removeprefix(BEST)}"


def params_of(record: Record) -> Values:
    return record.settings | {f"data.{key}": value for key, value in record.data_settings.items()}


def cost_of(records: Collection[Record]) -> float:
    return sum(record.seconds.get("total", 0.0) for record in records)


def trial_run(record: Record, run_id: str, name: str, parent: str, logged: list[str] | None) -> RunPlan:
    layout = record.layout
    metrics = record.metrics | {
        validation_name(name, layout): value for name, value in record.validation.items()
    }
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
        seconds=cost_of([record]),
        parent=parent,
        failed=record.failed,
        tags=tags,
        params=params_of(record) | {"seed": record.seed},
        metrics=metrics,
        logged=logged,
        curves_of=record.key,
    )
