"""Saved views that open MLflow's table of runs as one leaderboard, sorted and with its metrics shown."""

import json
import re
from dataclasses import dataclass

from harness.plugins.hashing import digest
from harness.results.rows import Row
from harness.tracking.runs import NO_SUITE


@dataclass(frozen=True)
class View:
    experiment: str
    dataset: str
    protocol: str
    state: str

    @property
    def key(self) -> str:
        return digest([self.dataset, self.protocol])

    @property
    def tag(self) -> str:
        return f"mlflow.sharedViewState.{self.key}"

    def path(self, experiment_id: str) -> str:
        return (
            f"/#/experiments/{experiment_id}/runs?viewStateShareKey={self.key}&workflowType=machine_learning"
        )


def plan_views(rows: list[Row]) -> list[View]:
    views = {
        (suite, row.dataset, row.protocol): View(suite, row.dataset, row.protocol, _state(row))
        for row in rows
        for suite in row.suites or [NO_SUITE]
    }
    return [views[key] for key in sorted(views)]


def _state(row: Row) -> str:
    # MLflow's filters cannot escape a quote, so a wildcard stands in for it.
    pattern = re.sub(r"""['"\\]""", "_", row.dataset)
    dataset = f"tags.dataset {'=' if pattern == row.dataset else 'LIKE'} '{pattern}'"
    accuracy = row.first.accuracy_metric
    usual = [name for name in row.first.layout.panels([])[0].metrics if name != accuracy]
    columns = [accuracy, f"std/{accuracy}", *usual, "runs"]
    return json.dumps(
        {
            "searchFilter": f"tags.kind = 'row' and {dataset} and tags.protocol = '{row.protocol}'",
            "orderByKey": f"metrics.`{accuracy}`",
            "orderByAsc": False,
            "selectedColumns": [f"metrics.`{name}`" for name in columns],
        }
    )
