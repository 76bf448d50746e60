"""What MLflow should hold for an output folder. Nothing here talks to MLflow."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.export.tracking.content import RunPlan, logged_metrics
from harness.export.tracking.search_runs import search_runs, searches_by_suite
from harness.export.tracking.trial_runs import (
    COLOUR_TAG,
    TABLE_TAG,
    about,
    colour,
    cost_of,
    params_of,
    trial_run,
)
from harness.plugins.hashing import digest, file_hash
from harness.reporting.boards import Board
from harness.reporting.stats.comparisons import TIE_MARK, UNSURE_MARK, WINNER_MARK, PairedTests
from harness.results.record import Record
from harness.results.rows import Row, newest_record, read_rows, table_panels
from harness.results.store import Store
from harness.results.versions import group_by
from harness.tasks.layout import Layout

NO_SUITE = "results"
LEADERBOARD = "leaderboard"
"""The experiment with every row, since a table's rows may come from several suites."""
REPORT = "report"
SIGNIFICANCE_TAGS = ("significance", "fairness_significance")
"""Of the accuracy metric and of the fairness metric."""
VERDICTS = {
    WINNER_MARK: f"{WINNER_MARK} best",
    TIE_MARK: f"{TIE_MARK} best",
    UNSURE_MARK: f"{UNSURE_MARK} too few runs",
    "": "behind",
}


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


def plan_experiments(store: Store, tables: list[Table]) -> dict[str, list[RunPlan]]:
    """Each experiment's runs, parents before their children."""
    experiments: dict[str, list[RunPlan]] = defaultdict(list)
    for table in tables:
        logged = logged_metrics(table.metrics)
        tests = PairedTests(store, Board(table.rows), list(filter(table.has, table.metrics)))
        # In the order of their first trials, so that a new row changes no other's colour.
        rows = sorted(table.rows, key=lambda row: min(each.started_at for each in row.records))
        for number, row in enumerate(rows):
            parent = _row_run(row, table.key, logged)
            parent.tags |= _significance(tests, row) | {COLOUR_TAG: colour(number)}
            seeds = [_seed_run(store, row, record, logged) for record in row.records]
            for place, seed in enumerate(seeds):
                seed.tags[COLOUR_TAG] = colour(place)
            for suite in row.suites or [NO_SUITE]:
                experiments[suite] += [parent, *seeds]
            if LEADERBOARD not in row.suites:
                experiments[LEADERBOARD].append(parent)
    for suite, search in searches_by_suite(store):
        experiments[suite] += search_runs(store, search)
    if store.report_file.exists():
        starts = [run.started_at for runs in experiments.values() for run in runs]
        experiments[LEADERBOARD].append(_report_run(store.report_file, min(starts, default=0.0)))
    return experiments


def _significance(tests: PairedTests, row: Row) -> dict[str, str]:
    marks = (tests.marks(metric).get(row) for metric in tests.board.headline)
    return {
        tag: "not tested" if mark is None else VERDICTS[mark]
        for tag, mark in zip(SIGNIFICANCE_TAGS, marks, strict=False)
    }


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
        seconds=cost_of(row.records),
        failed=not row.finished,
        tags=about(row.first, row.dataset, row.model)
        | {"search_trials": row.search_trials, "other_code": row.stale, TABLE_TAG: table},
        params=params_of(row.first),
        metrics=metrics | {"runs": len(row.finished), "failed": len(row.failed)},
        seeds=[record.key for record in row.records],
        curves=_telling_curves(row.first),
        logged=logged,
    )


def _telling_curves(record: Record) -> list[str]:
    """One validation makes no curve."""
    if record.epochs_run > record.settings.get("eval_every", 1):
        return [f"valid/{name}" for name in record.layout.headline]
    return ["train/loss"] if record.epochs_run else []


def _seed_run(store: Store, row: Row, record: Record, logged: list[str] | None) -> RunPlan:
    run = trial_run(record, record.key, f"{row.model} seed {record.seed}", row.id, logged)
    run.tags |= about(record, row.dataset, row.model)
    if record.outputs:
        run.artifacts = sorted(store.trial_folder(record.key).glob("outputs/*"))
    return run


def _report_run(page: Path, started_at: float) -> RunPlan:
    tags, files = {"content": file_hash(page)}, sorted(page.parent.iterdir())
    return RunPlan(REPORT, REPORT, REPORT, started_at, started_at, tags=tags, artifacts=files)
