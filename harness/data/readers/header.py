"""Find a delimited file's separator and header from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from harness.data.names import ITEM_NAMES, ROLE_NAMES, USER_NAMES, normalise_name

SEPARATORS = ("\t", "::", ";", ",", "|")
_NUMBER_OR_DATE = re.compile(r"^[-+.]?\d|\d{4}|\d:\d\d")


@dataclass(frozen=True)
class Layout:
    sep: str
    header: list[str] | None
    skip: int
    """Lines before the first row of data."""
    width: int
    first_rows: list[list[str]]


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    last_line: int

    @property
    def has_values(self) -> bool:
        return any(_NUMBER_OR_DATE.search(cell) for cell in self.cells)

    def count_names(self, known: set[str]) -> int:
        return len(known.intersection(map(normalise_name, self.cells)))


def find_layout(lines: list[str], sep: str | None, expected: Iterable[str]) -> Layout:
    """`expected` holds column names that the caller knows of, beside the usual ones."""
    known = {name for names in ROLE_NAMES.values() for name in names}
    known |= {normalise_name(name) for name in expected if not name.isdecimal()} - {""}
    sep = sep or _find_separator(lines, known)
    rows = _split(lines, sep)
    position = _find_header(rows, known)
    if position is None:
        # Without a header nothing marks the end of a title, so no line is skipped.
        width = _usual_width(rows)[0] or max((len(row.cells) for row in rows), default=0)
        return Layout(sep, None, 0, width, [row.cells for row in rows])
    header = rows[position]
    body = [row.cells for row in rows[position + 1 :]]
    names = list(header.cells)
    while not names[-1] and all(len(cells) < len(names) for cells in body[:1]):
        names.pop()
    return Layout(sep, names, header.last_line, len(names), body)


def _find_separator(lines: list[str], known: set[str]) -> str:
    def evidence(sep: str) -> tuple[bool, int]:
        rows = _split(lines, sep)
        return any(row.count_names(known) >= 2 for row in rows), _usual_width(rows)[1]

    best = max(SEPARATORS, key=evidence)
    has_names, agreeing = evidence(best)
    # Titles and dates hold spaces too, so spaces separate only where nothing else does.
    half = sum(bool(line.strip()) for line in lines) / 2
    if not has_names and agreeing < half < evidence(" ")[1]:
        return " "
    return best


def _find_header(rows: list[_Row], known: set[str]) -> int | None:
    width = _usual_width(rows)[0] or 1
    for position, row in enumerate(rows):
        if row.count_names(known) >= 2:
            return position
        if len(row.cells) == width >= 3 and all(row.cells) and row.has_values:
            break  # Data has begun, and must not be skipped as a title.
    for position, row in enumerate(rows):
        if len(row.cells) != width:
            continue
        if normalise_name(row.cells[0]) in USER_NAMES + ITEM_NAMES:
            return position
        if row.has_values:
            return None
        if sum(map(bool, row.cells)) > width / 2:
            return position
    return None


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return widths.most_common(1)[0] if widths else (0, 0)


def _split(lines: list[str], sep: str) -> list[_Row]:
    """The rows that are not blank."""
    if len(sep) > 1:
        numbered = [(line.split(sep), number) for number, line in enumerate(lines, 1)]
    else:
        reader = csv.reader((line.strip(" ") for line in lines), delimiter=sep, skipinitialspace=True)
        numbered = [(cells, reader.line_num) for cells in reader]
    rows = [_Row([cell.strip() for cell in cells], number) for cells, number in numbered]
    return [row for row in rows if any(row.cells)]
