"""Write an experiment down as a suite file would. Paths count from a folder, so the project can move."""

import os
from pathlib import Path
from typing import Any

from harness.data.named.sets import DEMO, NAMED_SETS
from harness.plan.experiment import Experiment
from harness.plan.suites import FILE_SETTINGS
from harness.plugins.finding import FILE_REQUEST
from harness.results.manifests import DataRecipe


def data_recipe(experiment: Experiment, folder: Path) -> DataRecipe:
    changed = experiment.task_settings.model_dump(exclude_defaults=True, exclude={"protocol"})
    settings = experiment.reading.model_dump(mode="json", exclude_none=True) | {
        key: _path_from(value, folder) if key in FILE_SETTINGS else from_folder(value, folder)
        for key, value in changed.items()
    }
    source = experiment.data.entry.source
    return DataRecipe(
        source=_path_from(source, folder) if isinstance(source, str | os.PathLike) else None,
        settings=settings,
    )


def from_folder(value: Any, folder: Path) -> Any:
    """A setting that may name a class."""
    if isinstance(value, type):
        return value.__name__
    match = FILE_REQUEST.fullmatch(value) if isinstance(value, str) else None
    if match and (file := Path(match["file"]).expanduser()).is_file():
        return f"{os.path.relpath(file.resolve(), folder)}:{match['name']}"
    return value


def _path_from(value: Any, folder: Path) -> str:
    """A setting that names a file, or else a data set or a column."""
    path = Path(value).expanduser()
    is_path = isinstance(value, os.PathLike) or (path.exists() and value not in (DEMO, *NAMED_SETS))
    return os.path.relpath(os.path.abspath(path), folder) if is_path else str(value)
