"""What the rest of harness needs from a task. Nothing outside this folder asks which task it is."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol

import numpy as np
import pandas as pd
from typing_extensions import TypeVar

from harness.data.spec import FILTERS, ReadSettings
from harness.settings import Settings, Values
from harness.tasks.facts import Facts
from harness.tasks.flat import array_hash, flatten

if TYPE_CHECKING:
    import torch

    from harness.data.log import Log
    from harness.plugins.sources import Source
    from harness.tasks.layout import Layout
    from harness.tasks.metric import Direction, Metric, Run
    from harness.tasks.ranking.reranker import Reranker
    from harness.tasks.ranking.training_data import Features

VALID, TEST = "valid", "test"
BEST, SWING = "best/", "swing/"


class TrainingSet(Protocol):
    """All that a model may see."""

    @property
    def n_vertices(self) -> int: ...

    @property
    def n_edges(self) -> int: ...

    @property
    def evaluation_memory(self) -> int: ...

    def require_fair_groups(self, kind: str) -> None: ...


class Period(Protocol):
    """One fit's data: a dataclass of arrays. It may lack a part to validate on, or one to test on."""

    @property
    def training(self) -> TrainingSet: ...

    @property
    def valid(self) -> object | None: ...

    @property
    def test(self) -> object | None: ...


# Outside its folder a task's own types are unknown, and are only handed back to it.
TaskSettings = TypeVar("TaskSettings", bound=Settings, default=Any)
TaskFacts = TypeVar("TaskFacts", bound=Facts, default=Any)
TaskPeriod = TypeVar("TaskPeriod", bound=Period, default=Any)


@dataclass(frozen=True)
class Selection:
    """What chooses an epoch, on validation."""

    metric: str
    direction: Direction
    source: Source | None = None
    """Of a user's own metric."""
    floor: tuple[str, float] | None = None
    """A metric, and the value that it must exceed for an epoch to qualify."""


PreparedFacts = TypeVar("PreparedFacts", bound=Facts, default=Facts, covariant=True)
PreparedPeriod = TypeVar("PreparedPeriod", bound=Period, default=Period, covariant=True)


@dataclass(frozen=True, eq=False)
class Prepared(Generic[PreparedFacts, PreparedPeriod]):
    """A split data set. It is built once, and holds no tensors."""

    task: Task
    protocol: str
    fingerprint: str
    """A hash of the data that was read."""
    settings: Values
    """Those that set the table apart, with defaults filled in and without any folder."""
    periods: tuple[PreparedPeriod, ...]
    """The first one validates."""
    facts: PreparedFacts
    accuracy_metric: str
    fairness_metric: str | None
    selection: Selection
    tuned_for: str
    scopes: tuple[str, ...]
    """The kinds of answer, as prefixes of their metrics. Choices are made on the first."""
    reports_final_epoch: bool = False
    """Whether metrics are the last epoch's, with the selected epoch's under `best/`."""
    refits: bool = True
    """False if every period has the first one's training data, and so takes its trained model."""

    @property
    def tested(self) -> list[PreparedPeriod]:
        return [period for period in self.periods if period.test is not None]

    def arrays(self) -> dict[str, np.ndarray]:
        parts = (flatten(period, str(number)) for number, period in enumerate(self.periods))
        return {name: values for part in parts for name, values in part.items()}

    @cached_property
    def content(self) -> str:
        """A hash of what trials get. The code that read and split the data counts only through this."""
        return array_hash(self.arrays())


@dataclass(frozen=True, eq=False)
class Dataset:
    """A prepared data set, and the name and filters under which its results are filed."""

    name: str
    prepared: Prepared
    filters: Values = field(default_factory=dict)
    changed_settings: tuple[str, ...] = ()
    features: Features | None = None
    """For the methods that need them."""

    @classmethod
    def of(cls, name: str, prepared: Prepared, reading: ReadSettings, settings: Settings) -> Dataset:
        filters = reading.model_dump(mode="json", include=FILTERS, exclude_none=True)
        changed = tuple(key for key in settings.model_dump(exclude_defaults=True) if key in prepared.settings)
        return cls(name, prepared, filters, changed)

    @cached_property
    def features_hash(self) -> str | None:
        return array_hash(flatten(self.features)) if self.features else None

    @cached_property
    def identity(self) -> Values:
        return {
            "dataset": self.name,
            "fingerprint": self.prepared.fingerprint,
            "content": self.prepared.content,
            "features": self.features_hash,
            "protocol": self.prepared.protocol,
            "data_settings": self.prepared.settings | self.filters,
        }

    @property
    def description(self) -> Values:
        """The fields that its records share."""
        return self.identity | {
            "task": self.prepared.task.name,
            "facts": self.prepared.facts,
            "accuracy_metric": self.prepared.accuracy_metric,
            "fairness_metric": self.prepared.fairness_metric,
            "changed_data_settings": [*self.changed_settings, *self.filters],
        }


@dataclass(frozen=True)
class ViewOptions:
    """What a trial changes about its model's view."""

    fair: Values = field(default_factory=dict)
    """The settings of `+fair`; empty without it."""
    edge_order_seed: int | None = None
    """Shuffles the training edges, which changes nothing but the order of floating-point sums."""
    features: Features | None = None


class Evaluator(Protocol):
    @property
    def tracked_part(self) -> object:
        """What judges an epoch: the period's `valid` part, or a sample of a large one."""

    def answer(self, scorer: Any, part: Any, scopes: Sequence[str]) -> dict[str, np.ndarray]:
        """The model's answers for a period's `valid` or `test` part, by scope."""

    def probe(self, scorer: Any) -> torch.Tensor:
        """A few scores, by which a restored model can be recognised."""

    def embeddings(self, scorer: Any) -> dict[str, pd.DataFrame]:
        """By output name, with the original ids. A model without embeddings has none."""

    def outputs(self, scorer: Any, answers: dict[str, np.ndarray]) -> dict[str, pd.DataFrame]:
        """Tables for the user to keep, by name, with the original ids."""


class Task(ABC, Generic[TaskSettings, TaskFacts, TaskPeriod]):
    """Only `make_view` and `make_evaluator` import torch."""

    name: ClassVar[str]
    reference_model: ClassVar[str]
    """It learns nothing, so a trained model has to beat it."""
    gives_lists: ClassVar[bool]
    """Whether `+fair` and re-rankers apply. Results then keep the lists, for metrics that are asked later."""
    small_settings: ClassVar[Values] = {}
    """Those that suit a small generated log."""
    settings_type: type[TaskSettings]
    facts_type: type[TaskFacts]
    period_type: type[TaskPeriod]
    layout_type: type[Layout[TaskFacts]]

    @abstractmethod
    def prepare(self, log: Log, settings: TaskSettings) -> Prepared: ...

    def read_features(self, log: Log, settings: TaskSettings) -> Features | None:
        """What a model that needs features gets beside the prepared data."""
        return None

    @abstractmethod
    def make_view(self, training: Any, options: ViewOptions, device: torch.device) -> object: ...

    @abstractmethod
    def make_evaluator(
        self,
        period: TaskPeriod,
        device: torch.device,
        reranker: Reranker | None = None,
        features: Features | None = None,
    ) -> Evaluator: ...

    @abstractmethod
    def find_metric(self, name: str, facts: TaskFacts) -> Metric | None:
        """A built-in metric, by its name without a scope."""

    @abstractmethod
    def metric_names(self, facts: TaskFacts) -> list[str]:
        """Examples of every kind, for an error message."""

    @abstractmethod
    def example_metrics(self) -> list[Metric]:
        """One of every kind, for any data."""

    @abstractmethod
    def standard_metrics(self, facts: TaskFacts) -> list[Metric]:
        """Those that every result stores."""

    @abstractmethod
    def tracked_metrics(self, facts: TaskFacts) -> list[Metric]:
        """The few that are drawn as curves."""

    @abstractmethod
    def answers_of(self, period: TaskPeriod, part: Any, answer: np.ndarray) -> object:
        """What a metric gets."""

    @abstractmethod
    def details(self, run: Run, scope: str, by_user: dict[str, np.ndarray]) -> pd.DataFrame:
        """The values behind the metrics, with a `user` column."""

    @abstractmethod
    def run_from_details(self, details: pd.DataFrame, scope: str, facts: TaskFacts) -> Run:
        """For a result that keeps no lists."""


def split_scope(metric: str) -> tuple[str, str]:
    """`sampled/hr_20` as `sampled/` and `hr_20`."""
    name = re.sub(r"^((swing|best|sampled|full)/)+", "", metric)
    return metric.removesuffix(name), name


def without_folder(value: str | type) -> str:
    """A setting that may name a file or a class, as results record it."""
    return value.__name__ if isinstance(value, type) else Path(value).name


def embedding_tables(
    embeddings: tuple[torch.Tensor, torch.Tensor] | None, user_ids: np.ndarray, item_ids: np.ndarray
) -> dict[str, pd.DataFrame]:
    if embeddings is None:
        return {}
    tables = {}
    for side, ids, vectors in zip(("user", "item"), (user_ids, item_ids), embeddings, strict=True):
        table = pd.DataFrame(vectors.numpy(force=True).copy()).add_prefix("dim_")
        table.insert(0, side, ids)
        tables[f"{side}_embeddings"] = table
    return tables
