"""Tables whose format names the columns: JSON lines, Parquet and pandas frames."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from harness.data.readers.chunks import Chunk, Table, cell_text, quote
from harness.data.readers.text_files import open_text, read_block
from harness.errors import InputError

CHUNK_ROWS = 100_000
JSON_CHUNK_ROWS = 10_000
"""Also the number of records whose keys make up the column names."""

# Numbers stay as written, so that no id or time passes through a float.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def open_json_lines(path: Path, encoding: str | None) -> Table:
    first = islice(_json_records(path, encoding), JSON_CHUNK_ROWS)
    names = list(dict.fromkeys(key for _, record in first for key in record))

    def read(positions: Sequence[int]) -> Iterator[Chunk]:
        records = _json_records(path, encoding)
        keys = [names[position] for position in positions]
        while rows := [(line, *map(record.get, keys)) for line, record in islice(records, JSON_CHUNK_ROWS)]:
            lines, *columns = zip(*rows, strict=True)
            try:
                text = [pa.array(map(cell_text, column), pa.string()) for column in columns]
            except UnicodeError as error:
                raise InputError(f"{path}, lines {lines[0]} to {lines[-1]}: {error}") from None
            yield Chunk(dict(zip(positions, text, strict=True)), np.array(lines), f"{path}, line")

    return Table(str(path), names, read)


def _json_records(path: Path, encoding: str | None) -> Iterator[tuple[int, dict[str, Any]]]:
    number = 0
    with open_text(path, encoding) as file:
        while block := read_block(file, path):
            for line in block.removesuffix("\n").split("\n"):
                number += 1
                if not line.strip():
                    continue
                try:
                    record = _JSON.decode(line)
                except (ValueError, RecursionError):
                    record = None
                if not isinstance(record, dict):
                    raise InputError(
                        f"{path}, line {number}: {quote(line)} is not a JSON object. A JSON log holds one "
                        "whole object a line, with no enclosing array, commas between lines or comments."
                    )
                yield number, record


def open_parquet(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            names = pq.read_schema(file).names
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None

    def read(positions: Sequence[int]) -> Iterator[Chunk]:
        done = 0
        try:
            with path.open("rb") as file:
                for batch in pq.ParquetFile(file).iter_batches(
                    CHUNK_ROWS, columns=[names[p] for p in positions]
                ):
                    columns = {position: _plain(batch[names[position]]) for position in positions}
                    yield Chunk(columns, done + 1 + np.arange(len(batch)), f"{path}, row")
                    done += len(batch)
        except (OSError, KeyError, pa.ArrowException) as error:
            raise InputError(f"Cannot read {path} as Parquet: {error}") from None

    return Table(str(path), names, read)


def open_frame(frame: pd.DataFrame, label: str) -> Table:
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)

    def read(positions: Sequence[int]) -> Iterator[Chunk]:
        for start in range(0, len(frame), CHUNK_ROWS):
            rows = frame.iloc[start : start + CHUNK_ROWS]
            columns = {position: _as_array(rows.iloc[:, position]) for position in positions}
            yield Chunk(columns, start + 1 + np.arange(len(rows)), f"{label}, row")

    return Table(label, [str(name) for name in frame.columns], read)


def _as_array(column: pd.Series) -> pa.Array:
    # A column of objects may mix types, or hold integers beyond 64 bits.
    if column.dtype != object:
        with suppress(pa.ArrowException):  # Arrow lacks some of pandas' types.
            array = pa.array(column, from_pandas=True)
            return _plain(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)
    return pa.array(column.astype(object).map(cell_text, na_action="ignore"), from_pandas=True)


def _plain(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
