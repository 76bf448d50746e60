"""Find and run a user's own metric."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.errors import InputError
from harness.plugins.finding import Kind
from harness.plugins.libraries import users_traceback
from harness.plugins.process_state import restoring_process
from harness.plugins.sources import Source
from harness.tasks.metric import Metric


def _problem(kind: Any) -> str | None:
    if getattr(kind, "direction", "") not in ("maximize", "minimize", None):
        return 'must set direction to "maximize", "minimize" or None'
    if not re.fullmatch(r"\w[\w.-]*", str(kind.name)):
        return f"is named {kind.name!r}. Use letters, digits and underscores"
    if all(getattr(kind, name) is getattr(Metric, name) for name in ("per_user", "statistic", "statistics")):
        return "must define per_user() or statistic()"
    return None


METRICS = Kind("metric", Metric, {}, "harness.metrics", _problem)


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
