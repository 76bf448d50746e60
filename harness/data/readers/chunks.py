"""A table of any format, seen as chunks of rows that know where they came from."""

import json
import reprlib
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.errors import InputError

_SHORT = reprlib.Repr()
_SHORT.maxstring = 120
_SHORT.maxlist = 20


@dataclass(frozen=True)
class Chunk:
    """Some rows of the requested columns, by column position."""

    columns: dict[int, pa.Array]
    numbers: np.ndarray
    """Each row's line in a text file, or its position from 1 in another source."""
    place: str
    """What stands before such a number in a message, as in `log.csv, line`."""

    def refuse(self, bad: np.ndarray, values: pa.Array, problem: str) -> None:
        """Report the first of the rows marked bad, if there is one."""
        if bad.any():
            first = int(bad.argmax())
            raise InputError(f"{self.place} {self.numbers[first]}: {quote(values[first].as_py())} {problem}")


@dataclass(frozen=True)
class Table:
    """An opened table. Only its first rows have been read."""

    label: str
    names: list[str]
    """The header's names, or `0`, `1` and so on where there is no header."""
    read: Callable[[Sequence[int]], Iterator[Chunk]]
    """Streams the columns at the given positions."""
    has_header: bool = True
    first_rows: list[list[str]] = field(default_factory=list)
    """Of a delimited file only, as is `sep`."""
    sep: str | None = None


def quote(value: object) -> str:
    """A user's value for a message: short, and with control characters escaped."""
    return _SHORT.repr(value)


def flags(mask: pa.Array) -> np.ndarray:
    return mask.to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Which values match the whole pattern, in any letter case."""
    return flags(pc.match_substring_regex(text, f"(?i)^(?:{pattern})$"))


def is_missing(text: pa.Array) -> np.ndarray:
    """Which cells of a time or rating column stand for no value. An id such as `NA` is not missing."""
    return flags(
        pc.is_in(pc.ascii_lower(text), pa.array(["", "na", "n/a", "nan", "nat", "null", "none", "\\n"]))
    )


def as_text(values: pa.Array) -> pa.Array:
    """Cells as trimmed text with composed accents. A missing cell is empty, and a list is JSON."""
    if pa.types.is_floating(values.type):
        values = _floats_as_text(values.cast(pa.float64()))
    elif pa.types.is_nested(values.type) or isinstance(values.type, pa.BaseExtensionType):
        values = pa.array([cell_text(cell) for cell in values.to_pylist()], pa.string())
    try:
        text = pc.utf8_trim_whitespace(values.cast(pa.string()).fill_null(""))
    except pa.ArrowException as error:
        raise InputError(f"A column of type {values.type} cannot be read as text: {error}") from None
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    return pa.array([unicodedata.normalize("NFC", cell) for cell in text.to_pylist()], pa.string())


def cell_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None:
        return ""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    if isinstance(cell, list | dict | bool):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return str(cell)


def _floats_as_text(values: pa.Array) -> pa.Array:
    # One gap turns a pandas column of integers into floats, and id 7.0 must still be `7`.
    whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**53))
    integers = pc.if_else(whole, values, 0.0).cast(pa.int64(), safe=False).cast(pa.string())
    return pc.if_else(pc.is_nan(values), "", pc.if_else(whole, integers, values.cast(pa.string())))
