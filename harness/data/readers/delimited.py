"""Stream CSV, TSV and other delimited text. A row is read, or refused with its line; none is skipped."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.data.readers.chunks import Chunk, Table, flags, quote
from harness.data.readers.header import Layout, find_layout
from harness.data.readers.text_files import open_text, read_block
from harness.errors import InputError


def open_delimited(
    path: Path, lines: list[str], sep: str | None, encoding: str | None, expected: Iterable[str]
) -> Table:
    """`lines` are the file's first."""
    layout = find_layout(lines, sep, expected)
    if not layout.width:
        raise InputError(f"{path} is empty.")
    return Table(
        str(path),
        layout.header or [str(position) for position in range(layout.width)],
        partial(_read, path, encoding, layout),
        has_header=layout.header is not None,
        first_rows=layout.first_rows,
        sep=layout.sep,
    )


def _read(path: Path, encoding: str | None, layout: Layout, positions: Sequence[int]) -> Iterator[Chunk]:
    with open_text(path, encoding) as file:
        done = len(list(islice(file, layout.skip)))
        while block := read_block(file, path):
            if '"' in block and len(layout.sep) == 1:
                rows, numbers, done = _split_quoted(block, file, layout.sep, done, path)
            else:
                rows = _split_plain(block, layout.sep)
                numbers = done + 1 + np.arange(len(rows))
                done += len(rows)
            yield _select(rows, numbers, layout, positions, path)


def _split_plain(block: str, sep: str) -> pa.ListArray:
    lines = pc.split_pattern(pa.array([block.removesuffix("\n")]), "\n").flatten()
    if sep == " ":
        return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    return pc.split_pattern(lines, sep)


def _split_quoted(
    block: str, file: TextIO, sep: str, done: int, path: Path
) -> tuple[pa.ListArray, np.ndarray, int]:
    """The rows, their lines and the lines read. A quoted field may run on from the block into the file."""
    lines = [line + "\n" for line in block.removesuffix("\n").split("\n")]
    reader = csv.reader(chain(lines, file), delimiter=sep, skipinitialspace=True, strict=True)
    rows, numbers = [], []
    try:
        while reader.line_num < len(lines):
            numbers.append(done + reader.line_num + 1)
            rows.append(next(reader) or [""])
    except csv.Error as error:
        raise InputError(
            f"{path}, line {numbers[-1]}: a quoted field does not end properly ({error}). "
            'Enclose the whole field in quotes, and write a quote inside it as "".'
        ) from None
    return pa.array(rows, pa.list_(pa.string())), np.array(numbers), done + reader.line_num


def _select(
    rows: pa.ListArray, numbers: np.ndarray, layout: Layout, positions: Sequence[int], path: Path
) -> Chunk:
    cells = rows.flatten()
    offsets = rows.offsets.to_numpy()
    starts, ends = offsets[:-1], offsets[1:]
    filled_before = np.r_[0, flags(pc.not_equal(pc.utf8_trim_whitespace(cells), "")).cumsum()]
    blank = filled_before[ends] == filled_before[starts]
    overfull = filled_before[ends] > filled_before[np.minimum(starts + layout.width, ends)]
    ragged = ~blank & (overfull | (ends - starts < layout.width))
    if ragged.any():
        first = int(ragged.argmax())
        row = rows[first].as_py()
        raise InputError(
            f"{path}, line {numbers[first]}: expected {layout.width} fields separated by {layout.sep!r}, "
            f"but found {len(row)} in {quote(layout.sep.join(row))}. "
            "Correct or remove the line, or name another separator with --sep."
        )
    starts = starts[~blank]
    columns = {position: cells.take(starts + position) for position in positions}
    return Chunk(columns, numbers[~blank], f"{path}, line")
