"""LaTeX floats that need only booktabs, and fit a width if one is given."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from harness.messages import printable
from harness.reporting.lengths import INCHES
from harness.reporting.tables.exports import column_blocks, group_spans
from harness.reporting.tables.grids import CAP_MARK, DASH, Cell, Grid, Section

# Lengths are in points. A fitted table sets its own type, since \footnotesize differs between documents.
SIZE, LEADING, PADDING = 8, 9.5, 3
NARROWEST_LABEL, WIDEST_HEADER, WIDEST_COLUMN_FLOAT = 80, 70, 300
MOST_LINES = 54
"""Of one float, which cannot break across pages."""
CAPTION_SCALE = SIZE / 12
"""A caption is in the document's own type, of up to 12 points."""
BREAK = r"\hspace{0pt}"
# Rounded up from Computer Modern, which is wider than Times or Libertine.
_EMS = {
    **dict.fromkeys(".,:;'![]|il ", 0.36),
    **dict.fromkeys("fjrstI()-", 0.42),
    **dict.fromkeys("0123456789acegoz/*?↑↓", 0.54),
    **dict.fromkeys("bdhknpquvxy", 0.6),
    **dict.fromkeys("mMW%", 1.1),
}
_OTHER_EM, _BOLD, _DEVIATION = 0.84, 1.16, 0.8
_ESCAPES = {
    **{special: f"\\{special}" for special in "&%$#_{}"},
    # A line break would take a bracket or a star as its argument; the others form ligatures.
    **{special: f"{{{special}}}" for special in "[]*-'"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "≈": r"$\approx$",
    "±": r"$\pm$",
    CAP_MARK: r"$\dagger$",
    DASH: "--",
}


class Part(NamedTuple):
    source: list[str]
    height: float
    """In lines of a table."""


def latex(
    sections: Iterable[Section], width: float | None = None, view: str = "", label: str | None = None
) -> str:
    """One float a section, or several where a fitted one would be taller than a page.

    `width` is in inches. Without a `label`, each has one from its title and `view`, so that one paper can
    hold several views of a table.
    """
    room = math.inf if width is None else width / INCHES["pt"]
    lines, labels = [r"% Needs \usepackage{booktabs}."], set[str]()
    for section in sections:
        slug = label or "tab:" + "-".join(re.findall("[a-z0-9]+", f"{section.title} {view}".lower()))
        most = MOST_LINES - 1.5 * len(_stacked(section.title, room * CAPTION_SCALE))
        parts = [part for grid in section.grids for part in _tabulars(_shortened(grid, room), room, most)]
        for number, page in enumerate(_pages([*parts, _notes(section, room)], room, most)):
            candidates = (f"{slug}-{each}" if each > 1 else slug for each in count(1))
            labels.add(unused := next(each for each in candidates if each not in labels))
            title = section.title.removesuffix(".") + (", continued" if number else "")
            lines += _float(title, unused, page, room)
        lines += [f"% {printable(sentence)}" for sentence in section.settings]
    return "\n".join(lines) + "\n"


def _float(title: str, label: str, parts: list[Part], room: float) -> list[str]:
    kind = "table" if room <= WIDEST_COLUMN_FLOAT else "table*"
    size = r"\footnotesize" if math.isinf(room) else rf"\fontsize{{{SIZE}}}{{{LEADING}}}\selectfont"
    stop = "" if title.endswith(("?", "!")) else "."
    lines = [
        rf"\caption{{{_prose(title, room * CAPTION_SCALE)}{stop}}}\label{{{label}}}",
        rf"\centering{size}\setlength{{\tabcolsep}}{{{PADDING}pt}}",
        *(line for part in parts for line in part.source),
    ]
    if math.isfinite(room):
        lines = [rf"\centering\begin{{minipage}}{{{room:.2f}pt}}", *lines, r"\end{minipage}"]
    return [rf"\begin{{{kind}}}[tp]", *lines, rf"\end{{{kind}}}"]


def _pages(parts: list[Part], room: float, most: float) -> list[list[Part]]:
    pages: list[list[Part]] = [[]]
    for part in parts:
        if pages[-1] and math.isfinite(room) and sum(each.height for each in [*pages[-1], part]) > most:
            pages.append([])
        pages[-1].append(part)
    return pages


def _notes(section: Section, room: float) -> Part:
    has_best = any(cell.is_best for grid in section.grids for _, cells in grid.lines for cell in cells)
    notes = ["Bold: the best mean.", *section.notes] if has_best else section.notes
    size = r"\scriptsize" if math.isinf(room) else rf"\fontsize{{{SIZE - 1}}}{{{SIZE}}}\selectfont"
    source = [rf"\begin{{minipage}}{{\linewidth}}{size}\raggedright", *(_prose(note, room) for note in notes)]
    return Part([*source, r"\end{minipage}"], _points(" ".join(notes)) / room)


def _shortened(grid: Grid, room: float) -> Grid:
    """Where room is short, a last column of one count, such as no failures, moves into the caption."""
    columns = list(range(len(grid.headers)))
    if (
        len(columns) < 2
        or _block_points(grid, [[each] for each in grid.headers], columns) <= room - NARROWEST_LABEL
    ):
        return grid
    text, *others = {cells[-1].text for _, cells in grid.lines} or [""]
    if others or not text.isdigit():
        return grid
    caption = f"{grid.caption}. {grid.headers[-1]}: {text} in every row"
    lines = [(label, cells[:-1]) for label, cells in grid.lines]
    shorter = replace(grid, caption=caption, headers=grid.headers[:-1], lines=lines, groups=grid.groups[:-1])
    return _shortened(shorter, room)


def _tabulars(grid: Grid, room: float, most: float) -> Iterator[Part]:
    labels = [printable(label) + grid.marks.get(label, "") for label, _ in grid.lines]
    longest = max(map(_points, ["Model", *labels]))
    headers = [[header] for header in grid.headers]
    if longest + _block_points(grid, headers, list(range(len(headers)))) > room:
        headers = [_stacked(header, _narrowest(grid, index)) for index, header in enumerate(grid.headers)]
    free = room - min(longest, NARROWEST_LABEL)
    for block in column_blocks(grid, lambda block: _block_points(grid, headers, block) <= free):
        label_room = room - _block_points(grid, headers, block)
        is_wrapped = longest > label_room
        body = []
        for label, (_, cells) in zip(labels, grid.lines, strict=True):
            text, height = _text(label), 1
            if _points(label) > label_room:
                text = r"\raggedright\hangindent1em{}" + BREAK.join(
                    map(_text, _pieces(label, label_room - SIZE))
                )
                height = len(_stacked(label, label_room - SIZE))
            body.append(
                Part([" & ".join([text, *(_cell(cells[index]) for index in block)]) + r" \\"], height)
            )
        first = f"p{{{label_room:.1f}pt}}" if is_wrapped else "l"
        groups = _group_line(grid, headers, block)
        head = [
            rf"\par\smallskip {_prose(grid.caption, room)}\par\smallskip",
            rf"\begin{{tabular}}{{@{{}}{first}{'l' * len(block)}}}",
            r"\toprule",
            *groups.source,
            " & ".join(["Model", *(_stack(headers[index]) for index in block)]) + r" \\",
            r"\midrule",
        ]
        frame = 3 + groups.height + len(_stacked(grid.caption, room))
        frame += max((len(headers[index]) for index in block), default=1)
        for rows in _pages(body, room, most - frame):
            source = [*head, *(row.source[0] for row in rows), r"\bottomrule", r"\end{tabular}\par\smallskip"]
            yield Part(source, frame + sum(row.height for row in rows))


def _group_line(grid: Grid, headers: list[list[str]], block: list[int]) -> Part:
    titles, rules, start, height = [""], "", 2, 0
    for title, span in group_spans(grid, block):
        lines = _stacked(title, _span_points(grid, headers, title, span))
        titles.append(rf"\multicolumn{{{len(span)}}}{{c}}{{{_stack(lines)}}}")
        if title:
            rules += rf"\cmidrule(lr){{{start}-{start + len(span) - 1}}}"
        start, height = start + len(span), max(height, len(lines))
    return Part([" & ".join(titles) + r" \\", rules], height + 0.5) if rules else Part([], 0)


def _block_points(grid: Grid, headers: list[list[str]], block: list[int]) -> float:
    """All but the labels, with a point for the last mark's overhang."""
    spans = (_span_points(grid, headers, *each) + 2 * PADDING for each in group_spans(grid, block))
    return PADDING + sum(spans) + 1


def _span_points(grid: Grid, headers: list[list[str]], title: str, span: list[int]) -> float:
    columns = [max(_cells_points(grid, index), *map(_points, headers[index])) for index in span]
    return max(sum(columns) + 2 * PADDING * (len(span) - 1), min(_points(title), WIDEST_HEADER))


def _narrowest(grid: Grid, index: int) -> float:
    """The width to which a column's header can be stacked without breaking a word."""
    word = max(map(_points, grid.headers[index].split()), default=0)
    return max(_cells_points(grid, index), min(word, WIDEST_HEADER))


def _cells_points(grid: Grid, index: int) -> float:
    def points(cell: Cell) -> float:
        # A hyphen is set as a minus, which is as wide as a plus.
        mean = _points(cell.text.replace("-", "+")) * (_BOLD if cell.is_best else 1)
        return mean + (_points(f" +{cell.deviation}") * _DEVIATION if cell.deviation else 0)

    return max((points(cells[index]) for _, cells in grid.lines), default=0)


def _points(text: str) -> float:
    return SIZE * sum(
        _EMS.get(each, _OTHER_EM) for character in printable(text) for each in _spelt(character)
    )


def _pieces(text: str, room: float) -> Iterator[str]:
    """What may stand on different lines: words and a label's parts, and letters where those are too long."""
    for piece in re.split(r"(?<=[ ,/_])|(?=[\[+])", text):
        if _points(piece) > room:
            yield from piece
        elif piece:
            yield piece


def _stacked(text: str, room: float) -> list[str]:
    lines = [""]
    for piece in _pieces(text, room + _points(" ")):
        if lines[-1] and _points((lines[-1] + piece).rstrip()) > room:
            lines.append("")
        lines[-1] += piece
    return [line.strip() for line in lines]


def _stack(lines: list[str]) -> str:
    text = r"\\".join(map(_text, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}l@{{}}}}{text}\end{{tabular}}" if len(lines) > 1 else text


def _prose(text: str, room: float) -> str:
    words = printable(text).split(" ")
    return " ".join(
        BREAK.join(map(_text, _pieces(word, room / 2))) if _points(word) > room / 2 else _text(word)
        for word in words
    )


def _cell(cell: Cell) -> str:
    text = _text(cell.text).replace("{-}", "$-$")
    text = rf"\textbf{{{text}}}" if cell.is_best else text
    if cell.deviation:
        text += rf"{{\fontsize{{5}}{{6}}\selectfont$\,\pm${cell.deviation}}}"
    if cell.mark:
        text += rf"\rlap{{\textsuperscript{{{_text(cell.mark)}}}}}"
    return text


def _text(text: str) -> str:
    escaped = "".join(_ESCAPES.get(each, each) for character in printable(text) for each in _spelt(character))
    # A hyphen inside a word needs no guard, and reads better without one.
    escaped = re.sub(r"(?<=\w)\{([-'])\}(?=[\w ])", r"\1", escaped)
    # The rules of booktabs take an argument in parentheses.
    return "{}" + escaped if escaped.startswith("(") else escaped


def _spelt(character: str) -> str:
    """pdfLaTeX stops at most characters outside Latin-1's accented letters, so those are spelt out."""
    is_accented = ord(character) < 256 and unicodedata.normalize("NFD", character)[0].isascii()
    return character if character in _ESCAPES or is_accented else f"<U+{ord(character):04X}>"
