"""JSON, CSV, Markdown and LaTeX. A name stays text in each of them."""

import json
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import pandas as pd

from harness.reporting.stats.comparisons import TOP_MARK
from harness.reporting.tables.grids import DASH, Cell, Grid, Section
from harness.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_LATEX = {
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
    DASH: "--",
}


def frame_records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def frame_json(frame: pd.DataFrame) -> str:
    return json.dumps(frame_records(frame), indent=2) + "\n"


def frame_csv(frame: pd.DataFrame) -> str:
    return frame.map(_not_a_formula).to_csv(index=False, lineterminator="\n")


def markdown(sections: Iterable[Section]) -> str:
    blocks = []
    for section in sections:
        blocks.append(f"## {_markdown_text(section.title)}")
        for grid in section.grids:
            lines = [
                [_markdown_text(header) for header in ("Model", *grid.headers)],
                ["---"] * (1 + len(grid.headers)),
                *([_markdown_text(label), *map(_markdown_cell, cells)] for label, cells in grid.lines),
            ]
            blocks += [_markdown_text(grid.caption), "\n".join(f"| {' | '.join(line)} |" for line in lines)]
        blocks.append("\n".join(f"- {_markdown_text(note)}" for note in section.notes))
    return "\n\n".join(blocks) + "\n"


def latex(sections: Iterable[Section]) -> str:
    """One float a section, for a document that loads booktabs."""
    lines = [r"% Needs \usepackage{booktabs}."]
    for section in sections:
        lines += [r"\begin{table*}", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}"]
        lines.append(rf"\caption{{{_latex_text(section.title)}.}}")
        for grid in section.grids:
            lines += _tabular(grid)
        lines += [r"\begin{minipage}{\linewidth}\scriptsize", *map(_latex_text, section.notes)]
        lines += [r"\end{minipage}", r"\end{table*}"]
    return "\n".join(lines) + "\n"


def _not_a_formula(value: Any) -> Any:
    """A spreadsheet shows a cell that starts with an apostrophe as text."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", printable(text))


def _markdown_cell(cell: Cell) -> str:
    text = _markdown_text(cell.text)
    text = f"**{text}**" if cell.mark == TOP_MARK else text
    return text + (cell.deviation and f" ± {cell.deviation}") + _markdown_text(cell.mark)


def _tabular(grid: Grid) -> list[str]:
    body = [[_latex_text(label), *map(_latex_cell, cells)] for label, cells in grid.lines]
    return [
        rf"\par\smallskip {_latex_text(grid.caption)}\par\smallskip",
        rf"\begin{{tabular}}{{l{'l' * len(grid.headers)}}}",
        r"\toprule",
        " & ".join(map(_latex_text, ["Model", *grid.headers])) + r" \\",
        r"\midrule",
        *(" & ".join(line) + r" \\" for line in body),
        r"\bottomrule",
        r"\end{tabular}\par\smallskip",
    ]


def _latex_cell(cell: Cell) -> str:
    text = _latex_text(cell.text).replace("{-}", "$-$")
    text = rf"\textbf{{{text}}}" if cell.mark == TOP_MARK else text
    deviation = cell.deviation and rf"{{\tiny$\,\pm${cell.deviation}}}"
    return text + deviation + (cell.mark and rf"\rlap{{\textsuperscript{{{cell.mark}}}}}")


def _latex_text(text: str) -> str:
    escaped = "".join(map(_latex_character, printable(text)))
    # A hyphen inside a word needs no guard, and reads better without one.
    escaped = re.sub(r"(?<=\w)\{([-'])\}(?=[\w ])", r"\1", escaped)
    # The rules of booktabs take an argument in parentheses.
    return "{}" * escaped.startswith("(") + escaped


def _latex_character(character: str) -> str:
    """pdfLaTeX stops at most characters outside Latin-1's accented letters, so those are spelt out."""
    if character in _LATEX:
        return _LATEX[character]
    if character.isascii() or (ord(character) < 256 and unicodedata.normalize("NFD", character)[0].isascii()):
        return character
    return rf"\textless{{}}U+{ord(character):04X}\textgreater{{}}"
