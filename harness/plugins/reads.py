"""Notice which of the user's files a piece of code reads, since its numbers may depend on them."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from harness.plugins.hashing import file_hash
from harness.plugins.libraries import is_library

SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", "/lib/", "/run/")
OPENED_NATIVELY = (
    ".parquet",
    ".feather",
    ".arrow",
    ".safetensors",
    ".h5",
    ".hdf5",
    ".onnx",
    ".sqlite",
    ".db",
)
"""Formats whose libraries open a file without Python."""
SideFiles = dict[str, dict[str, str]]
"""By a class's role: the hashes of the files that it read beyond those in the key, from its folder."""


@dataclass
class Reads:
    folder: Path
    thread: int = field(default_factory=threading.get_ident)
    read: dict[str, str | None] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)

    @property
    def hashes(self) -> dict[str, str]:
        """By path from the folder. A file that the code also wrote is its own state, and no input."""
        return {
            os.path.relpath(path, self.folder): found
            for path, found in sorted(self.read.items())
            if found and path not in self.written and not self._has_changed(path)
        }

    def _has_changed(self, path: str) -> bool:
        return path.endswith(OPENED_NATIVELY) and file_hash(Path(path)) != self.read[path]

    def note(self, path: str, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR):
            self.written.add(path)
        elif path not in self.read and self._is_users(path):
            self.read[path] = None  # Hashing opens it again.
            self.read[path] = file_hash(Path(path))

    def assume(self, named: Iterable[Path]) -> None:
        """Count the files that the code names as read, where a read of them could not be seen."""
        for path in named:
            if path.suffix in OPENED_NATIVELY:
                self.note(os.path.abspath(path), os.O_RDONLY)

    def _is_users(self, path: str) -> bool:
        # Hidden folders hold the caches and settings of libraries.
        is_near = not path.startswith(SYSTEM_FOLDERS) and "/." not in path
        inside = path.startswith(f"{self.folder}{os.sep}")
        return (inside or is_near) and not is_library(path) and os.path.isfile(path)


_watchers: list[Reads] = []


@contextmanager
def watching_reads(folder: Path) -> Iterator[Reads]:
    """Sees what this thread opens through Python, but not what a C library opens itself."""
    _install_hook()
    _watchers.append(reads := Reads(folder))
    try:
        yield reads
    finally:
        _watchers.pop()


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _watchers and not isinstance(arguments[0], int):
        path = os.path.abspath(os.fsdecode(arguments[0]))
        if path.endswith(f".{sys.implementation.cache_tag}.pyc") and "__pycache__" in path:
            path = source_from_cache(path)
        if _watchers[-1].thread == threading.get_ident():
            _watchers[-1].note(path, arguments[2])
