"""The model contract. A model owns one epoch and its optimisers; the harness owns all the rest."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from harness.layers.decoder import DotScorer, distance_scorer
from harness.settings import Settings
from harness.tasks.ranking.events import Events
from harness.tasks.ranking.scorer import LinkLosses, LossName, Pairs, Scorer
from harness.tasks.ranking.view import RankingView

__all__ = [
    "DotScorer",
    "Encoder",
    "EncoderConfig",
    "Events",
    "LinkLosses",
    "Model",
    "Pairs",
    "RankingView",
    "Scorer",
    "Settings",
    "TrainingConfig",
    "adam",
    "mean_losses",
    "take_step",
]

Losses = Mapping[str, Tensor | float]


class TrainingConfig(Settings):
    """The settings of a model that trains in epochs."""

    epochs: int = Field(default=400, ge=1)
    """The most epochs to train."""
    patience: int = Field(default=100, ge=0)
    """Stop after this many epochs without a better validation score; 0 never stops early."""
    eval_every: int = Field(default=10, ge=1)
    """Epochs between validations. The last epoch is always validated."""
    lr: float = Field(default=0.01, gt=0)
    """Adam's learning rate."""
    weight_decay: float = Field(default=0.0, ge=0)
    """Adam's L2 penalty."""


class Part(NamedTuple):
    """A model that another is built on, with those of its settings that the user gave."""

    kind: "type[Model]"
    settings: Mapping[str, Any]


class _ClassOnly(classmethod):  # type: ignore[type-arg]
    """A class method that an instance does not see, so that a layer or a buffer can have its name."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is not None:
            raise AttributeError(self.__name__)
        return super().__get__(instance, owner)


def _hide_from_instances(model_class: type) -> None:
    for name in ("check", "uses", "memory"):
        if isinstance(method := vars(model_class).get(name), classmethod):
            setattr(model_class, name, _ClassOnly(method.__func__))


class Model(nn.Module, ABC):
    """Built from a config and a training view. It trains if its `Config` extends `TrainingConfig`.

    All that training changes must be in `state_dict()`, from which the selected epoch is restored.
    """

    Config: ClassVar[type[Settings]] = Settings
    task: ClassVar[Literal["ranking", "rating"]] = "ranking"
    needs_snapshots: ClassVar[bool] = False
    has_fair_loss: ClassVar[bool] = False
    """Whether the fairness loss is part of the method, so that `+fair` would count it twice."""
    needs_features: ClassVar[bool] = False
    """Whether it calls `view.user_features` or `view.item_features`."""
    deterministic: ClassVar[bool] = False
    """Whether it draws no random number, so that one run is enough. A subclass has to say so again."""
    data_files: ClassVar[tuple[str, ...]] = ()
    """Files that it reads, as paths or patterns from its own folder. They travel to remote workers."""
    trade_off: ClassVar[tuple[str, ...]] = ()
    """Settings that trade accuracy for fairness, which tuning for accuracy must leave alone."""
    search_space: ClassVar[Mapping[str, Any] | None] = None
    """An outside model's search space, in the form of the files in `search_spaces`."""

    def __init__(self, config: Any, view: Any) -> None:
        super().__init__()
        self.config = config
        self.view = view

    def __init_subclass__(cls, **keywords: object) -> None:
        super().__init_subclass__(**keywords)
        _hide_from_instances(cls)

    @classmethod
    def check(cls, config: Any, data: Any) -> None:
        """Raise `ImpossiblePairing` if the model cannot run on this training data."""
        if cls.needs_snapshots:
            data.require_snapshots()

    @classmethod
    def uses(cls, config: Any) -> tuple[str, ...]:
        """Other models that this one is built on. Each follows `view` in the constructor, as a `Part`."""
        return ()

    @classmethod
    def memory(cls, config: Any, data: Any) -> int:
        """A rough upper estimate of training memory in bytes, which limits how many trials run at once."""
        steps = data.n_snapshots if cls.needs_snapshots else 1
        return 4 * data.n_vertices * getattr(config, "width", 1) * (20 + 20 * steps) + 400 * data.n_edges

    def select_epoch(self, accuracy: np.ndarray, unfairness: np.ndarray) -> int:
        """Which of the validations so far to keep, given the protocol's two metrics at each."""
        return int(accuracy.argmax())

    def built_on(self, view: Any) -> "Model":
        """A fresh model like this one."""
        return type(self)(self.config, view)

    def train_epoch(self) -> Losses:
        """Train for one epoch, and return the losses to log."""
        raise NotImplementedError(f"{type(self).__name__} has a TrainingConfig, so it needs train_epoch()")

    @abstractmethod
    def scorer(self) -> Any:
        """Encode the graph once, and return the task's scorer."""


_hide_from_instances(Model)


class EncoderConfig(TrainingConfig):
    width: int = Field(default=64, ge=1, le=4096)
    """The size of the embeddings."""
    init_scale: float = Field(default=1.0, gt=0)
    """The deviation of the id table's first values."""
    decoder: Literal["distance", "dot"] = "distance"
    """Fermi-Dirac on the unit ball, or a dot product."""
    radius: float = Field(default=2.0, gt=0)
    """The squared distance at which the distance decoder gives probability ½."""
    temperature: float = Field(default=0.3, gt=0)
    """The softness of the distance decoder."""
    loss: LossName = "bce"
    """The link loss: binary cross-entropy or BPR with one negative an edge, or a sampled softmax."""
    softmax_negatives: int = Field(default=100, ge=1, le=10_000)
    """Negatives for each user under `loss=softmax`."""
    batch_size: int | None = Field(default=None, ge=1)
    """The most edges in one step; by default all of them. Every step encodes the whole graph."""


class Encoder(Model):
    """A ranking model that is its layers and `encode()`. `self.ids` is a learned vector for each vertex."""

    Config: ClassVar[type[Settings]] = EncoderConfig
    view: RankingView

    def __init__(self, config: Any, view: RankingView) -> None:
        super().__init__(config, view)
        self.ids = nn.Parameter(torch.randn(view.n_vertices, config.width) * config.init_scale)

    @abstractmethod
    def encode(self) -> Tensor:
        """One embedding a vertex: the users, then the items unless they are the same vertices."""

    def decode(self, embeddings: Tensor) -> DotScorer:
        if len(embeddings) != self.view.n_vertices:
            raise ValueError(
                f"encode() must return {self.view.n_vertices} rows, one a vertex, not {len(embeddings)}"
            )
        users, items = embeddings[: self.view.n_users], embeddings[self.view.first_item :]
        if self.config.decoder == "dot":
            return DotScorer(users, items)
        return distance_scorer(users, items, self.config.radius, self.config.temperature)

    def scorer(self) -> Scorer:
        return self.decode(self.encode())

    def train_epoch(self) -> Losses:
        config = self.config
        batches = self.view.steps(
            config.loss, config.batch_size, config.softmax_negatives, self.epoch_edges()
        )
        return mean_losses([self.train_step() for _ in batches])

    def epoch_edges(self) -> Pairs:
        """What the next epoch learns. An encoder that moves through time takes its next step here."""
        return self.view.edges

    def train_step(self) -> Losses:
        """Learn from one batch, which is what `view.loss` now sees."""
        loss = self.view.loss(self.scorer())
        take_step(self.optimiser, loss)
        return {"loss": loss.detach()}

    @cached_property
    def optimiser(self) -> torch.optim.Optimizer:
        return adam(self.parameters(), self.config.lr, self.config.weight_decay)


def adam(parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> torch.optim.Optimizer:
    return torch.optim.Adam(parameters, lr=lr, weight_decay=weight_decay, fused=True)


def mean_losses(steps: Sequence[Losses]) -> Losses:
    return {name: sum(step[name] for step in steps) / len(steps) for name in steps[0]}


def own_random_numbers(device: torch.device) -> AbstractContextManager[None]:
    """What is drawn inside leaves the stream outside as it was."""
    return torch.random.fork_rng(devices=[device] if device.type == "cuda" else [])


def take_step(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
