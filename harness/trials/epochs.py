"""The epoch loop: validation, selection of an epoch, early stopping and pruning."""

import copy
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from harness.errors import Diverged
from harness.model import Losses, Model
from harness.tasks.base import Evaluator


@dataclass(frozen=True)
class Pruning:
    """Stop when the highest value so far of a tracked metric is below the bar for that epoch."""

    metric: str
    bars: dict[int, float]

    def should_stop(self, epoch: int, curve: list[dict[str, float]]) -> bool:
        if epoch not in self.bars:
            return False
        values = [row[f"valid/{self.metric}"] for row in curve if f"valid/{self.metric}" in row]
        return max(values) < self.bars[epoch]


@dataclass
class History:
    """Filled in as training goes, so that a failed run keeps its curves."""

    curve: list[dict[str, float]] = field(default_factory=list)
    selected_epoch: int | None = None
    selected_state: dict[str, Any] | None = None
    train_seconds: float = 0.0
    pruned: bool = False


@contextmanager
def evaluating(model: Model, device: torch.device) -> Iterator[Any]:
    """The model's scorer. Random numbers drawn here leave training's stream as it was."""
    model.eval()
    with torch.no_grad(), torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        yield model.scorer()


def fit(
    model: Model, evaluator: Evaluator, device: torch.device, history: History, pruning: Pruning | None = None
) -> None:
    """Train until the epochs, the patience or the pruning bar ends it. The model stays at its last epoch."""
    config = model.config
    best_merit = -math.inf
    for first in range(1, config.epochs + 1, config.eval_every):
        last = min(first + config.eval_every - 1, config.epochs)
        started = time.perf_counter()
        model.train()
        losses = [_detached(model.train_epoch()) for _ in range(first, last + 1)]
        # Reading a loss waits for the GPU, so they are read together.
        _record_losses(history, first, losses)
        history.train_seconds += time.perf_counter() - started

        with evaluating(model, device) as scorer:
            tracked = evaluator.track(scorer)
        history.curve[-1] |= {f"valid/{name}": value for name, value in tracked.items()}
        merit = evaluator.merit(tracked)
        if merit is not None and merit > best_merit:
            best_merit, history.selected_epoch = merit, last
            history.selected_state = copy.deepcopy(model.state_dict())
        if pruning is not None and last < config.epochs and pruning.should_stop(last, history.curve):
            history.pruned = True
            return
        if config.patience and history.selected_epoch and last - history.selected_epoch >= config.patience:
            return


def _detached(losses: Losses) -> Losses:
    if not isinstance(losses, Mapping):
        raise TypeError(f"train_epoch() must return a dict of losses, not {type(losses).__name__}")
    return {
        name: value.detach() if isinstance(value, torch.Tensor) else value for name, value in losses.items()
    }


def _record_losses(history: History, first_epoch: int, losses: list[Losses]) -> None:
    for epoch, named in enumerate(losses, first_epoch):
        row = {f"train/{name}": float(value) for name, value in named.items()}
        for name, value in row.items():
            if not math.isfinite(value):
                raise Diverged(f"{name} is {value} at epoch {epoch}")
        history.curve.append({"epoch": epoch, **row})
