"""Open a user's table, whatever its format."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from harness.data.names import ITEM_NAMES, RATING_NAMES, TIME_NAMES, USER_NAMES, normalise_name
from harness.data.readers.chunks import Table, as_text
from harness.data.readers.delimited import open_delimited
from harness.data.readers.records import open_json_lines, open_parquet
from harness.data.readers.text_files import open_text
from harness.data.spec import ReadSettings
from harness.errors import InputError

__all__ = [
    "ITEM_NAMES",
    "RATING_NAMES",
    "TIME_NAMES",
    "USER_NAMES",
    "normalise_name",
    "open_table",
    "read_table",
]

HEAD_LINES = 100
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
PARQUET_SUFFIXES = (".parquet", ".pq")
_ARCHIVES = (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z")
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".pkl", ".pickle", ".pt", ".npy", ".npz", ".feather")


def read_table(
    path: str | Path, *, sep: str | None = None, encoding: str | None = None, expected: Iterable[str] = ()
) -> pd.DataFrame:
    """A whole delimited, JSON-lines or Parquet file, with every cell as trimmed text.

    A missing cell is empty and a list is JSON. The index is each row's line (in Parquet, its position from
    1). A file without a header gets the column names `0`, `1` and so on. `expected` holds unusual column
    names, which help to tell the header from a title or from data.
    """
    settings = ReadSettings.parse({"sep": sep, "encoding": encoding}, "the reader")
    table = open_table(Path(path).expanduser(), settings, expected)
    positions = range(len(table.names))
    frames = [
        pa.table({str(p): as_text(chunk.columns[p]) for p in positions}).to_pandas().set_axis(chunk.numbers)
        for chunk in table.read(positions)
    ]
    frame = pd.concat(frames) if frames else pd.DataFrame(columns=positions, dtype=str)
    return frame.set_axis(table.names, axis="columns")


def open_table(path: Path, settings: ReadSettings, expected: Iterable[str] = ()) -> Table:
    """Look at the start of a file, to stream it afterwards."""
    if not path.is_file():
        raise InputError(f"{path} is not a regular file." if path.exists() else f"{path} does not exist.")
    suffix = format_suffix(path)
    if suffix in _ARCHIVES:
        raise InputError(f"{path} is an archive. Unpack it first; only gzip is read directly.")
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV, JSON lines or Parquet.")
    if suffix in PARQUET_SUFFIXES:
        return open_parquet(path)

    with open_text(path, settings.encoding) as file:
        head = file.read(csv.field_size_limit())
    lines = head.split("\n")
    if len(head) == csv.field_size_limit() and len(lines) > 1:
        lines.pop()  # It was cut short.
    if not head.strip(" \t\n,;|"):
        raise InputError(f"{path} is empty.")
    if "\0" in lines[0][:4]:
        raise InputError(f"{path} is not UTF-8 text. Name its encoding, as in --encoding utf-16-le.")
    if suffix in JSON_SUFFIXES or re.match(r'[\s\[]*\{\s*"', head):
        return open_json_lines(path, settings.encoding)
    return open_delimited(path, lines[:HEAD_LINES], settings.sep, settings.encoding, expected)


def format_suffix(path: Path) -> str:
    """`.csv` for `LOG.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
