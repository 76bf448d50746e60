"""One run as it is planned, and in MLflow's own terms."""

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.plugins.hashing import digest
from harness.results.store import Store
from harness.settings import Values

CURVE_POINTS, MAX_TEXT = 100, 5000
METRICS_VARIABLE = "HARNESS_MLFLOW_METRICS"
DERIVED = ("std/", "selected/", "final/", "valid/")
ALWAYS = ("runs", "failed", "trials", "epochs_run", "selected_epoch", "peak_memory_mb")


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
    seeds: list[str] = field(default_factory=list)
    """The plans of a row's trials."""
    curves: list[str] = field(default_factory=list)
    """The curves of theirs that show how they trained."""

    @property
    def checksum(self) -> str:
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
            selected = known[curves["epoch"].to_numpy()[known] == self.metrics.get("selected_epoch")]
            thinned = np.union1d(thinned, selected)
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


def logged_metrics(metrics: Iterable[str]) -> list[str] | None:
    wanted = os.environ.get(METRICS_VARIABLE) or "table"
    if wanted not in ("table", "all"):
        raise InputError(f"{METRICS_VARIABLE} must be table or all, not {wanted!r}")
    return None if wanted == "all" else sorted(set(metrics))


def legal_name(name: str) -> str:
    """MLflow rejects a whole batch for one odd metric or parameter name, or one that looks like a path."""
    parts = re.sub(r"[^\w\-. /]", "_", name)[:250].split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)
