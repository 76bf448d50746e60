"""JSON, CSV and Markdown, in which a name stays text, and how any format cuts a wide table."""

import json
import re
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any

import pandas as pd

from harness.messages import printable
from harness.reporting.tables.grids import Cell, Grid, Section

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def frame_records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def frame_json(frame: pd.DataFrame) -> str:
    return json.dumps(frame_records(frame), indent=2) + "\n"


def frame_csv(frame: pd.DataFrame) -> str:
    texts = frame.select_dtypes(exclude=["number", "bool"])
    guarded = frame.copy()
    guarded[texts.columns] = texts.map(_not_a_formula)
    return guarded.rename(columns=_not_a_formula).to_csv(index=False, lineterminator="\n")


def markdown(sections: Iterable[Section]) -> str:
    blocks = []
    for section in sections:
        blocks.append(f"## {_markdown_text(section.title)}")
        for grid in section.grids:
            lines = [list(map(_markdown_text, ["Model", *_flat_headers(grid)]))]
            lines.append(["---"] * len(lines[0]))
            for label, cells in grid.lines:
                lines.append([_markdown_text(label + grid.marks.get(label, "")), *map(_markdown_cell, cells)])
            blocks += [_markdown_text(grid.caption), "\n".join(f"| {' | '.join(line)} |" for line in lines)]
        blocks.append("\n".join(f"- {_markdown_text(note)}" for note in (*section.notes, *section.settings)))
    return "\n\n".join(blocks) + "\n"


def group_spans(grid: Grid, columns: Iterable[int]) -> list[tuple[str, list[int]]]:
    """Neighbours under one title."""
    groups = grid.groups or [""] * len(grid.headers)
    return [(title, list(span)) for title, span in groupby(columns, groups.__getitem__)]


def column_blocks(grid: Grid, fits: Callable[[list[int]], bool]) -> list[list[int]]:
    """The columns in blocks that fit. A group is cut only if it does not fit alone."""
    blocks: list[list[int]] = [[]]
    for title, span in group_spans(grid, range(len(grid.headers))):
        for columns in [span] if title and fits(span) else [[column] for column in span]:
            if blocks[-1] and not fits(blocks[-1] + columns):
                blocks.append([])
            blocks[-1] += columns
    return blocks


def _flat_headers(grid: Grid) -> list[str]:
    """Markdown has no spanning line, so a group is named only where headers would repeat."""
    if not grid.groups or len(set(grid.headers)) == len(grid.headers):
        return grid.headers
    return [f"{group} {header}".strip() for group, header in zip(grid.groups, grid.headers, strict=True)]


def _not_a_formula(value: Any) -> Any:
    """A spreadsheet shows a cell that starts with an apostrophe as text."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", printable(text))


def _markdown_cell(cell: Cell) -> str:
    text = _markdown_text(cell.text)
    text = f"**{text}**" if cell.is_best else text
    if cell.deviation:
        text += f" ± {cell.deviation}"
    return text + _markdown_text(cell.mark)
