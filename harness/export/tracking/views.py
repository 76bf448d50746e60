"""Saved views that open MLflow's table of runs as one leaderboard or one search, and a row's links."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from harness.export.tracking.content import RunPlan, legal_name, milliseconds
from harness.export.tracking.runs import LEADERBOARD, SIGNIFICANCE_TAGS, Table
from harness.export.tracking.search_runs import (
    objective_names,
    search_key,
    search_records,
    search_run_id,
    searches_by_suite,
)
from harness.export.tracking.trial_runs import TABLE_TAG
from harness.results.manifests import SearchRecord
from harness.results.store import Store
from harness.settings import Values

NAME_COLUMN, DATE_COLUMN = "attributes.`Run Name`", "runDateAndNestInfo"
ROOM = 575
"""The pixels for names and metrics in a window of 1280, beside the panel that MLflow opens at first."""
DATE_WIDTH = 40
"""The column cannot be hidden, so it keeps only its icon, which says whether the run failed."""
LETTER_WIDTH, PADDING, ICON_WIDTH = 7, 26, 24
MOST_POINTS, MOST_LINKED_SEEDS = 1000, 20
MODE = "workflowType=machine_learning"
"""Without it MLflow opens its pages for language models."""
NOTE_TAG, NOTE_START = "mlflow.note.content", "Seeds: "
VIEW_PREFIX = "mlflow.sharedViewState."


@dataclass(frozen=True)
class View:
    experiment: str
    title: str
    key: str
    """Also the value of `TABLE_TAG` on its runs."""
    state: str
    has_chart: bool
    created_at: float
    choice: str | None = None
    """The plan of the run that holds what a search chose."""

    @property
    def tag(self) -> str:
        return VIEW_PREFIX + self.key

    @property
    def saved(self) -> str:
        """As MLflow's own menu saves a view."""
        return json.dumps(
            {"name": self.title, "createdAt": milliseconds(self.created_at), "state": self.state}
        )


def plan_views(store: Store, tables: list[Table]) -> list[View]:
    searches = {
        search.id: _search_view(store, suite, search)
        for suite, search in searches_by_suite(store)
        if objective_names(store, search)
    }
    return [*map(_table_view, tables), *searches.values()]


def with_seed_links(plan: RunPlan, written: Mapping[str, tuple[str, str]]) -> RunPlan:
    """`written` has each plan's experiment and run. MLflow nests no runs in a table that is sorted."""
    seeds = [written[each] for each in plan.seeds if each in written][:MOST_LINKED_SEEDS]
    if not seeds:
        return plan
    experiment, runs = seeds[0][0], [run for _, run in seeds]
    tab = "/model-metrics" if plan.curves else ""
    links = [
        f"[run {number}](#/experiments/{experiment}/runs/{run}{tab}?{MODE})"
        for number, run in enumerate(runs, 1)
    ]
    if plan.curves:
        curves = list(map(legal_name, plan.curves))
        query = {"runs": runs, "metric": curves[0], "experiments": [experiment], "plot_metric_keys": curves}
        address = urlencode({key: json.dumps(value, separators=(",", ":")) for key, value in query.items()})
        links.insert(0, f"**[their curves together](#/metric?{address}&x_axis=step&{MODE})**")
    return replace(plan, tags=plan.tags | {NOTE_TAG: NOTE_START + ", ".join(links)})


def keeping_users_text(links: str, description: str) -> str:
    own = [line for line in description.splitlines() if not line.startswith(NOTE_START)]
    return "\n\n".join(filter(None, [links, "\n".join(own).strip()]))


def _table_view(table: Table) -> View:
    layout = table.layout
    accuracy, panel = layout.accuracy_metric, layout.panels([])[0]
    # Fairness comes straight after the sort column, since a narrow window cuts off the rest.
    metrics = [accuracy, *filter(table.has, [*panel.fairness, *table.metrics]), f"std/{accuracy}", "runs"]
    axes = layout.headline if layout.fairness_metric and all(map(table.has, layout.headline)) else []
    columns, names = [_column("metrics", name) for name in metrics], [row.model for row in table.rows]
    leading = 1 + sum(map(table.has, panel.fairness))
    columns[leading:leading] = [_column("tags", name) for name in SIGNIFICANCE_TAGS[: len(layout.headline)]]
    state = _state(table.key, columns, leading, names, axes)
    started = min(record.started_at for row in table.rows for record in row.records)
    return View(LEADERBOARD, f"Leaderboard: {table.title}", table.key, json.dumps(state), bool(axes), started)


def _search_view(store: Store, suite: str, search: SearchRecord) -> View:
    key, objectives = search_key(store, search), objective_names(store, search)
    columns = [_column("metrics", name) for name in objectives]
    columns += [_column("tags", "outcome"), *(_column("params", name) for name in search.space)]
    axes = objectives[:2] if len(objectives) > 1 else []
    state = _state(key, columns, len(objectives), [f"{search.model} trial 100"], axes)
    state["orderByAsc"] = search.directions[0] == "minimize"
    title = f"Search {search.id}: {search.model} on {search.dataset}, {search.protocol}"
    started = min(record.started_at for record in search_records(store, search))
    choice = search_run_id(search) if search.selections else None
    return View(suite, title, key, json.dumps(state), bool(axes), started, choice)


def _state(key: str, columns: list[str], leading: int, names: list[str], axes: Sequence[str]) -> Values:
    """Sorted by the first column, highest first. The `leading` columns are seen without scrolling."""
    columns = list(dict.fromkeys(columns))
    state = {
        "searchFilter": f"tags.`{TABLE_TAG}` = '{key}'",
        "orderByKey": columns[0],
        "orderByAsc": False,
        "selectedColumns": columns,
        "columnOrder": [NAME_COLUMN, DATE_COLUMN, *columns],
        "columnWidths": _widths(columns, leading, names),
        "runsHiddenMode": "SHOW_ALL",
    }
    return state | (_scatter(*axes) if axes else {})


def _widths(columns: list[str], leading: int, names: list[str]) -> dict[str, int]:
    widths = {column: PADDING + LETTER_WIDTH * max(len(column.split("`")[1]), 8) for column in columns}
    widths[columns[0]] += ICON_WIDTH
    # Long names give way first, down to a third of the room.
    left = max(ROOM - sum(widths[column] for column in columns[:leading]), ROOM // 3)
    widths[NAME_COLUMN] = min(PADDING + 2 * ICON_WIDTH + LETTER_WIDTH * max(map(len, names)), left)
    seen = [NAME_COLUMN, *columns[:leading]]
    scale = min(1, ROOM / sum(widths[column] for column in seen))
    return widths | {column: int(scale * widths[column]) for column in seen} | {DATE_COLUMN: DATE_WIDTH}


def _scatter(accuracy: str, fairness: str) -> Values:
    """MLflow adds a bar chart for each metric after it."""
    section = {"uuid": "trade-off", "name": "Trade-off", "display": True, "isReordered": True}
    chart = {
        "uuid": "scatter",
        "type": "SCATTER",
        "metricSectionId": section["uuid"],
        "xaxis": {"key": legal_name(fairness), "type": "METRIC"},
        "yaxis": {"key": legal_name(accuracy), "type": "METRIC"},
        "runsCountToCompare": MOST_POINTS,
        "isGenerated": False,
        "deleted": False,
    }
    return {
        "compareRunCharts": [chart],
        "compareRunSections": [section | {"columns": 1, "cardHeight": 360}],
        # Otherwise MLflow sorts the sections by name.
        "isAccordionReordered": True,
    }


def _column(kind: str, name: str) -> str:
    return f"{kind}.`{legal_name(name)}`"
