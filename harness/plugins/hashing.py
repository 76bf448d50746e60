"""Which code and machine produced a number."""

import hashlib
import json
import os
import platform
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]
SHARED_SOURCE = ("data/**/*.py", "kernels/*.py", "layers/*.py", "tasks/*.py", "model.py", "trials/*.py")
PACKAGES = ("harness", "torch", "torch-geometric", "numpy", "pandas", "scipy", "ray", "optuna", "mlflow")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def code_hash(task: str, built_in_files: Iterable[str], outside_sources: Iterable[str] = ()) -> str:
    """A hash of the shared data, training and evaluation code, and of one model's own source."""
    own = [_package_source_hash(name) for name in built_in_files]
    shared = [_package_source_hash(pattern) for pattern in (*SHARED_SOURCE, f"tasks/{task}/*.py")]
    return digest([shared, sorted(own), sorted(outside_sources)])


def current_code_hash(task: str, files: Iterable[str]) -> str | None:
    """What `code_hash` gives today for a result's files, or None if one of the outside ones is gone."""
    outside = [Path(name) for name in files if Path(name).is_absolute()]
    if not all(path.is_file() for path in outside):
        return None
    built_in = [name for name in files if not Path(name).is_absolute()]
    return code_hash(task, built_in, map(read_source, outside))


def read_source(path: Path) -> str:
    """The file's bytes as JSON-safe text: Latin-1 maps every byte, so any source survives the trip."""
    return path.read_bytes().decode("latin-1")


@cache
def environment() -> Mapping[str, Any]:
    return {
        "python": platform.python_version(),
        "system": platform.platform(),
        "processor": _processor(),
        "cores": os.cpu_count(),
        "packages": {name: version(name) for name in PACKAGES},
    }


@cache
def _package_source_hash(pattern: str) -> str:
    return digest([path.read_text(encoding="utf-8") for path in sorted(PACKAGE.glob(pattern))])


def _processor() -> str:
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
