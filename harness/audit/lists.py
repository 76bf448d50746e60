"""Read a file of top-k lists."""

import ast
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from harness.data.names import ROLE_NAMES, normalise_name
from harness.data.readers.cells import Cells, quote
from harness.data.readers.columns import ABSENT, find_columns
from harness.data.readers.folders import format_suffix
from harness.data.readers.tables import open_table
from harness.data.spec import ReadSettings, parse_columns
from harness.errors import InputError

ENTRY = ["period", "user", "item"]
USUAL_NAMES = {
    "user": ROLE_NAMES["user"],
    "item": (*ROLE_NAMES["item"], "items", "itemids", "recommendations", "recs"),
    "rank": ("rank", "position", "pos", "order"),
    "score": ("score", "prediction", "probability"),
    "period": ("period",),
}
_SYSTEM_NAME = re.compile("(algorithm|algo|model|method|system|recommender|variant|run|arm|seed)(name)?")
_ID_IN_LIST = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,;|]+""")


def read_lists(
    source: Any, catalogue: pd.Series, columns: str | None = None, encoding: str | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """`period`, `user` and `item`, best first within each list, and notes on how the file was read."""
    cells, unused = _read_columns(source, columns, encoding)
    users, items, notes = cells["user"], cells["item"], []
    users.refuse(users.is_empty, "is no user.")
    lists = pa.table({"user": users.text, "item": items.text}).to_pandas().assign(period=0)
    if "period" in cells and len(cells["period"].text.unique()) > 1:
        lists["period"] = periods = cells["period"].floats(problem := "is not the number of a test period.")
        cells["period"].refuse(periods != periods.round(), problem)
    order = next((role for role in ("rank", "score") if role in cells), None)
    # An id may hold spaces or commas too, but then the log has it.
    are_lists = items.matches(r"(?s)\[.*|.*[\s,;|].*") & ~lists["item"].isin(catalogue.unique())
    if not order and are_lists.sum() > (~items.is_empty).sum() / 2:
        _require_one_system(lists.assign(list="whole"), unused, "list", users)
        lists["item"] = [_split_list(text, items, row) for row, text in enumerate(lists["item"])]
        if empty := int((lists["item"].map(len) == 0).sum()):
            notes.append(f"{empty:,} of the {len(lists):,} lists are empty, and are left out.")
        lists = lists.explode("item").dropna()
    elif order:
        lists[order] = numbers = cells[order].floats(problem := f"is not a number, as a {order} must be.")
        cells[order].refuse(np.isnan(numbers), problem)
        _require_one_system(lists, unused, "rank" if order == "rank" else None, users)
        lists = lists.sort_values(order, ascending=order == "rank", kind="stable")
    else:
        _require_one_system(lists, unused, None, users)
        notes.append("The lists have no rank or score column, so each is taken in row order.")
    items.refuse(np.isin(np.arange(len(items.numbers)), lists.index[lists["item"] == ""]), "is no item.")
    if lists.empty:
        raise InputError("The lists have no rows with an item.")
    if repeats := int(lists.duplicated(ENTRY).sum()):
        notes.append(f"{repeats:,} entries repeat an item in one list and are left out.")
    lists = lists.drop_duplicates(ENTRY)[ENTRY].astype({"period": int, "user": str, "item": str})
    return lists.reset_index(drop=True), notes


def _read_columns(
    source: Any, columns: str | None, encoding: str | None
) -> tuple[dict[str, Cells], pd.DataFrame]:
    """The cells of each role, and the other columns."""
    try:
        chosen = parse_columns(columns, USUAL_NAMES)
    except ValueError:
        raise InputError(f"--list-columns takes user=A,item=B,rank=C or score=C, not {columns!r}.") from None
    source = source if isinstance(source, pd.DataFrame) else Path(source).expanduser()
    settings = ReadSettings.parse({"encoding": encoding}, "the lists")
    table = open_table(source, settings, [*chosen.values(), *USUAL_NAMES["item"]], "--list-encoding ")
    by_score = {"rank": ABSENT} if "score" in chosen else {}
    found = find_columns(table, USUAL_NAMES, by_score | chosen, "--list-columns")
    if not (chosen or found.keys() & {"rank", "score"}) and sum(map(bool, table.names)) > len(found):
        raise InputError(
            f"One of the columns of {table.label}, {quote(table.names)}, may give the order. Name it with "
            "--list-columns rank=NAME or score=NAME, or name just user=A,item=B to take the row order."
        )
    rows, place = table.to_frame(), f"{table.label}, line"
    texts = {role: pa.array(rows.iloc[:, p].to_numpy(), pa.string()) for role, p in found.items()}
    unused = rows.iloc[:, [p for p in range(rows.shape[1]) if p not in found.values()]].reset_index(drop=True)
    return {role: Cells(text, rows.index.to_numpy(), place) for role, text in texts.items()}, unused


def exported_split(source: Any) -> dict[str, Any]:
    """The split settings that `--keep-outputs` stored in a lists file; empty for any other file."""
    attrs = {}
    if isinstance(source, pd.DataFrame):
        attrs = source.attrs
    elif format_suffix(path := Path(source).expanduser()) == ".parquet" and path.is_file():
        attrs = json.loads((pq.read_schema(path).metadata or {}).get(b"PANDAS_ATTRS", b"{}"))
    # Formats 1 and 2 dropped the repeats without saying so.
    return {"repeats": "drop"} | attrs["split"] if "split" in attrs else {}


def _require_one_system(lists: pd.DataFrame, unused: pd.DataFrame, place: str | None, users: Cells) -> None:
    """Two systems' lists would be merged. `place` is a column that must not repeat within a list."""
    owner = [lists["period"], lists["user"]]
    # Where a place or an item occurs twice, a column that tells the two apart names the system.
    distinct = lists.drop_duplicates() if place else lists
    repeats = distinct[distinct.duplicated(["period", "user", place or "item"])]
    apart = [
        values
        for name, values in unused.items()
        if values.groupby(owner).nunique().max() > 1
        and (
            (_SYSTEM_NAME.fullmatch(normalise_name(name)) and (len(repeats) or not place))
            or (len(repeats) and _tells_apart(lists, values, place or "item"))
        )
    ]
    if apart:
        system = min(apart, key=pd.Series.nunique)
        raise InputError(
            f"The lists hold more than one list a user, told apart by the column {system.name!r} "
            f"({quote(list(system.unique()[:3]))}). Audit one system at a time, or drop "
            "the column if it means something else."
        )
    if place and len(repeats):
        what = f"rank {repeats['rank'].iloc[0]:g}" if place == "rank" else "a list"
        raise InputError(
            f"{users.describe(repeats.index[0])} has {what} twice. Keep one list a user, "
            "or order tied items by a score with --list-columns score=NAME."
        )


def _tells_apart(lists: pd.DataFrame, values: pd.Series, place: str) -> bool:
    """Whether the column splits the rows into a few whole lists, as a title or a time would not."""
    entries = lists.assign(system=values)
    has_repeats = entries.drop_duplicates().duplicated(["period", "user", place, "system"]).any()
    return not has_repeats and (place == "list" or entries.groupby(["user", "system"]).size().mean() > 1.5)


def _split_list(text: str, cells: Cells, row: int) -> list[str]:
    """A list as JSON, Python or NumPy writes it, or ids with only a separator between them."""
    with suppress(ValueError, SyntaxError, RecursionError):
        if text.startswith('["'):
            ids = json.loads(text, parse_int=str, parse_float=str)
        else:
            words = _ID_IN_LIST.findall(text[1:-1] if text[:1] + text[-1:] == "[]" else text)
            ids = [ast.literal_eval(word) if word[0] in "'\"" else word for word in words]
            # A word with a bracket comes from pairs of an item and its score, and dots from a cut list.
            ids += [None for word in words if word[0] not in "'\"" and re.search(r"[][(){}]|^\.\.\.$", word)]
        if all(isinstance(each, str) and each for each in ids):
            return ids
    raise InputError(f"{cells.describe(row)} is not a whole list of item ids, such as [7, 12] or 7 12.")
