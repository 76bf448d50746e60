"""Draw tables within the terminal's width, or 80 columns when piped, cutting nothing off."""

from collections.abc import Iterable

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from harness.reporting.tables.grids import Cell, Grid, Section
from harness.text import printable

PIPED_WIDTH = 80
NARROWEST_LABEL = 14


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
        for note in section.notes:
            for index, part in enumerate(Text(printable(note)).wrap(console, console.width - 2)):
                console.print("  " * bool(index) + part.plain.rstrip())


def _grid_lines(grid: Grid, width: int) -> list[str]:
    """Deviations go beside their means if there is room, else below. Columns past the width go below too."""
    labels = [printable(label) for label, _ in grid.lines]
    longest = max(map(cell_len, ["Model", *labels]))
    columns = _columns(grid, stacked=False)
    if longest + _width(columns) > width:
        columns = _columns(grid, stacked=True)
    blocks: list[list[list[str]]] = [[]]
    for column in columns:
        if blocks[-1] and min(longest, NARROWEST_LABEL) + _width([*blocks[-1], column]) > width:
            blocks.append([])
        blocks[-1].append(column)
    lines = []
    for block in blocks:
        label_width = min(longest, width - _width(block))
        header, *numbers = ("".join(parts) for parts in zip(*block, strict=True))
        lines += ["", "Model".ljust(label_width) + header, "─" * (label_width + _width(block))]
        for label, means, deviations in zip(labels, numbers[::2], numbers[1::2], strict=True):
            if cell_len(label) > label_width:
                lines.append(label)
                label = ""
            lines.append(label + " " * (label_width - cell_len(label)) + means)
            if deviations.strip():
                lines.append(" " * label_width + deviations)
    return [line.rstrip() for line in lines[1:]]


def _columns(grid: Grid, stacked: bool) -> list[list[str]]:
    """Each column as padded text: its header, then two lines a row."""
    columns = []
    for index, header in enumerate(grid.headers):
        cells = [cells[index] for _, cells in grid.lines]
        texts = [printable(header), *_cell_lines(cells, stacked)]
        width = max(map(len, texts)) + (1 if stacked else 2)
        columns.append([text.rjust(width) for text in texts])
    return columns


def _cell_lines(cells: list[Cell], stacked: bool) -> list[str]:
    deviations = [cell.deviation and f"±{cell.deviation}" for cell in cells]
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


def _width(columns: list[list[str]]) -> int:
    return sum(len(column[0]) for column in columns)
