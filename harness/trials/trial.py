"""One training run, from a seed to its metrics. It imports neither Ray nor MLflow."""

import random
import resource
import sys
import time
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch

from harness.errors import Diverged
from harness.methods.method import Method
from harness.plugins.files import users_traceback
from harness.plugins.hashing import digest, environment
from harness.results.record import Record, Result
from harness.tasks.base import Evaluation, Evaluator, Prepared, Variant, load_task
from harness.trials.epochs import History, Pruning, evaluating, fit

SWING_SHARE = 0.1
"""The swing is measured over this last share of the epochs."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """A prepared data set, and the name and filters under which its results are filed."""

    name: str
    prepared: Prepared
    filters: dict[str, Any] = field(default_factory=dict)
    changed_settings: tuple[str, ...] = ()

    @cached_property
    def identity(self) -> dict[str, Any]:
        settings = self.prepared.settings.model_dump(mode="json", exclude={"protocol"})
        return {
            "dataset": self.name,
            "fingerprint": self.prepared.fingerprint,
            "protocol": self.prepared.protocol,
            "data_settings": settings | self.filters,
        }


@dataclass(frozen=True)
class Trial:
    dataset: Dataset
    method: Method
    seed: int = 0
    repeat: Literal["seeds", "identical"] = "seeds"
    """Under `identical` the seed only shuffles the training edges."""
    stage: Literal["final", "search"] = "final"
    pruning: Pruning | None = None
    keep_outputs: bool = False

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Everything that can change a number."""
        return self.dataset.identity | {
            "model": self.method.name,
            "settings": self.method.settings,
            "code_hash": self.method.code[0],
            "seed": self.seed,
            "repeat": self.repeat,
            "stage": self.stage,
        }

    @cached_property
    def key(self) -> str:
        return digest([self.identity, self.pruning and asdict(self.pruning)])

    def new_record(self) -> Record:
        """The record of this trial before it has run."""
        prepared, plugin = self.dataset.prepared, self.method.source.plugin
        return Record(
            **self.identity,
            key=self.key,
            status="crashed",
            task=self.method.task,
            facts=prepared.facts,
            accuracy_metric=prepared.accuracy_metric,
            fairness_metric=prepared.fairness_metric,
            origin=plugin.files[0] if plugin else None,
            changed_data_settings=[*self.dataset.changed_settings, *self.dataset.filters],
            changed_settings=self.method.changed_settings,
            code_files=self.method.code[1],
            started_at=time.time(),
            finished_at=time.time(),
        )


def run_trial(trial: Trial, device: torch.device | str = "cpu") -> Result:
    """Train and evaluate. A divergence or a crash comes back as a failed result with its cause."""
    device = torch.device(device)
    result, history = Result(trial.new_record()), History()
    record, cpu_started = result.record, time.process_time()
    try:
        _train_and_evaluate(trial, device, history, result)
        record.status = "pruned" if history.pruned else "finished"
    except Exception as error:
        record.status = "diverged" if isinstance(error, Diverged) else "crashed"
        record.error, record.traceback = f"{type(error).__name__}: {error}", users_traceback(error)
        record.metrics, record.validation = {}, {}
    result.curves = pd.DataFrame(history.curve)
    record.epochs_run, record.selected_epoch = len(history.curve), history.selected_epoch
    record.outputs = list(result.outputs)
    record.finished_at = time.time()
    record.seconds = {
        "total": record.finished_at - record.started_at,
        "cpu": time.process_time() - cpu_started,
        "train": history.train_seconds,
    }
    if history.curve:
        record.seconds["epoch"] = history.train_seconds / len(history.curve)
    record.peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    device_name = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    record.environment = {**environment(), "device": device_name, "threads": torch.get_num_threads()}
    return result


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def _train_and_evaluate(trial: Trial, device: torch.device, history: History, result: Result) -> None:
    method, prepared, record = trial.method, trial.dataset.prepared, result.record
    identical = trial.repeat == "identical"
    task = load_task(method.task)
    variant = Variant(method.fair_settings, method.quota, trial.seed if identical else None)
    view = task.make_view(prepared.training, variant, device)
    evaluator = task.make_evaluator(prepared, variant, device)
    seed_everything(0 if identical else trial.seed)
    model = method.build(view).to(device)
    if method.trains:
        fit(model, evaluator, device, history, trial.pruning)
    if method.fair and not view.loss_calls:
        raise TypeError(f"+fair would change nothing, because {method.source.name} never calls view.loss")

    def report(prefix: str) -> Evaluation | None:
        with evaluating(model, device) as scorer:
            record.validation |= _prefixed(prefix, evaluator.validate(scorer))
            if trial.stage == "search":
                return None
            if trial.keep_outputs and not prefix:
                result.outputs = evaluator.outputs(scorer)
            evaluation = evaluator.test(scorer)
        record.metrics |= _prefixed(prefix, evaluation.metrics)
        return evaluation

    evaluations = {}
    if evaluator.reports_final_epoch:
        evaluations[""] = report("")
    if history.selected_state is not None:
        model.load_state_dict(history.selected_state)
    if history.selected_state is not None or not evaluator.reports_final_epoch:
        prefix = _selected_prefix(evaluator)
        evaluations[prefix] = report(prefix)
    if trial.stage == "final":
        record.metrics |= _swings(history, [prepared.accuracy_metric, prepared.fairness_metric])
        tables = [each.details.add_prefix(prefix) for prefix, each in evaluations.items() if each]
        result.details = pd.concat(tables, axis=1)


def _selected_prefix(evaluator: Evaluator) -> str:
    return "best/" if evaluator.reports_final_epoch else ""


def _prefixed(prefix: str, metrics: dict[str, float]) -> dict[str, float]:
    return {prefix + name: value for name, value in metrics.items()}


def _swings(history: History, metrics: list[str | None]) -> dict[str, float]:
    """The range of each validation metric over the last epochs, or at least the last two validations."""
    swings = {}
    for metric in metrics:
        rows = [row for row in history.curve if f"valid/{metric}" in row]
        if len(rows) >= 2:
            start = min(rows[-2]["epoch"], (1 - SWING_SHARE) * rows[-1]["epoch"])
            values = [row[f"valid/{metric}"] for row in rows if row["epoch"] >= start]
            swings[f"swing/{metric}"] = max(values) - min(values)
    return swings
