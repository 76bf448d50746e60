"""The epoch loop: seeding, validation, selection of an epoch, early stopping and pruning."""

import copy
import math
import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from inspect import get_annotations
from typing import Any, NamedTuple

import numpy as np
import torch

from harness.errors import Diverged
from harness.model import Encoder, EncoderConfig, Losses, Model, own_random_numbers
from harness.plan.pruning import Pruning
from harness.run.rebuilding import observing_scorer
from harness.tasks.base import Evaluator, Prepared, split_scope
from harness.tasks.metric import Metric, Run, measure

Report = dict[str, float]
"""`epoch`, `train/<loss>` and `valid/<metric>`."""
Reporter = Callable[[Report], None]
STEP_DEFAULTS = {key: EncoderConfig.model_fields[key].default for key in ("loss", "batch_size")}


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@contextmanager
def seeded(seed: int, deterministic: bool = False) -> Iterator[None]:
    seed_everything(seed)
    before = _states() if deterministic else None
    yield
    if deterministic and _states() != before:
        raise TypeError("it declares deterministic = True, but draws random numbers. Remove the declaration")


def _states() -> list[Any]:
    numpy_state: Any = np.random.get_state()
    cuda = torch.cuda.get_rng_state().tolist() if torch.cuda.is_initialized() else None
    return [
        random.getstate(),
        numpy_state[1].tobytes(),
        numpy_state[2:],
        torch.get_rng_state().tolist(),
        cuda,
    ]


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
    with torch.no_grad(), own_random_numbers(device):
        yield observing_scorer(model)


class Validator:
    """What a period's validation part says about an epoch."""

    def __init__(self, prepared: Prepared, evaluator: Evaluator, own_metric: Metric | None = None) -> None:
        self.task, self.evaluator = prepared.task, evaluator
        self.period, self.scope, self.selection = prepared.periods[0], prepared.scopes[0], prepared.selection
        goal = own_metric or self.task.find_metric(split_scope(self.selection.metric)[1], prepared.facts)
        assert goal is not None
        self.fairness_metric = (
            prepared.fairness_metric if self.selection.metric == prepared.accuracy_metric else None
        )
        """A metric that the user chose selects every row's epoch by itself."""
        self.sign = 1 if self.selection.direction == "maximize" else -1
        self.metrics = {each.name: each for each in (*self.task.tracked_metrics(prepared.facts), goal)}

    def track(self, scorer: Any) -> dict[str, float]:
        part = self.evaluator.tracked_part
        answer = self.evaluator.answer(scorer, part, [self.scope])[self.scope]
        run = Run([self.task.answers_of(self.period, part, answer)])
        return measure(self.metrics.values(), run, self.scope).values

    def score(self, tracked: dict[str, float]) -> float | None:
        """The epoch with the highest score is selected. None means that it does not qualify."""
        if self.selection.metric not in tracked:
            raise ValueError(
                f"{self.selection.metric} has no value on validation, so it cannot choose an epoch"
            )
        if self.selection.floor and tracked[self.selection.floor[0]] <= self.selection.floor[1]:
            return None
        return self.sign * tracked[self.selection.metric]

    def unfairness(self, model: Model, tracked: dict[str, float]) -> float:
        """0 where it plays no part in the choice."""
        has_own_rule = type(model).select_epoch is not Model.select_epoch
        return tracked.get(self.fairness_metric or "", 0.0) if has_own_rule else 0.0


class _Validation(NamedTuple):
    epoch: int
    score: float
    unfairness: float
    state: dict[str, Any]


def _unbeaten(
    kept: list[_Validation], epoch: int, score: float, unfairness: float, model: Model
) -> list[_Validation]:
    """Only an epoch that no other matches in both respects can be selected, so only its weights are kept."""
    if any(each.score >= score and each.unfairness <= unfairness for each in kept):
        return kept
    kept = [each for each in kept if each.score > score or each.unfairness < unfairness]
    return [*kept, _Validation(epoch, score, unfairness, copy.deepcopy(model.state_dict()))]


def train_and_select(
    model: Model,
    validator: Validator,
    device: torch.device,
    history: History,
    pruning: Pruning | None,
    report: Reporter | None,
) -> None:
    """Train until the epochs, the patience or the pruning ends it. The model stays at its last epoch.

    Each validation is reported, but for the last, which comes with the fit's result.
    """
    config, best_score, best_epoch = model.config, -math.inf, None
    kept: list[_Validation] = []
    for last in train(model, config.epochs, history):
        with evaluating(model, device) as scorer:
            tracked = validator.track(scorer)
        history.curve[-1] |= {f"valid/{name}": value for name, value in tracked.items()}
        if (score := validator.score(tracked)) is not None:
            if score > best_score:
                best_score, best_epoch = score, last
            kept = _unbeaten(kept, last, score, validator.unfairness(model, tracked), model)
            _, scores, unfairness, _ = zip(*kept, strict=True)
            selected = kept[model.select_epoch(np.array(scores), np.array(unfairness))]
            history.selected_epoch, history.selected_state = selected.epoch, selected.state
        since_best = last - (best_epoch or last)
        if last == config.epochs or (config.patience and since_best >= config.patience):
            return
        if pruning and pruning.should_stop(history.curve, config.epochs, config.eval_every):
            history.pruned = True
            return
        if report:
            report(history.curve[-1])


def train(model: Model, epochs: int, history: History) -> Iterator[int]:
    """Pauses with the epoch's number whenever a validation is due."""
    step = model.config.eval_every
    for first in range(1, epochs + 1, step):
        last = min(first + step - 1, epochs)
        started = time.perf_counter()
        model.train()
        losses = [_detached(model.train_epoch()) for _ in range(first, last + 1)]
        # Reading a loss waits for the GPU, so they are read together.
        _record_losses(history, first, losses)
        history.train_seconds += time.perf_counter() - started
        _require_settings_used(model)
        yield last


def _require_settings_used(model: Model) -> None:
    """A model that trains in a way of its own must not be reported under a setting that it ignores."""
    name, config = type(model).__name__, model.config
    asked = ["+fair"] if getattr(model.view, "fair", None) else []
    if isinstance(model, Encoder):
        # A Config that declares one of these again gives it a meaning of its own.
        own = {
            key for kind in type(config).__mro__ if kind is not EncoderConfig for key in get_annotations(kind)
        }
        changed = [
            key
            for key, default in STEP_DEFAULTS.items()
            if key not in own and getattr(config, key, default) != default
        ]
        if changed and not model.view.steps_taken:
            raise TypeError(
                f"{changed[0]} would change nothing, because {name} has a train_epoch() of its own. "
                "Name it train_step(), and it is called once a batch"
            )
        asked += changed
    if asked and not model.view.loss_calls:
        raise TypeError(f"{asked[0]} would change nothing, because {name} never calls view.loss")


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
