"""What one trial leaves behind."""

from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel

FORMAT_VERSION = 1


class Record(BaseModel):
    """The content of `result.json`."""

    format_version: int = FORMAT_VERSION
    key: str
    stage: Literal["final", "search"]
    """A search trial never touches the test set."""
    status: Literal["finished", "pruned", "diverged", "crashed"]
    error: str | None = None
    traceback: str | None = None

    dataset: str
    fingerprint: str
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
    origin: str | None = None
    """The file of an outside model."""
    settings: dict[str, Any]
    changed_settings: list[str] = []
    """The settings that are not at their defaults."""
    seed: int
    repeat: Literal["seeds", "identical"]
    code_hash: str
    code_files: list[str]

    metrics: dict[str, float] = {}
    """On the test set."""
    validation: dict[str, float] = {}
    epochs_run: int = 0
    selected_epoch: int | None = None
    """None for a model that does not train, and when no epoch qualified."""
    outputs: list[str] = []

    started_at: float = 0.0
    finished_at: float = 0.0
    seconds: dict[str, float] = {}
    """`total`, `cpu`, `train` and, for a model that trains, `epoch`."""
    peak_memory: int = 0
    """Bytes: the most that the worker process had held by the end of the trial."""
    environment: dict[str, Any] = {}

    @property
    def failed(self) -> bool:
        return self.status in ("diverged", "crashed")

    @property
    def trains(self) -> bool:
        return "epochs" in self.settings


@dataclass
class Result:
    record: Record
    curves: pd.DataFrame = field(default_factory=pd.DataFrame)
    """One row an epoch: `epoch`, `train/<loss>`, and `valid/<metric>` on the epochs that were validated."""
    details: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The per-user values behind the test metrics."""
    outputs: dict[str, pd.DataFrame] = field(default_factory=dict)
