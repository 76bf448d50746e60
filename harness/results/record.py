"""What one trial leaves behind."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, SerializeAsAny, ValidationInfo, field_validator

from harness.plugins.hashing import digest
from harness.plugins.reads import SideFiles
from harness.plugins.sources import SourceRecord
from harness.settings import Values
from harness.tasks.facts import Facts
from harness.tasks.layout import Layout
from harness.tasks.registry import TASKS

FORMAT_VERSION = 3
CPU, DEVICE_SEPARATOR = "cpu", " and "


class RunInfo(BaseModel):
    """How a trial, or one of its fits, went."""

    format_version: int = FORMAT_VERSION
    status: Literal["finished", "pruned", "diverged", "crashed"] = "finished"
    error: str | None = None
    traceback: str | None = None
    epochs_run: int = 0
    selected_epoch: int | None = None
    """None for a model that does not train, and when no epoch qualified."""
    refitted: bool = False
    """Whether a user's model that does not train was built again to see later events."""
    outputs: list[str] = []
    side_files: SideFiles = {}
    started_at: float = 0.0
    finished_at: float = 0.0
    seconds: dict[str, float] = {}
    """`total`, `cpu`, `train` and, for a model that trains, `epoch`."""
    peak_memory: int = 0
    """Bytes: the most that a fit added to its process. Up to 0.2.0 it was the whole process's."""
    environment: Values = {}

    @property
    def failed(self) -> bool:
        return self.status in ("diverged", "crashed")

    @property
    def devices(self) -> list[str]:
        """Several if its periods were fitted on different ones. Empty if it never ran."""
        return [name for name in self.environment.get("device", "").split(DEVICE_SEPARATOR) if name]

    def add_side_files(self, more: SideFiles) -> None:
        for role, hashes in more.items():
            self.side_files[role] = self.side_files.get(role, {}) | hashes


class Record(RunInfo):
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
    data_settings: Values
    """The task's resolved settings, and any filters."""
    changed_data_settings: list[str] = []
    facts: SerializeAsAny[Facts]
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
    settings: Values = {}
    changed_settings: list[str] = []
    """The settings that are not at their defaults."""
    seed: int
    repeat: Literal["seeds", "identical"] = "seeds"

    code_hash: str
    code_files: list[str]
    """Those of harness."""
    harness_hash: str | None = None
    sources: dict[str, SourceRecord] = {}
    """The classes from outside harness, by role."""
    superseded: str | None = None
    """Set once a side file has changed and the trial has run again."""
    weights: str | None = None
    """The name of the last period's trained model."""
    fits: list[str] = []
    """The same for every period."""
    descriptions: dict[str, str] = {}
    """A line on its model and on its re-ranker, by name."""
    checksums: dict[str, int] = {}
    """CRC-32 of each of its Parquet files, by path from its folder."""

    metrics: dict[str, float] = {}
    """On the test set."""
    periods: list[dict[str, float]] = []
    """The same for each test period, if there are several."""
    validation: dict[str, float] = {}

    @field_validator("facts", mode="before")
    @classmethod
    def _as_its_tasks(cls, facts: object, earlier: ValidationInfo) -> Facts:
        return TASKS[earlier.data["task"]].facts_type.model_validate(facts)

    @property
    def layout(self) -> Layout:
        about = (self.protocol, self.facts, self.data_settings, self.accuracy_metric, self.fairness_metric)
        return TASKS[self.task].layout_type(*about)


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
class PeriodResult(Tables):
    """One period of a trial."""

    info: RunInfo


@dataclass
class Result(Tables):
    record: Record
    details: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The per-user values behind the test metrics."""


def fit_name(key: str, period: int) -> str:
    return digest([key, period])


def answer_name(period: int, part: str, scope: str) -> str:
    return f"{period}:{part}:{scope}"
