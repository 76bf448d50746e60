"""Turn the columns of a user or item table into a feature matrix."""

import hashlib
import json
import os
import re
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from harness.data.named.downloads import cache_folder, is_offline
from harness.data.names import normalise_name
from harness.data.side_tables import SideTable
from harness.errors import InputError

TITLE_NAMES = (
    "title",
    "movietitle",
    "booktitle",
    "itemtitle",
    "producttitle",
    "itemname",
    "productname",
    "name",
)
FREE_TEXT_SHARE = 0.9
"""Text with more distinct values than this share of its rows, such as an address, is no category."""
FEWEST_FREE_TEXTS = 20
_CODE = re.compile(r"\b(zip|postal)\b|code\b|\bid$")
MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Features:
    matrix: sparse.csr_array
    """float32, one row a vertex."""
    columns: dict[str, str]
    """How each column of the table was used."""
    widths: dict[str, int]
    """How many columns of the matrix each gave, in order."""


def encode_features(table: SideTable, title: str | None = None, titles: bool = True) -> Features:
    """`title` names the column to embed, if `titles`. A table that gives no feature gives one-hot ids."""
    blocks = {}
    uses: dict[str, str] = {}
    for name in table.cells.columns:
        cells = table.cells[name]
        if name in table.unused or (name == title and not titles):
            uses[name], block = "left out", None
        elif name == title:
            uses[name], block = "title embedding", _embedded(cells)
        elif name in table.categories or _is_code(name, cells):
            uses[name], block = "category", _one_hot(cells)
        else:
            uses[name], block = _encode_by_content(name, cells)
        if block is not None and block.shape[1]:
            blocks[name] = sparse.csr_array(block, dtype=np.float32)
    matrix = sparse.hstack([*blocks.values()] or [sparse.eye_array(len(table.cells), dtype=np.float32)])
    return Features(sparse.csr_array(matrix), uses, {name: block.shape[1] for name, block in blocks.items()})


def find_title(table: SideTable) -> str | None:
    spellings = {normalise_name(column): column for column in table.cells.columns}
    return next((spellings[name] for name in TITLE_NAMES if name in spellings), None)


def list_entries(cells: pd.Series, name: str) -> pd.Series:
    """Every entry of every cell, indexed by the cell's position."""
    separator = " " if name.endswith(":token_seq") else "|"
    entries = pd.Series([_split(cell, separator) for cell in cells], dtype=object).explode().dropna()
    return entries[entries != ""]


def _is_code(name: str, cells: pd.Series) -> bool:
    """Whether a word of its name says that it holds categories. Fractions are measurements all the same."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z0-9])|_", " ", name.removesuffix(":float")).lower()
    if not (name.endswith(":token") or _CODE.search(words)):
        return False
    numbers = pd.to_numeric(cells[cells != ""], errors="coerce")
    return name.endswith(":token") or bool(numbers.isna().any() or (numbers % 1 == 0).all())


def _encode_by_content(name: str, cells: pd.Series) -> tuple[str, np.ndarray | sparse.csr_array | None]:
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64)
    # R and pandas write these for a number that is unknown.
    is_known = ~cells.str.lower().isin(["", "na", "n/a", "nan", "null"]).to_numpy()
    known = cells[is_known]
    if known.empty:
        return "left out: empty", None
    if np.isfinite(numbers[is_known]).all():
        if np.isin(numbers[is_known], (0, 1)).all():
            return "flag", np.nan_to_num(numbers)[:, None]
        return "number", np.nan_to_num((numbers - np.nanmean(numbers)) / (np.nanstd(numbers) or 1))[:, None]
    entries = list_entries(cells, name)
    if entries.nunique() > max(FEWEST_FREE_TEXTS, FREE_TEXT_SHARE * len(entries)):
        return "left out: free text", None
    return (
        ("list", _flags(entries, len(cells)))
        if entries.index.has_duplicates
        else ("category", _one_hot(cells))
    )


def _split(cell: str, separator: str) -> list[str]:
    try:
        parts = json.loads(cell) if cell.startswith("[") else cell.split(separator)
    except ValueError:
        parts = [cell]
    return list(dict.fromkeys(str(part).strip() for part in parts))


def _flags(entries: pd.Series, n_rows: int) -> sparse.csr_array:
    codes, levels = pd.factorize(entries, sort=True)
    return sparse.csr_array((np.ones(len(codes)), (entries.index, codes)), shape=(n_rows, len(levels)))


def _one_hot(cells: pd.Series) -> sparse.csr_array:
    """The first level is dropped. That is the unknown value, if there is one."""
    return _flags(cells.reset_index(drop=True), len(cells))[:, 1:]


def _embedded(cells: pd.Series) -> np.ndarray | None:
    titles = sorted(set(cells) - {""})
    if not titles:
        return None
    rows = pd.Index(titles).get_indexer(cells)
    return embed_titles(titles)[rows] * (rows >= 0)[:, None]


def embed_titles(titles: list[str]) -> np.ndarray:
    """One unit vector a title."""
    key = hashlib.sha256(json.dumps([MODEL, titles]).encode()).hexdigest()[:24]
    path = cache_folder() / "titles" / f"{key}.npy"
    # A missing, damaged or unwritable cache costs only time.
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)
    print(f"Embedding {len(titles):,} titles with {MODEL}.", file=sys.stderr)
    vectors = _load_model().encode(titles, show_progress_bar=False)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            np.save(Path(scratch, path.name), vectors)
            Path(scratch, path.name).replace(path)
    return vectors


def _load_model() -> Any:
    # The hub's client reads this when it is imported.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from sentence_transformers import SentenceTransformer

    # Without local_files_only, even a model that is on this machine is looked up on the hub.
    with suppress(OSError, ValueError):
        return SentenceTransformer(MODEL, device="cpu", local_files_only=True)
    if is_offline():
        raise _unavailable("HARNESS_OFFLINE is set")
    print(f"Downloading {MODEL} (90 MB) from Hugging Face.", file=sys.stderr)
    try:
        return SentenceTransformer(MODEL, device="cpu", token=False)
    except Exception as error:  # The client's network errors share no base class.
        raise _unavailable(str(error).strip().partition("\n")[0] or type(error).__name__) from None


def _unavailable(cause: str) -> InputError:
    return InputError(
        f"Title features need {MODEL}, which is not on this machine and cannot be downloaded ({cause}). "
        "Put it in Hugging Face's cache, or leave the titles out with --set titles=false."
    )
