"""Open a user's table, whatever its format. Logs, lists, groups and side tables all come through here."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from harness.data.names import HEADER_NAMES, normalise_name
from harness.data.readers import records
from harness.data.readers.cells import Table, cell_text, quote, reading
from harness.data.readers.delimited import open_delimited
from harness.data.readers.folders import JSON, PARQUET, WORKBOOKS, find_parts, format_suffix, note_unread
from harness.data.readers.header import count_names, find_layout
from harness.data.spec import ReadSettings
from harness.errors import InputError

BLOCK_CHARACTERS = 2**22
LONGEST_ROW = 2**24
MOST_BLANK_LINES = 2_000_000
"""A spreadsheet may save a million."""
_BLANK = re.compile(r'[\s,;|"]*')
_NOT_READ = re.compile(r"\.(zip|tar|tgz|bz2|xz|zst|7z|pkl|pickle|pt|npy|npz|feather)")


def open_table(
    path: Path | pd.DataFrame, settings: ReadSettings, expected: Iterable[str] = (), flag: str = "--encoding "
) -> Table:
    """`expected` holds unusual column names. `flag` is how the user names this table's encoding."""
    if isinstance(path, pd.DataFrame):
        return records.open_frame(path)
    files = find_parts(path) if path.is_dir() else [path]
    if not (files and files[0].is_file()):
        raise InputError(f"{path} is not a regular file." if path.exists() else f"{path} does not exist.")
    if (suffix := format_suffix(files[0])) in PARQUET:
        return records.open_parquet(path, files)
    if path.is_dir():
        return _joined(str(path), [open_table(file, settings, expected, flag) for file in files])
    if _NOT_READ.fullmatch(suffix):
        raise InputError(f"{path} is not read. Unpack it, or save it as CSV, JSON lines or Parquet.")
    known = HEADER_NAMES | {normalise_name(name) for name in expected if not name.isdecimal()} - {""}
    if suffix in WORKBOOKS:
        return _open_workbook(path, settings.sheet, known)

    blocks = partial(_read_blocks, path, settings.encoding, flag)
    head = next(blocks(), "")
    if suffix in JSON or re.match(r'[\s\[]*\{\s*"', head):
        table = records.open_lines(str(path), blocks, records.parse_json)
    elif settings.column_choices.get("item") == records.REST:
        table = records.open_lines(str(path), blocks, records.parse_users_items)
    else:
        layout = replace(find_layout(head, settings.sep, known), quoted=bool(settings.quoted))
        table = open_delimited(str(path), blocks, layout)
    if not (table.names and head.strip(" \t\n,;|")):
        raise InputError(f"{path} is empty.")
    return table


def _read_blocks(path: Path, encoding: str | None, flag: str) -> Iterator[str]:
    """Whole lines, which end outside quotes if they can."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path, EOFError, zlib.error), opener(path, "rt", encoding=encoding or "utf-8") as file:
        blank_lines = 0
        try:
            while block := file.read(BLOCK_CHARACTERS).removeprefix("\ufeff"):
                if "\0" in block and re.search("^.?\0|\0\0", block):
                    raise UnicodeError("it has null bytes")
                if _BLANK.fullmatch(block, len(block) - 1000):
                    blank_lines += block.count("\n")
                if blank_lines > MOST_BLANK_LINES:
                    raise InputError(f"{path} has over {MOST_BLANK_LINES:,} blank lines. Remove them.")
                lines, quotes, size = [block], '"' in block and block.count('"'), 0
                while line := file.readline(LONGEST_ROW):
                    if len(line) == LONGEST_ROW:
                        raise InputError(f"{path} has a line of over {LONGEST_ROW:,} characters.")
                    lines.append(line)
                    quotes, size = quotes + line.count('"'), size + len(line)
                    if quotes % 2 == 0 or size > LONGEST_ROW:
                        break
                yield "".join(lines if lines[-1].endswith("\n") else [*lines, "\n"])
        except UnicodeError as error:
            raise InputError(
                f"{path} is not {encoding or 'UTF-8'} text ({error}). "
                f"Name its encoding, as in {flag}cp1252 or {flag}utf-16."
            ) from None


def _open_workbook(path: Path, chosen: str | None, known: set[str]) -> Table:
    """Each sheet is read as the CSV file that it could be saved as, with one line a row."""
    sheets = {}
    with reading(f"{path} as a workbook", CalamineError), CalamineWorkbook.from_path(path) as book:
        for name in [chosen] if chosen in book.sheet_names else book.sheet_names:
            sheet, saved = book.get_sheet_by_name(name, load_merged_cells=False), io.StringIO()
            rows = sheet.to_python(skip_empty_area=False)
            cells = ([" ".join(cell_text(cell).splitlines()) for cell in row] for row in rows)
            csv.writer(saved, lineterminator="\n").writerows(cells)
            if (layout := find_layout(text := saved.getvalue(), ",", known)).names:
                sheets[name] = open_delimited(f"{path}, sheet {name!r}", partial(iter, [text]), layout)
    if not (names := [name for name in sheets if count_names(sheets[name].names, known) >= 2] or [*sheets]):
        raise InputError(f"{path} is empty.")
    if chosen not in (*sheets, "all") and (chosen or len(names) > 1):
        raise InputError(
            f"{path} has the sheets {quote([*sheets])}. For a log, choose one with --set sheet=NAME or join "
            "them with --set sheet=all. Any other table needs a file of its own."
        )
    note_unread(path, [name for name in sheets if name not in names])
    return _joined(str(path), [sheets[name] for name in names])


def _joined(label: str, tables: list[Table]) -> Table:
    if other := next((table for table in tables if table.names != tables[0].names), None):
        raise InputError(f"{other.label} has other columns than {tables[0].label}: {quote(other.names)}.")
    return replace(
        tables[0],
        label=label,
        read=lambda positions: (batch for table in tables for batch in table.read(positions)),
        files=[file for table in tables for file in table.files],
    )
