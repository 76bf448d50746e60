"""The checks of a re-ranker. It re-ranks a plain model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from harness.checks.models import Subject, has_no_leak, runs, space_is_valid
from harness.checks.outcomes import CheckFailed, NotApplicable, dataset_for, log_for, run_checks
from harness.methods.lookup import find_method
from harness.methods.method import Method
from harness.plan.spaces import load_space
from harness.plan.trial import Trial
from harness.run.assembly import run_trial
from harness.tasks.flat import array_hash

BASE_MODEL = "itemknn"


def check_reranker(request: str | type, settings: Mapping[str, Any] | None, source: Any) -> pd.DataFrame:
    method = find_method(BASE_MODEL, settings, reranker=request)
    dataset = dataset_for(method.task, log := log_for(source), method.needs_features)
    return run_checks(CHECKS, Subject(method, dataset, log))


def _seed_repeats(subject: Subject) -> None:
    if _lists(subject, subject.method) != _lists(subject, subject.method):
        raise CheckFailed(
            "Two runs with one seed gave different lists. Draw random numbers from torch's, NumPy's or "
            "Python's global generator, which the harness seeds, and keep no state in the class or module."
        )


def _changes_lists(subject: Subject) -> None:
    if _lists(subject, subject.method) == _lists(subject, subject.method.base):
        raise CheckFailed("The lists are the model's own. Pass the new scores to candidates.top().")


def _survives_without_protected(subject: Subject) -> None:
    training = subject.period.training
    if (groups := training.item_groups) is None or groups.protected is None:
        raise NotApplicable("the data has no protected group")
    other = next(place for place, name in enumerate(groups.names) if name != groups.protected)
    emptied = groups.with_members(np.where(groups.members(groups.protected), other, groups.codes))
    period = replace(subject.period, training=replace(training, item_groups=emptied, expected_demand=None))
    prepared = replace(subject.dataset.prepared, periods=(period,))
    _lists(replace(subject, dataset=replace(subject.dataset, prepared=prepared)), subject.method)


def _own_space_is_valid(subject: Subject) -> None:
    space_is_valid(subject)
    if not load_space(subject.method).keys() & subject.method.reranker_keys.keys():
        raise NotApplicable("there is nothing to tune")


CHECKS: dict[str, Callable[[Subject], None]] = {
    "gives valid lists in a trial": runs,
    "a seed repeats": _seed_repeats,
    "changes the model's lists": _changes_lists,
    "a period without protected items or expected demand": _survives_without_protected,
    "later events change no list under live": has_no_leak,
    "the search space fits the config": _own_space_is_valid,
}


def _lists(subject: Subject, method: Method) -> str:
    result = run_trial(Trial(subject.dataset, method, stage="search"))
    if result.record.failed:
        raise CheckFailed(result.record.traceback)
    return array_hash(result.answers)
