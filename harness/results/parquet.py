"""Frames and named arrays as Parquet files, whose pages carry checksums."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

DAMAGE = (OSError, ValueError, KeyError, TypeError, pa.ArrowException)
"""What reading a damaged file raises."""


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    frame.to_parquet(path, index=False, compression="zstd", write_page_checksum=True)


def read_frame(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    table = pq.ParquetFile(path, page_checksum_verification=True).read(columns)
    return table.to_pandas(ignore_metadata=True)


def checksum(path: Path) -> int | None:
    """None for a file that cannot be read."""
    try:
        return zlib.crc32(path.read_bytes())
    except OSError:
        return None


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """One row, with each array flattened into a list."""
    columns = {
        name: pa.LargeListArray.from_arrays([0, values.size], pa.array(values.ravel()))
        for name, values in arrays.items()
    }
    shapes = json.dumps({name: values.shape for name, values in arrays.items()})
    pq.write_table(
        pa.table(columns, metadata={"shapes": shapes}),
        path,
        compression="zstd",
        use_dictionary=False,
        write_page_checksum=True,
    )


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    table = pq.ParquetFile(path, page_checksum_verification=True).read()
    shapes = json.loads(table.schema.metadata[b"shapes"])
    return {
        name: table[name][0].values.to_numpy(zero_copy_only=False).reshape(shape)
        for name, shape in shapes.items()
    }
