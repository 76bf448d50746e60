"""Which machine and versions produced a number, and in how much memory."""

import os
import platform
import re
import resource
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil

DISTRIBUTION = "fair-graph-harness"
PACKAGES = ("torch", "torch-geometric", "numpy", "pandas", "scipy", "ray", "optuna", "mlflow")


@cache
def environment() -> Mapping[str, object]:
    return {
        "python": platform.python_version(),
        "system": platform.platform(),
        "processor": _processor(),
        "cores": os.cpu_count(),
        "packages": {"harness": version(DISTRIBUTION)} | {name: version(name) for name in PACKAGES},
    }


def _processor() -> str:
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


class MemoryMeter:
    """The most that the process has grown since this was made."""

    def __init__(self) -> None:
        with suppress(OSError):  # Only Linux can forget an earlier peak.
            Path("/proc/self/clear_refs").write_text("5")
        self._start = psutil.Process().memory_info().rss

    @property
    def peak(self) -> int:
        """In bytes."""
        try:
            kilobytes = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
            highest = int(kilobytes[0]) * 1024
        except (OSError, IndexError):
            unit = 1 if sys.platform == "darwin" else 1024
            highest = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
        return max(0, highest - self._start)
