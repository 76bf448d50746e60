"""From the name of a metric to what chooses epochs or trials by it."""

from harness.errors import InputError, unknown_name
from harness.plugins.finding import FILE_REQUEST
from harness.plugins.sources import Source
from harness.tasks.base import Facts, Task
from harness.tasks.metric import Metric
from harness.tasks.own_metrics import METRICS


def find_metric(task: Task, request: str | type, facts: Facts) -> tuple[Metric, Source | None]:
    """A built-in metric by its name without a scope, or a user's own with its source."""
    if isinstance(request, str) and not is_own_metric(request):
        if metric := task.scoring.find_metric(metric_spelling(request), facts):
            return metric, None
        raise unknown_name("metric", request, task.scoring.metric_names(facts))
    source = METRICS.find(request)
    metric = source.loaded()
    if metric.task != task.name:
        raise InputError(f"The metric {metric.name} is for the {metric.task} task, not for {task.name}.")
    if task.scoring.find_metric(metric.name, facts):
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
