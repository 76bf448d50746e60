"""Choose and order rows, in one board for each data set and protocol."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from harness.errors import InputError, unknown_name
from harness.results.record import Record
from harness.results.rows import Row, group_by, read_rows
from harness.results.store import Store
from harness.settings import as_list
from harness.tasks.directions import direction

Names = str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Board:
    """Rows that were evaluated on the same split, and so may be compared."""

    rows: list[Row]

    @property
    def dataset(self) -> str:
        return self.rows[0].dataset

    @property
    def protocol(self) -> str:
        return self.rows[0].protocol

    @cached_property
    def sample(self) -> Record:
        """The newest record, for what the rows share: facts and the task's metric names."""
        return max((row.first for row in self.rows), key=lambda record: record.finished_at)

    @property
    def is_rating(self) -> bool:
        return self.sample.task == "rating"

    @property
    def title(self) -> str:
        generated = " (generated data)" if self.sample.facts.get("generated") else ""
        kind = "rating task" if self.is_rating else f"{self.protocol} protocol"
        return f"{self.dataset}{generated}, {kind}"

    @property
    def prefix(self) -> str:
        """`sampled/`, `full/` or nothing: what the protocol puts before its own metrics."""
        return "".join(self.sample.accuracy_metric.rpartition("/")[:2])

    @property
    def headline(self) -> list[str]:
        """The accuracy metric and, where there is one, the fairness metric."""
        return [metric for metric in (self.sample.accuracy_metric, self.sample.fairness_metric) if metric]

    @cached_property
    def measured(self) -> set[str]:
        return {metric for row in self.rows for metric in row.metrics}

    def resolve(self, names: Names) -> list[str]:
        """The metrics of this board that the names stand for; `hr_20` is the protocol's own."""
        found = (name if name in self.measured else self.prefix + name for name in as_list(names))
        return list(dict.fromkeys(metric for metric in found if metric in self.measured))

    def having(self, *metrics: str) -> list[Row]:
        return [row for row in self.rows if all(metric in row.metrics for metric in metrics)]

    def ranked(self, metric: str) -> list[Row]:
        """The rows that have the metric, best first. Of two with one mean, the steadier is first."""
        sign = 1 if direction(metric) == "minimize" else -1
        rows = sorted(self.having(metric), key=lambda row: row.metrics[metric].std or 0)
        return sorted(rows, key=lambda row: round(sign * row.metrics[metric].mean, 12))

    def sorted_by(self, name: str | None) -> "Board":
        if name == "model":
            return replace(self, rows=sorted(self.rows, key=lambda row: row.model))
        metric = next(iter(self.resolve(name)), self.sample.accuracy_metric)
        return replace(self, rows=list(dict.fromkeys([*self.ranked(metric), *self.rows])))


def make_boards(rows: Iterable[Row], sort: str | None = None) -> list[Board]:
    boards = [Board(same) for same in group_by(rows, lambda row: (row.dataset, row.protocol))]
    if sort != "model":
        check_metrics(boards, sort)
    return [board.sorted_by(sort) for board in boards]


def check_metrics(boards: list[Board], names: Names) -> None:
    for name in as_list(names):
        if not any(board.resolve(name) for board in boards):
            known = {metric.removeprefix(board.prefix) for board in boards for metric in board.measured}
            raise unknown_name("metric", name, known)


def select_rows(
    store: Store, dataset: Names = None, protocol: Names = None, model: Names = None, suite: Names = None
) -> list[Row]:
    """The stored rows that pass every filter. A bare name also matches its variants."""
    rows = read_rows(store)
    if not rows:
        raise InputError(nothing_stored(store))
    filters: list[tuple[str, Names, Callable[[Row], Sequence[str]]]] = [
        ("data set", dataset, lambda row: (row.dataset, row.first.dataset)),
        ("protocol", protocol, lambda row: (row.protocol,)),
        ("model", model, lambda row: (row.model, row.first.model)),
        ("suite", suite, lambda row: row.suites),
    ]
    chosen = rows
    for kind, names, names_of in filters:
        if wanted := as_list(names):
            known = {name for row in rows for name in names_of(row)}
            spelt = {_spelling(kind, name, known) for name in wanted}
            chosen = [row for row in chosen if spelt.intersection(names_of(row))]
    if not chosen:
        raise InputError(f"No result in {store.folder} passes all of these filters. Drop one of them.")
    return chosen


def _spelling(kind: str, name: str, known: set[str]) -> str:
    for spelling in (name, name.lower()):
        if spelling in known:
            return spelling
    raise unknown_name(kind, name, known or ["(there are none)"])


def nothing_stored(store: Store) -> str:
    if not store.folder.is_dir():
        return f"There is no folder {store.folder}. Name the folder of your results with --out."
    readable = "readable " if store.damaged else ""
    return f"{store.folder} holds no {readable}test results yet. `harness run` writes them."
