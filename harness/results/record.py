"""What one trial leaves behind."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from harness.plugins.sources import Stamp
from harness.tasks.base import TASKS
from harness.tasks.layout import Layout

FORMAT_VERSION = 2
SideFiles = dict[str, dict[str, str]]
"""By a class's role: the hashes of the files that it read beyond those in the key, from its folder."""


class Course(BaseModel):
    """How a trial, or one of its fits, went."""

    format_version: int = FORMAT_VERSION
    status: Literal["finished", "pruned", "diverged", "crashed"] = "finished"
    error: str | None = None
    traceback: str | None = None
    epochs_run: int = 0
    selected_epoch: int | None = None
    """None for a model that does not train, and when no epoch qualified."""
    outputs: list[str] = []
    side_files: SideFiles = {}
    started_at: float = 0.0
    finished_at: float = 0.0
    seconds: dict[str, float] = {}
    """`total`, `cpu`, `train` and, for a model that trains, `epoch`."""
    peak_memory: int = 0
    """Bytes: the most that its process held while it ran."""
    environment: dict[str, Any] = {}

    @property
    def failed(self) -> bool:
        return self.status in ("diverged", "crashed")

    def add_side_files(self, more: SideFiles) -> None:
        for role, hashes in more.items():
            self.side_files[role] = self.side_files.get(role, {}) | hashes


class Record(Course):
    """The content of `result.json`."""

    key: str
    stage: Literal["final", "search"]
    """A search trial never touches the test set."""

    dataset: str
    fingerprint: str
    content: str | None = None
    """The hash of the prepared data, and the name of its file. Format 1 has none."""
    features: str | None = None
    """The same for the side tables, if the method needs them."""
    task: str
    protocol: str
    data_settings: dict[str, Any]
    """The task's resolved settings, and any filters."""
    changed_data_settings: list[str] = []
    facts: dict[str, Any]
    accuracy_metric: str
    fairness_metric: str | None

    model: str
    """With its suffixes, as in `gcn+fair`."""
    base_model: str
    reranker: str | None = None
    trains: bool = False
    deterministic: bool = False
    filed: bool = False
    """Whether its lists were made elsewhere."""
    depth: int | None = None
    """The length of such lists, if they are too short for some metrics."""
    settings: dict[str, Any] = {}
    changed_settings: list[str] = []
    """The settings that are not at their defaults."""
    seed: int
    repeat: Literal["seeds", "identical"] = "seeds"

    code_hash: str
    code_files: list[str]
    """Those of harness."""
    harness_hash: str | None = None
    sources: dict[str, Stamp] = {}
    """The classes from outside harness, by role."""
    superseded: str | None = None
    """Set once a side file has changed and the trial has run again."""
    weights: str | None = None
    """The name of the last period's trained model."""

    metrics: dict[str, float] = {}
    """On the test set."""
    periods: list[dict[str, float]] = []
    """The same for each test period, if there are several."""
    validation: dict[str, float] = {}

    @property
    def layout(self) -> Layout:
        about = (self.protocol, self.facts, self.data_settings, self.accuracy_metric, self.fairness_metric)
        return TASKS[self.task].layout(*about)


@dataclass
class Tables:
    curves: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True)
    """One row an epoch: `epoch`, `train/<loss>`, and `valid/<metric>` on the epochs that were validated."""
    answers: dict[str, np.ndarray] = field(default_factory=dict, kw_only=True)
    """Top lists or probabilities, by `answer_name`."""
    outputs: dict[str, pd.DataFrame] = field(default_factory=dict, kw_only=True)
    log: str = field(default="", kw_only=True)
    """What it printed."""


@dataclass
class Part(Tables):
    """One period of a trial."""

    course: Course


@dataclass
class Result(Tables):
    record: Record
    details: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The per-user values behind the test metrics."""


def answer_name(period: int, part: str, scope: str) -> str:
    return f"{period}:{part}:{scope}"
