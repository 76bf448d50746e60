"""Print plain frames. A user's text is never read as markup."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Column, Table

from harness.messages import printable

if TYPE_CHECKING:
    import pandas as pd


def print_frame(frame: pd.DataFrame, title: str | None = None) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    columns = (
        Column(str(name), overflow="fold", justify="right" if frame[name].dtype.kind in "if" else "left")
        for name in frame
    )
    table = Table(*columns, box=None, pad_edge=False)
    for line in frame.itertuples(index=False):
        table.add_row(*map(_text, line))
    if title:
        console.print(_text(title), style="bold")
    console.print(table)
    console.print()


def _text(value: Any) -> str:
    if isinstance(value, float):
        digits = ".0f" if abs(value) >= 1000 else ".4g"
        return "-" if value != value else format(value, digits)
    return printable(str(value))
