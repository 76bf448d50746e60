"""A split to try a model on by hand, as in a notebook."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import torch

from harness.data.loading import load_log
from harness.data.log import Log
from harness.data.spec import ReadSettings
from harness.errors import ImpossiblePairing, InputError, unknown_name
from harness.model import Model
from harness.results.record import answer_name
from harness.results.scores import score
from harness.run.training import evaluating
from harness.settings import Settings
from harness.tasks.base import VALID, Prepared, ViewOptions
from harness.tasks.ranking.training_data import Features
from harness.tasks.registry import TASKS


@dataclass(frozen=True)
class Split:
    """The data of the fit that validates. The test events stay out of reach."""

    _log: Log
    _settings: Settings
    _prepared: Prepared

    def view(self, device: torch.device | str = "cpu") -> Any:
        """What a model is built from, with the side tables if there are any."""
        task, training = self._prepared.task, self._prepared.periods[0].training
        return task.make_view(training, ViewOptions(features=self._features), torch.device(device))

    @cached_property
    def _features(self) -> Features | None:
        with suppress(ImpossiblePairing):
            return self._prepared.task.read_features(self._log, self._settings)
        return None

    def validate(self, model: Model, reranker: Any = None) -> pd.Series:
        """Every standard metric on validation, for a model and any re-ranker that were built from a view."""
        prepared, device, was_training = self._prepared, model.view.device, model.training
        if model.task != prepared.task.name:
            raise InputError(
                f"This split is for the {prepared.task.name} task. Pass task={model.task!r} to load_split."
            )
        period = prepared.periods[0]
        # A copy, since a re-ranker that observes later events does not go back.
        evaluator = prepared.task.make_evaluator(period, device, copy.copy(reranker), self._features)
        with evaluating(model, device) as scorer:
            answers = evaluator.answer(scorer, period.valid, prepared.scopes)
        model.train(was_training)
        named = {answer_name(0, VALID, scope): answer for scope, answer in answers.items()}
        return pd.Series(score(prepared, named, VALID)[0])


def load_split(
    dataset: Any,
    *,
    protocol: str | None = None,
    settings: Mapping[str, Any] | None = None,
    task: str = Model.task,
) -> Split:
    """`settings` are those of `harness list data`."""
    if task not in TASKS:
        raise unknown_name("task", task, TASKS)
    reading, values = ReadSettings.taken_from(
        {**(settings or {}), **({"protocol": protocol} if protocol else {})}
    )
    parsed = TASKS[task].settings_type.parse(values, "the data")
    log = load_log(dataset, reading)
    return Split(log, parsed, TASKS[task].prepare(log, parsed))
