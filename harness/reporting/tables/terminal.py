"""Draw tables within the terminal's width, or 80 columns when piped, cutting nothing off."""

import math
from collections.abc import Iterable

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from harness.messages import printable
from harness.reporting.tables.exports import column_blocks, group_spans
from harness.reporting.tables.grids import Cell, Grid, Section

PIPED_WIDTH = 80
NARROWEST_LABEL = 14
WIDEST_TITLE = 24


def print_sections(sections: Iterable[Section]) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    for number, section in enumerate(sections):
        if number:
            console.print()
        console.print(printable(section.title), style="bold")
        for grid in section.grids:
            console.print(printable(grid.caption))
            for line in _grid_lines(grid, console.width):
                console.print(line)
            console.print()
        for note in (*section.notes, *section.settings):
            for index, part in enumerate(Text(printable(note)).wrap(console, console.width - 2)):
                indent = "  " if index else ""
                console.print(indent + part.plain.rstrip())


def _grid_lines(grid: Grid, width: int) -> list[Text]:
    """Deviations go beside their means if there is room, else below. Columns past the width go below too."""
    labels = [printable(label) + grid.marks.get(label, "") for label, _ in grid.lines]
    longest = max(map(cell_len, ["Model", *labels]))
    columns = _columns(grid, stacked=False)
    if longest + _width(columns) > width:
        columns = _columns(grid, stacked=True)
    free = width - min(longest, NARROWEST_LABEL)
    lines = []
    for block in column_blocks(grid, lambda block: _width(columns[index] for index in block) <= free):
        block_width = _width(columns[index] for index in block)
        label_width = min(longest, width - block_width)
        header, *numbers = map(Text().join, zip(*(columns[index] for index in block), strict=True))
        lines += [Text(), *(Text(" " * label_width + line) for line in _group_lines(grid, columns, block))]
        lines += [Text("Model".ljust(label_width)) + header, Text("─" * (label_width + block_width))]
        for label, means, deviations in zip(labels, numbers[::2], numbers[1::2], strict=True):
            if cell_len(label) > label_width:
                lines.append(Text(label))
                label = ""
            lines.append(Text(label + " " * (label_width - cell_len(label))) + means)
            if deviations.plain.strip():
                lines.append(Text(" " * label_width) + deviations)
    for line in lines:
        line.rstrip()
    return lines[1:]


def _group_lines(grid: Grid, columns: list[list[Text]], block: list[int]) -> list[str]:
    """Each title within a rule over its columns, on several lines if it is longer than they are."""
    spans = [
        (printable(title), _width(columns[index] for index in span) - 1)
        for title, span in group_spans(grid, block)
    ]
    titles = [chop_cells(title, width) if title else [] for title, width in spans]
    lines = [""] * max(map(len, titles))
    for parts, (_, width) in zip(titles, spans, strict=True):
        for number, part in enumerate([""] * (len(lines) - len(parts)) + parts):
            part = f" {part} " if part and cell_len(part) + 2 <= width else part
            spare, fill = width - cell_len(part), "─" if len(parts) == 1 and part else " "
            lines[number] += " " + fill * (spare // 2) + part + fill * (spare - spare // 2)
    return lines


def _columns(grid: Grid, stacked: bool) -> list[list[Text]]:
    """Each column as padded text: its header, then two lines a row."""
    columns = []
    for title, span in group_spans(grid, range(len(grid.headers))):
        share = math.ceil(min(cell_len(title), WIDEST_TITLE) / len(span))
        for index in span:
            cells = [cells[index] for _, cells in grid.lines]
            texts = [printable(grid.headers[index]), *_cell_lines(cells, stacked)]
            width = max(share, *map(cell_len, texts)) + (1 if stacked else 2)
            column = [Text(" " * (width - cell_len(text)) + text) for text in texts]
            for cell, mean in zip(cells, column[1::2], strict=True):
                if cell.is_best:
                    mean.stylize("bold")
            columns.append(column)
    return columns


def _cell_lines(cells: list[Cell], stacked: bool) -> list[str]:
    deviations = [f"±{cell.deviation}" if cell.deviation else "" for cell in cells]
    deviation_width = max(map(len, deviations), default=0)
    mark_width = max((len(cell.mark) for cell in cells), default=0)
    lines = []
    for cell, deviation in zip(cells, deviations, strict=True):
        mark = cell.mark.ljust(mark_width)
        if stacked or not deviation_width:
            lines += [cell.text + mark, deviation + " " * mark_width]
        else:
            lines += [f"{cell.text} {deviation.ljust(deviation_width)}{mark}", ""]
    return lines


def _width(columns: Iterable[list[Text]]) -> int:
    return sum(column[0].cell_len for column in columns)
