"""One board of ordered rows for each data set and protocol."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from harness.plugins.sources import Source
from harness.reporting.costs import COSTS, DECIMALS, MEMORY, SECONDS
from harness.results.record import Record
from harness.results.rows import Row, newest_record, table_panels
from harness.results.versions import group_by
from harness.settings import as_list
from harness.tasks.base import SWING, Task, split_scope
from harness.tasks.layout import Layout, Panel
from harness.tasks.metric import Metric, Stored
from harness.tasks.registry import TASKS

Requests = str | type | Sequence[str | type] | None
"""Of metrics: names, `file.py:Class` or classes."""
ARROWS = {"maximize": "↑", "minimize": "↓", None: ""}


@dataclass(frozen=True, eq=False)
class Board:
    """Rows that were evaluated on the same split, and so may be compared."""

    rows: list[Row]
    asked: dict[str | type, str] = field(default_factory=dict)
    """The name, with its scope, of each metric that the user asked for."""
    own: dict[str, tuple[Metric, Source]] = field(default_factory=dict)
    """The user's own metrics, by name."""
    period: int | None = None
    """The test period whose values its rows have, counted from 0. None stands for all together."""
    digits: int | None = None
    """The decimals that the user asked for."""

    @property
    def dataset(self) -> str:
        return self.rows[0].dataset

    @property
    def protocol(self) -> str:
        return self.rows[0].protocol

    @cached_property
    def newest(self) -> Record:
        return newest_record(self.rows)

    @property
    def task(self) -> Task:
        return TASKS[self.newest.task]

    @cached_property
    def layout(self) -> Layout:
        return self.newest.layout

    @property
    def title(self) -> str:
        generated = " (generated data)" if self.newest.facts.generated else ""
        return f"{self.dataset}{generated}, {self.layout.title}"

    @property
    def scope(self) -> str:
        return self.layout.scope

    @property
    def headline(self) -> list[str]:
        return self.layout.headline

    @cached_property
    def measured(self) -> set[str]:
        return {metric for row in self.rows for metric in row.metrics}

    def metric(self, name: str) -> Metric:
        """By its name with or without a scope."""
        scope, plain = split_scope(name)
        found = self.own[plain][0] if plain in self.own else self.task.find_metric(plain, self.newest.facts)
        metric = found or COSTS.get(plain) or Stored(plain)
        if SWING not in scope:
            return metric
        about = f"The range of the validation {metric.title} over the last tenth of the epochs."
        return Stored(plain, f"{metric.title} swing", "minimize", about)

    def source_of(self, name: str) -> Source | None:
        return self.own[plain][1] if (plain := split_scope(name)[1]) in self.own else None

    def title_of(self, name: str, understood: str = "") -> str:
        """`sampled/hr_20` as `sampled HR@20`, or as `HR@20` where that scope is understood."""
        scope = split_scope(name)[0].removeprefix(SWING).removeprefix(understood)
        return scope.replace("/", " ") + self.metric(name).title

    def header(self, name: str, understood: str = "") -> str:
        return self.title_of(name, understood) + ARROWS[self.metric(name).direction]

    def decimals(self, name: str) -> int:
        if self.digits is not None:
            return self.digits
        return DECIMALS.get(name, 2) if self.is_cost(name) else 4

    def is_cost(self, name: str) -> bool:
        return name in COSTS and name not in self.own

    def resolve(self, requests: Requests) -> list[str]:
        """The measured metrics that these stand for; `hr_20` is the protocol's own."""
        names = (self.asked.get(request, request) for request in each_request(requests))
        found = (name if name in self.measured else f"{self.scope}{name}" for name in names)
        return list(dict.fromkeys(metric for metric in found if metric in self.measured))

    def having(self, *metrics: str) -> list[Row]:
        return [row for row in self.rows if all(metric in row.metrics for metric in metrics)]

    def ranked(self, metric: str) -> list[Row]:
        """The rows that have the metric, best first. Of two with one mean, the steadier is first."""
        sign = 1 if self.metric(metric).direction == "minimize" else -1
        rows = sorted(self.having(metric), key=lambda row: row.metrics[metric].std or 0)
        return sorted(rows, key=lambda row: round(sign * row.metrics[metric].mean, 12))

    def panels(self, chosen: Sequence[str] = ()) -> list[Panel]:
        return table_panels(self.layout, self.rows, list(chosen))

    @property
    def reference(self) -> Row | None:
        """The most accurate row of the model that learns nothing."""
        rows = self.ranked(self.newest.accuracy_metric)
        return next((row for row in rows if row.first.model == self.task.reference_model), None)

    def is_uninformed(self, row: Row) -> bool:
        return row.first.base_model == self.layout.uninformed_model

    def rivals(self, metric: str) -> list[Row]:
        """Those of `ranked` that can be the best. A constant or random model is no rival for the fairest."""
        rows = self.ranked(metric)
        is_lower_better = self.metric(metric).direction == "minimize"
        is_fairness = is_lower_better and not (self.source_of(metric) or self.is_cost(metric))
        return [row for row in rows if not (is_fairness and self.is_uninformed(row))] or rows

    def best(self, metric: str) -> list[Row]:
        """The rivals with the best mean. None where there is no contest."""
        means = {row: round(row.metrics[metric].mean, 12) for row in self.rivals(metric)}
        if self.metric(metric).direction is None or len(set(means.values())) < 2:
            return []
        return [row for row, mean in means.items() if mean == next(iter(means.values()))]

    def sorted_by(self, name: str | type | None) -> "Board":
        if name == "model":
            return replace(self, rows=sorted(self.rows, key=lambda row: row.model))
        metric = next(iter(self.resolve(name)), self.newest.accuracy_metric)
        return replace(self, rows=list(dict.fromkeys([*self.ranked(metric), *self.rows])))

    def in_order(self, labels: Sequence[str]) -> "Board":
        """The rows with these labels come first."""
        named = [row for label in labels for row in self.rows if row.model == label]
        return replace(self, rows=list(dict.fromkeys([*named, *self.rows])))

    def in_period(self, period: int) -> "Board":
        def alone(row: Row) -> Row:
            records = [each.model_copy(update={"metrics": each.periods[period]}) for each in row.finished]
            return replace(row, records=records)

        return replace(self, rows=[alone(row) for row in self.rows if row.periods], period=period)


def each_request(requests: Requests) -> list[str | type]:
    """A table of costs needs the memory beside the time."""
    found = as_list(requests)
    return [*found, MEMORY] if SECONDS in found else found


def make_boards(rows: Iterable[Row]) -> list[Board]:
    """The most accurate row of each comes first."""
    return [Board(same).sorted_by(None) for same in group_by(rows, lambda row: (row.dataset, row.protocol))]
