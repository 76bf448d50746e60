"""The checks of a metric. It judges the answers of the task's reference model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harness.checks.outcomes import CheckFailed, NotApplicable, dataset_for, log_for, run_checks
from harness.methods.lookup import find_method
from harness.plan.trial import Trial
from harness.results.record import answer_name
from harness.run.assembly import run_trial
from harness.tasks.base import VALID, Task
from harness.tasks.metric import Metric, Run
from harness.tasks.ranking.heldout import PADDING, UNKNOWN
from harness.tasks.registry import TASKS
from harness.tasks.selection import METRICS, find_metric, is_own_metric, running


@dataclass(frozen=True)
class Subject:
    metric: Metric
    task: Task
    period: Any
    answer: np.ndarray

    def run(self, answer: np.ndarray | None = None) -> Run:
        return Run(
            [self.task.answers_of(self.period, self.period.valid, self.answer if answer is None else answer)]
        )


def check_metric(request: str | type, source: Any) -> pd.DataFrame:
    examples = {metric.name: metric.task for task in TASKS.values() for metric in task.example_metrics()}
    task = TASKS[METRICS.find(request).loaded.task if is_own_metric(request) else examples[str(request)]]
    dataset = dataset_for(task, log_for(source))
    prepared = dataset.prepared
    metric, own = find_metric(task, request, prepared.facts)
    answers = run_trial(Trial(dataset, find_method(task.reference_model), stage="search")).answers
    subject = Subject(metric, task, prepared.periods[0], answers[answer_name(0, VALID, prepared.scopes[-1])])
    with running(metric, own):
        return run_checks(CHECKS, subject)


def _gives_a_number(subject: Subject) -> None:
    if not np.isfinite(value := subject.metric.measure(subject.run())[0]):
        raise CheckFailed(
            f"Its value is {value}. Leave a user out with NaN, but not all of them, and avoid infinity."
        )


def _repeats(subject: Subject) -> None:
    run = subject.run()
    if subject.metric.measure(run)[0] != subject.metric.measure(run)[0]:
        raise CheckFailed(
            "The same answers gave two values. Draw no random numbers, and change nothing that it gets."
        )


def _can_be_resampled(subject: Subject) -> None:
    metric, run = subject.metric, subject.run()
    if metric.is_per_user or not metric.is_testable:
        raise NotApplicable("it is not a statistic that is tested")
    weights = np.random.default_rng(0).poisson(0.2, (20, run.size)).astype(float)
    if np.allclose(metric.resampled(run, weights), metric.measure(run)[0], rtol=0, atol=1e-12):
        if subject.task.gives_lists:
            raise CheckFailed(
                "It ignores `weights`, so every difference would look certain. Count each user that often."
            )
        raise NotApplicable("the reference model's answers do not vary with the users")


def _survives_short_lists(subject: Subject) -> None:
    if not subject.task.gives_lists:
        raise NotApplicable("for ranking metrics")
    short = subject.answer.copy()
    short[::2, 3:], short[1, 1] = PADDING, UNKNOWN
    if np.isinf(subject.metric.measure(subject.run(short))[0]):
        raise CheckFailed(
            "It is infinite for a short list. A negative entry of lists.items is no item: use look_up()."
        )


def _explains_itself(subject: Subject) -> None:
    if not subject.metric.explanation:
        raise CheckFailed("Give the class a docstring. Tables show its first paragraph.")


CHECKS: dict[str, Callable[[Subject], None]] = {
    "gives a number": _gives_a_number,
    "measuring twice agrees": _repeats,
    "a statistic follows its weights": _can_be_resampled,
    "short lists and unknown items": _survives_short_lists,
    "has an explanation": _explains_itself,
}
