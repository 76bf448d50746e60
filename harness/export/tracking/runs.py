"""What MLflow should hold for an output folder. Nothing here talks to MLflow."""

import colorsys
import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.export.tracking.content import RunPlan, logged_metrics
from harness.plugins.hashing import digest
from harness.reporting.boards import Board
from harness.reporting.stats.comparisons import TIE_MARK, UNSURE_MARK, WINNER_MARK, PairedTests
from harness.results.manifests import Candidate, SearchRecord
from harness.results.record import Record
from harness.results.rows import Row, newest_record, read_rows, table_panels
from harness.results.store import Store
from harness.results.versions import group_by
from harness.settings import Values
from harness.tasks.base import BEST
from harness.tasks.layout import Layout

NO_SUITE = "results"
LEADERBOARD = "leaderboard"
"""The experiment with every row, since a table's rows may come from several suites."""
REPORT = "report"
TABLE_TAG = "harness.table"
"""What a saved view filters on. MLflow's filters cannot escape a name, so it holds a digest."""
COLOUR_TAG = "mlflow.runColor"
SIGNIFICANCE_TAGS = ("significance", "fairness_significance")
"""Of the accuracy metric and of the fairness metric."""
VERDICTS = {
    WINNER_MARK: f"{WINNER_MARK} best",
    TIE_MARK: f"{TIE_MARK} best",
    UNSURE_MARK: f"{UNSURE_MARK} too few runs",
    "": "behind",
}
GOLDEN_RATIO = 0.618034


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
        logged=logged_metrics(usual),
    )


def plan_experiments(store: Store, tables: list[Table]) -> dict[str, list[RunPlan]]:
    """Each experiment's runs, parents before their children."""
    experiments: dict[str, list[RunPlan]] = defaultdict(list)
    for table in tables:
        logged = logged_metrics(table.metrics)
        tests = PairedTests(store, Board(table.rows), list(filter(table.has, table.metrics)))
        # In the order of their first trials, so that a new row changes no other's colour.
        for number, row in enumerate(
            sorted(table.rows, key=lambda row: min(each.started_at for each in row.records))
        ):
            parent = _row_run(row, table.key, logged)
            parent.tags |= _significance(tests, row) | {COLOUR_TAG: _colour(number)}
            seeds = [_seed_run(store, row, record, logged) for record in row.records]
            for place, seed in enumerate(seeds):
                seed.tags[COLOUR_TAG] = _colour(place)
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


def objective_names(store: Store, search: SearchRecord) -> list[str]:
    """As its runs have them. There are none until it has a trial."""
    records = (store.record(key) for candidate in search.candidates for key in candidate.keys)
    record = next(filter(None, records), None)
    return [validation_name(name, record.layout) for name in search.objectives] if record else []


def search_run_id(search: SearchRecord) -> str:
    """MLflow cannot change a parameter, so another choice needs another run."""
    return f"{search.id}/chose {search.selections[-1].number}" if search.selections else search.id


def _about(record: Record, dataset: str, model: str) -> Values:
    tags: Values = {"dataset": dataset, "protocol": record.protocol, "model": model, "code": record.code_hash}
    tags |= {"fingerprint": record.fingerprint, "repeat": record.repeat}
    if version := record.environment.get("packages", {}).get("harness"):
        tags["harness.version"] = version
    return tags | {"generated_data": record.facts.generated}


def _significance(tests: PairedTests, row: Row) -> dict[str, str]:
    marks = (tests.marks(metric).get(row) for metric in tests.board.headline)
    return {
        tag: "not tested" if mark is None else VERDICTS[mark]
        for tag, mark in zip(SIGNIFICANCE_TAGS, marks, strict=False)
    }


def _colour(number: int) -> str:
    """MLflow's own palette is small, and it picks from it at random."""
    parts = colorsys.hls_to_rgb((0.57 + number * GOLDEN_RATIO) % 1, (0.42, 0.62, 0.28)[number // 5 % 3], 0.75)
    return "#" + "".join(f"{round(255 * part):02x}" for part in parts)


def validation_name(metric: str, layout: Layout) -> str:
    """`selected/` always stands for the selected epoch, even where a task's plain metrics are the last's."""
    if layout.reports_final_epoch and not metric.startswith(BEST):
        return f"final/{metric}"
    return f"selected/{metric.removeprefix(BEST)}"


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
    run = _trial_run(record, record.key, f"{row.model} seed {record.seed}", row.id, logged)
    run.tags |= _about(record, row.dataset, row.model)
    if record.outputs:
        run.artifacts = sorted(store.trial_folder(record.key).glob("outputs/*"))
    return run


def _trial_run(record: Record, run_id: str, name: str, parent: str, logged: list[str] | None) -> RunPlan:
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
        parent.metrics |= dict(zip(objective_names(store, search), chosen.values or [], strict=False))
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
            logged = logged_metrics([*search.objectives, *usual])
            run = _trial_run(record, f"{search.id}/{candidate.number}/{record.key}", name, parent, logged)
            run.tags |= _about(record, search.dataset, search.model)
            run.tags |= {TABLE_TAG: table, "outcome": _outcome(search, candidate)}
            run.tags[COLOUR_TAG] = _colour(
                candidate.number * len(candidate.keys) + candidate.keys.index(record.key)
            )
            yield run


def _outcome(search: SearchRecord, candidate: Candidate) -> str:
    if search.selections and search.selections[-1].number == candidate.number:
        return "chosen"
    return "front" if candidate.number in search.front else candidate.state


def _report_run(page: Path, started_at: float) -> RunPlan:
    tags, files = {"content": _content(page)}, sorted(page.parent.iterdir())
    return RunPlan(REPORT, REPORT, REPORT, started_at, started_at, tags=tags, artifacts=files)
