"""Arrays that take long to compute from a row's files, kept for as long as those files stay as they are."""

import io
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache

import numpy as np

from harness.plugins.hashing import PACKAGE, digest
from harness.results.rows import Row
from harness.results.store import Store

STAMP = "stamp"
READ_FILES = ("result.json", "details.parquet", "answers.parquet")
UNREADABLE = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile)


class RowCache:
    """Whatever cannot be read is computed again."""

    def __init__(self, store: Store, row: Row) -> None:
        self.store, self.file = store, store.cache_file(row.id)
        files = [f"{store.folder}/results/{each.key}/{name}" for each in row.finished for name in READ_FILES]
        files.append(str(store.data_file(row.first.content or "")))
        self.stamp = digest([_code(), *map(_stamp, files)])
        self.kept: Mapping[str, np.ndarray] = {}
        self.new: dict[str, np.ndarray] = {}
        with suppress(*UNREADABLE):
            arrays = np.load(io.BytesIO(self.file.read_bytes()))
            if arrays[STAMP] == self.stamp:
                self.kept = arrays

    def get(self, name: str, compute: Callable[[], np.ndarray | None]) -> np.ndarray | None:
        with suppress(*UNREADABLE):
            return self.new[name] if name in self.new else self.kept[name]
        if (values := compute()) is not None:
            self.new[name] = values
        return values

    def save(self) -> None:
        if not (self.new and self.store.keeps_cache):
            return
        arrays = self.new | {STAMP: np.array(self.stamp)}
        with suppress(*UNREADABLE):
            arrays = dict(self.kept) | arrays
        with suppress(OSError), self.store.replacing(self.file) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)


@cache
def _code() -> int:
    """Any edit to harness may change how the arrays are computed."""
    return zlib.crc32(b"".join(file.read_bytes() for file in sorted(PACKAGE.rglob("*.py"))))


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
