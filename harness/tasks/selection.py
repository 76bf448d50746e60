"""From the name of a metric, or a user's own class, to what measures runs and chooses epochs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.errors import InputError, unknown_name
from harness.plugins.finding import FILE_REQUEST, Registry
from harness.plugins.libraries import users_traceback
from harness.plugins.process_state import restoring_process
from harness.plugins.sources import Source
from harness.tasks.base import Task
from harness.tasks.facts import Facts
from harness.tasks.metric import Metric


def _problem(kind: Any) -> str | None:
    if getattr(kind, "direction", "") not in ("maximize", "minimize", None):
        return 'must set direction to "maximize", "minimize" or None'
    if not re.fullmatch(r"\w[\w.-]*", str(kind.name)):
        return f"is named {kind.name!r}. Use letters, digits and underscores"
    if all(getattr(kind, name) is getattr(Metric, name) for name in ("per_user", "statistic", "statistics")):
        return "must define per_user() or statistic()"
    return None


METRICS = Registry("metric", Metric, {}, "harness.metrics", _problem)


@contextmanager
def running(metric: Metric, source: Source | None) -> Iterator[None]:
    """Around a call to a metric outside a trial. An error in a user's own is bad input."""
    if source is None:
        yield
        return
    try:
        with restoring_process(), source.importable():
            yield
    except Exception as error:
        raise InputError(f"The metric {metric.name} failed:\n{users_traceback(error)}") from None


def find_metric(task: Task, request: str | type, facts: Facts) -> tuple[Metric, Source | None]:
    """A built-in metric by its name without a scope, or a user's own with its source."""
    if isinstance(request, str) and not is_own_metric(request):
        if metric := task.find_metric(metric_spelling(request), facts):
            return metric, None
        raise unknown_name("metric", request, task.metric_names(facts))
    source = METRICS.find(request)
    metric = source.loaded()
    if metric.task != task.name:
        raise InputError(f"The metric {metric.name} is for the {metric.task} task, not for {task.name}.")
    if task.find_metric(metric.name, facts):
        raise InputError(f"{source.request} is named {metric.name}, as a built-in metric is. Rename it.")
    return metric, source


def find_goal(task: Task, request: str | type, facts: Facts) -> tuple[Metric, Source | None]:
    metric, source = find_metric(task, request, facts)
    if metric.direction is None:
        raise InputError(
            f"Neither a higher nor a lower {metric.name} is better, so it cannot choose anything."
        )
    return metric, source


def is_own_metric(request: str | type) -> bool:
    if not isinstance(request, str) or FILE_REQUEST.fullmatch(request):
        return True
    return METRICS.has(request)


def metric_spelling(name: str) -> str:
    """`NDCG@20` as `ndcg_20`."""
    return name if "/" in name else name.strip().lower().replace("@", "_")
