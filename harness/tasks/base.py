"""What the trial loop needs from a task."""

from __future__ import annotations

from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import pandas as pd
    import torch

    from harness.data.log import Log
    from harness.settings import Settings

TASK_NAMES = ("ranking", "rating")


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    details: pd.DataFrame
    """The values behind the metrics, with a `user` column, from which statistics resample."""


class Prepared(Protocol):
    """A split data set. It is built once, holds no tensors, and is shared with every worker."""

    @property
    def training(self) -> Any:
        """All that a model may see. It has `n_vertices`, `n_edges` and `n_snapshots`."""

    @property
    def protocol(self) -> str: ...

    @property
    def fingerprint(self) -> str:
        """A hash of all the data that was read."""

    @property
    def settings(self) -> Settings:
        """The task's settings, with every default filled in."""

    @property
    def facts(self) -> dict[str, Any]:
        """What a reader of results should know about the split, as JSON."""

    @property
    def accuracy_metric(self) -> str: ...

    @property
    def fairness_metric(self) -> str | None: ...


class Evaluator(Protocol):
    reports_final_epoch: bool
    """Whether metrics are the last epoch's, with the selected epoch's under `best/`."""

    def track(self, scorer: Any) -> dict[str, float]:
        """The few validation metrics that are drawn as curves."""

    def merit(self, tracked: dict[str, float]) -> float | None:
        """The epoch with the highest merit is selected. None means that it does not qualify."""

    def validate(self, scorer: Any) -> dict[str, float]:
        """Every metric, on validation."""

    def test(self, scorer: Any) -> Evaluation: ...

    def outputs(self, scorer: Any) -> dict[str, pd.DataFrame]:
        """Tables for the user to keep, by name, with the original ids."""


@dataclass(frozen=True)
class Variant:
    """What a trial changes about its task."""

    fair: dict[str, Any] = field(default_factory=dict)
    """The settings of `+fair`; empty without it."""
    quota: bool = False
    edge_order_seed: int | None = None
    """Shuffles the training edges, which changes nothing but the order of floating-point sums."""


class Task(Protocol):
    """Implemented by the module `harness.tasks.<name>.task`."""

    SETTINGS: type[Settings]

    def prepare(self, log: Log, settings: Any) -> Prepared: ...

    def make_view(self, training: Any, variant: Variant, device: torch.device) -> Any: ...

    def make_evaluator(self, prepared: Any, variant: Variant, device: torch.device) -> Evaluator: ...


def load_task(name: str) -> Task:
    task: Any = import_module(f"harness.tasks.{name}.task")
    return task
