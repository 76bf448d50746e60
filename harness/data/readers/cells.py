"""A table of any format, read as batches of cells that know where they came from."""

import json
import reprlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from unicodedata import normalize

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.compute as pc

from harness.errors import InputError

MOST_ROWS = 50_000_000
PEAK_MEMORY_FACTOR = 6
"""Sorting and removing repeats take up to this many times the memory of the rows themselves."""
MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n")
NUMBER = r"[-+]?(\d{1,30}(\.\d{0,40})?|\.\d{1,40})(e[-+]?\d{1,3})?"
_SHORT = reprlib.Repr()
_SHORT.maxstring, _SHORT.maxlist = 120, 20
quote = _SHORT.repr
"""A user's value for a message: short, and with control characters escaped."""
Blocks = Callable[[], Iterator[str]]
"""Streams a text in whole rows, from its start."""


@dataclass(frozen=True)
class Cells:
    """Some rows of one column."""

    values: pa.Array
    numbers: np.ndarray
    """Each row's line in a text file, or its position from 1 in another source."""
    place: str
    """What stands before such a number in a message, as in `log.csv, line`."""

    @cached_property
    def text(self) -> pa.Array:
        """Trimmed, with composed accents. A missing cell is empty, and a list is JSON."""
        values, kind = self.values, self.values.type
        with reading(f"a column of type {kind} as text"):
            if pa.types.is_floating(kind):
                distinct, rows = np.unique(values.to_numpy(zero_copy_only=False), return_inverse=True)
                values = pa.array(map(cell_text, distinct.tolist()), pa.string()).take(rows)
            elif pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
                values = pa.array(map(cell_text, values.to_pylist()), pa.string())
            text = values.cast(pa.string()).fill_null("")
            if (codes := characters(text)).max(initial=0) > 127:
                return pa.array([normalize("NFC", cell.strip()) for cell in text.to_pylist()], pa.string())
        return pc.ascii_trim_whitespace(text) if codes.min(initial=127) <= ord(" ") else text

    @property
    def is_empty(self) -> np.ndarray:
        return pc.binary_length(self.text).to_numpy() == 0

    def is_among(self, words: Sequence[str]) -> np.ndarray:
        """In any letter case, as in `matches`."""
        return np.asarray(pc.is_in(pc.utf8_lower(self.text), pa.array([word.lower() for word in words])))

    def matches(self, pattern: str) -> np.ndarray:
        return np.asarray(pc.match_substring_regex(self.text, f"(?i)^(?:{pattern})$"))

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(self.values.take(rows), self.numbers[rows], self.place)

    def describe(self, row: int = 0) -> str:
        return f"{self.place} {self.numbers[row]}: {quote(self.text[row].as_py())}"

    def refuse(self, bad: np.ndarray, problem: str) -> None:
        """Report the first of the rows marked bad, if there is one."""
        if bad.any():
            raise InputError(f"{self.describe(int(bad.argmax()))} {problem}")

    def floats(self, problem: str) -> np.ndarray:
        """NaN where there is no value."""
        if not pa.types.is_boolean(self.values.type):
            with suppress(pa.ArrowException):  # The rest is for what Arrow does not take for numbers.
                return self.values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        encoded = self.text.dictionary_encode()
        codes, distinct = encoded.indices.to_numpy(), replace(self, values=encoded.dictionary)
        # A comma is a decimal mark once some cell shows that it does not separate thousands.
        if (distinct.matches(r".*\d,\d.*") & ~distinct.matches(r"-?[1-9]\d{0,2}(,\d{3})+")).any():
            distinct = replace(self, values=pc.replace_substring(distinct.text, ",", "."))
        is_number = distinct.matches(NUMBER + "|-?inf(inity)?")
        self.refuse((~is_number & ~distinct.is_among(["", *MISSING_WORDS]))[codes], problem)
        return pc.if_else(is_number, distinct.text, "nan").cast(pa.float64()).to_numpy()[codes]


@dataclass(frozen=True)
class Table:
    """An opened table. Only its first rows have been read."""

    label: str
    names: list[str]
    """The header's names, or `0`, `1` and so on where there is no header."""
    read: Callable[[Sequence[int]], Iterator[list[Cells]]]
    """Streams the columns at the given positions."""
    files: Sequence[str] = ()
    has_header: bool = True
    first_rows: list[list[str]] = field(default_factory=list)
    """Of delimited text only, as is `sep`."""
    sep: str | None = None

    def whole(self, positions: Sequence[int]) -> list[Cells]:
        """All the rows of these columns."""
        batches, rows, size, memory = [], 0, 0, psutil.virtual_memory().available
        for batch in self.read(positions):
            batches.append(batch)
            rows, size = rows + len(batch[0].numbers), size + sum(each.values.nbytes for each in batch)
            require_room(self.label, "rows", rows, size, memory, "Split it, or keep fewer of them.")
        if not batches:
            return [Cells(pa.array([], pa.string()), np.zeros(0, int), self.label) for _ in positions]
        numbers = np.concatenate([batch[0].numbers for batch in batches])
        return [Cells(_joined(parts), numbers, parts[0].place) for parts in zip(*batches, strict=True)]

    def to_frame(self) -> pd.DataFrame:
        """The whole table as text, indexed by line."""
        columns = self.whole(range(len(self.names)))
        return pa.table([each.text for each in columns], self.names).to_pandas().set_axis(columns[0].numbers)


def require_room(label: str, what: str, count: int, size: int, memory: int, fix: str) -> None:
    """For so many rows of `size` bytes in all, where `memory` was free at the start."""
    if count > MOST_ROWS or size * PEAK_MEMORY_FACTOR > memory:
        limit = f"the limit of {MOST_ROWS:,}" if count > MOST_ROWS else "the free memory holds"
        raise InputError(f"{label} has more {what} than {limit}. {fix}")


def _joined(parts: Sequence[Cells]) -> pa.Array:
    is_alike = len({each.values.type for each in parts}) == 1
    return pa.concat_arrays([each.values if is_alike else each.text for each in parts])


@contextmanager
def reading(what: object, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, pa.ArrowException, *errors) as error:
        raise InputError(f"Cannot read {what}: {error}") from None


def characters(text: pa.Array) -> np.ndarray:
    """The cells' bytes in one run. A look at them is far cheaper than a look at each cell."""
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)


def cell_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, dict | bool):
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, list | tuple | np.ndarray):
        return json.dumps(list(map(cell_text, cell)), ensure_ascii=False)
    # One gap turns a pandas column of integers into floats, and id 7.0 must still be `7`.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return "" if pd.isna(cell) is True else str(cell)
