"""Write a row down as a suite file would. Paths count from a given folder, so that the project can move."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from harness.data.named.sets import DEMO, NAMED_SETS
from harness.plugins.finding import FILE_REQUEST
from harness.results.manifests import DataRecipe
from harness.suites.plan import PlannedRow
from harness.suites.schema import FILE_SETTINGS


def data_recipe(row: PlannedRow, folder: Path) -> DataRecipe:
    changed = row.task_settings.model_dump(exclude_defaults=True, exclude={"protocol"})
    settings = row.reading.model_dump(mode="json", exclude_none=True) | {
        key: _path_from(value, folder) if key in FILE_SETTINGS else from_folder(value, folder)
        for key, value in changed.items()
    }
    source = row.source.source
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


def suite_text(content: Mapping[str, Any]) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def _path_from(value: Any, folder: Path) -> str:
    """A setting that names a file, or else a data set or a column."""
    path = Path(value).expanduser()
    is_path = isinstance(value, os.PathLike) or (path.exists() and value not in (DEMO, *NAMED_SETS))
    return os.path.relpath(os.path.abspath(path), folder) if is_path else str(value)
