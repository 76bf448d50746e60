"""Run a list of checks, and say how each went."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

import pandas as pd

from harness.data.generator import generate_log
from harness.data.loading import load_log
from harness.data.log import Log
from harness.errors import ImpossiblePairing, InputError
from harness.plugins.libraries import users_traceback
from harness.tasks.base import Dataset, Task

Subject = TypeVar("Subject")


class CheckFailed(Exception):
    """The message says what was seen and what to change."""


class NotApplicable(Exception):
    pass


def run_checks(checks: Mapping[str, Callable[[Subject], None]], subject: Subject) -> pd.DataFrame:
    """If the first one fails, the others are skipped."""
    lines: list[tuple[str, str, str]] = []
    for name, run_check in checks.items():
        try:
            if lines and lines[0][1] == "failed":
                raise NotApplicable("it has to run first")
            run_check(subject)
            lines.append((name, "passed", ""))
        except (NotApplicable, ImpossiblePairing) as reason:
            lines.append((name, "skipped", str(reason)))
        except (CheckFailed, InputError) as problem:
            lines.append((name, "failed", str(problem)))
        except (Exception, SystemExit) as error:
            lines.append((name, "failed", users_traceback(error)))
    return pd.DataFrame(lines, columns=["check", "outcome", "explanation"])


def log_for(source: Any) -> Log:
    """A small generated log, unless the user names a data set."""
    return _small_log() if source is None else load_log(source)


def dataset_for(task: Task, log: Log, needs_features: bool = False) -> Dataset:
    settings = task.settings_type(**task.small_settings if log is _small_log() else {})
    features = task.read_features(log, settings) if needs_features else None
    return Dataset(log.name, task.prepare(log, settings), features=features)


@cache
def _small_log() -> Log:
    return generate_log(80, 100, 1500)
