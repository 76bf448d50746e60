"""Tell what kind of class a user names, and check it against that kind's contract."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from harness.checks.metrics import check_metric
from harness.checks.models import check_model
from harness.checks.rerankers import check_reranker
from harness.errors import InputError
from harness.methods.registry import MODELS, RERANKERS
from harness.plugins.finding import FILE_REQUEST
from harness.plugins.sources import FromFile
from harness.tasks.registry import TASKS
from harness.tasks.selection import METRICS


def check(
    model: str | type, settings: Mapping[str, Any] | None = None, *, dataset: Any = None
) -> pd.DataFrame:
    """Check a model, a re-ranker or a metric. The columns are `check`, `outcome` and `explanation`.

    It runs on generated data, or on the validation part of a `dataset` whose side tables it needs.
    """
    found = _class_of(model)
    if issubclass(found, METRICS.base) or _is_metric_name(model):
        if settings:
            raise InputError("A metric has no settings.")
        return check_metric(model, dataset)
    is_named = isinstance(model, str) and RERANKERS.has(model.lstrip("+"))
    if issubclass(found, RERANKERS.base) or is_named:
        return check_reranker(model.lstrip("+") if isinstance(model, str) else model, settings, dataset)
    return check_model(model, settings, dataset)


def _class_of(request: str | type) -> type:
    """`object` where only its name can tell."""
    if isinstance(request, type):
        return request
    match = FILE_REQUEST.fullmatch(str(request))
    if not (match and match["name"] and (file := Path(match["file"]).expanduser().resolve()).is_file()):
        return object
    found = FromFile.read(file, match["name"])[0].loaded
    return found if isinstance(found, type) else object


def _is_metric_name(request: str | type) -> bool:
    if not isinstance(request, str) or MODELS.has(request):
        return False
    examples = (metric.name for task in TASKS.values() for metric in task.example_metrics())
    return request in (*METRICS.names(), *examples)
