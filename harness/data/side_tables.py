"""Find and read the tables that describe a log's users and items."""

from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from harness.data.generator import planted_table
from harness.data.grouping import Side
from harness.data.log import Log
from harness.data.names import ROLE_NAMES, normalise_name
from harness.data.readers.cells import quote
from harness.data.readers.folders import TABLES, format_suffix, without_workbooks
from harness.data.readers.tables import open_table
from harness.data.spec import TABLE_ENCODING, ReadSettings, TableSettings
from harness.errors import InputError

AGE_BRACKETS = (1, 18, 25, 35, 45, 50, 56)
"""MovieLens-1M's, each named by its lowest age."""
_GENRES_100K = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama"),
    *(
        "Fantasy",
        "Film-Noir",
        "Horror",
        "Musical",
        "Mystery",
        "Romance",
        "Sci-Fi",
        "Thriller",
        "War",
        "Western",
    ),
)
_STEMS = {"user": ("users",), "item": ("items", "movies")}
_MOVIELENS = {
    "u.user": ("|", ["user", "age", "gender", "occupation", "zip"]),
    "u.item": ("|", ["item", "title", "release", "video", "url", *_GENRES_100K]),
    "users.dat": ("::", ["user", "gender", "age", "occupation", "zip"]),
    "movies.dat": ("::", ["item", "title", "genres"]),
}


@dataclass(frozen=True)
class SideTable:
    name: str
    cells: pd.DataFrame
    """Text, indexed by id. An unknown value is empty."""
    categories: tuple[str, ...] = ()
    """Columns that hold categories, whatever their values look like."""
    unused: tuple[str, ...] = ()
    """Columns that are no features, though one may be the sensitive attribute."""

    def for_ids(self, ids: pd.Index) -> "SideTable":
        return replace(self, cells=self.cells.reindex(ids, fill_value=""))

    def find_column(self, name: str) -> str | None:
        """The column of that name, in any spelling, or else of its plural."""
        spellings = {normalise_name(column): column for column in reversed(self.cells.columns)}
        wanted = normalise_name(name)
        return name if name in self.cells else spellings.get(wanted, spellings.get(f"{wanted}s"))

    def require_some_of(self, ids: pd.Index, side: Side) -> None:
        if not ids.isin(self.cells.index).any():
            raise InputError(
                f"{self.name} describes none of the log's {side}s: the log has ids such as {quote(ids[0])}, "
                f"and the table {quote(list(self.cells.index[:3]))}. Name its column of ids {side}, "
                f"or choose another table with --set {side}_table=PATH."
            )


def side_table_of(log: Log, side: Side, settings: TableSettings, column: str = "") -> SideTable | None:
    """The table that the settings name, or else the log's own. `column` helps to find its header."""
    given = settings.user_table if side == "user" else settings.item_table
    try:
        path = Path(given).expanduser() if given else find_side_table(log.folder, side)
        if path:
            return read_side_table(path, side, settings.table_encoding, column)
    except OSError as error:
        raise InputError(f"Cannot read the {side} table of {log.name}: {error}") from None
    return SideTable(f"the generated {side} table", planted_table(log, side)) if log.generated else None


def find_side_table(folder: Path | None, side: Side) -> Path | None:
    """`users.*`, `items.*` or `movies.*`, or MovieLens-100K's and RecBole's `*.user` and `*.item`."""
    found = [
        path
        for path in sorted(folder.iterdir() if folder else ())
        if path.is_file()
        and not path.name.startswith(".")
        and (
            format_suffix(path) == f".{side}"
            or (path.name.lower().split(".")[0] in _STEMS[side] and format_suffix(path) in TABLES)
        )
    ]
    if len(found := without_workbooks(found)) > 1:
        raise InputError(
            f"{folder} holds several {side} tables: {quote([path.name for path in found])}. "
            f"Choose one with --set {side}_table=PATH."
        )
    return found[0] if found else None


def read_side_table(path: Path, side: Side, encoding: str | None = None, column: str = "") -> SideTable:
    sep, columns = _MOVIELENS.get(path.name, (None, []))
    if encoding is None and _is_older_movielens(path):
        encoding = "latin-1"
    reading = ReadSettings.parse({"sep": sep, "encoding": encoding}, f"the {side} table")
    table = open_table(path, reading, (column, "id", "title"), TABLE_ENCODING)
    rows = table.to_frame()
    if table.has_header:
        return SideTable(str(path), _by_id(rows, side, path))
    if rows.shape[1] != len(columns):
        raise InputError(f"{path} needs a header that names its columns, one of them {side}.")
    return _movielens_table(_by_id(rows.set_axis(columns, axis="columns"), side, path), path)


def _is_older_movielens(path: Path) -> bool:
    """MovieLens-100K or 1M. The `movies.dat` of 10M and of MovieTweetings has no such users beside it."""
    if path.name != "movies.dat":
        return path.name in _MOVIELENS
    if not (users := path.with_name("users.dat")).is_file():
        return False
    with users.open("rb") as lines:
        return len(lines.readline().split(b"::")) == len(_MOVIELENS[users.name][1])


def _movielens_table(cells: pd.DataFrame, path: Path) -> SideTable:
    """With the features that SP-AD uses."""
    if "url" in cells:
        flags = cells[list(_GENRES_100K)].to_numpy() == "1"
        cells = cells.assign(genres=["|".join(compress(_GENRES_100K, row)) for row in flags])
        return SideTable(str(path), cells, unused=("release", "video", "url", "genres"))
    if "age" not in cells:
        return SideTable(str(path), cells)
    ages = pd.to_numeric(cells["age"], errors="coerce")
    brackets = pd.cut(ages, [*AGE_BRACKETS, np.inf], right=False, labels=list(map(str, AGE_BRACKETS)))
    cells = cells.assign(age=brackets.cat.add_categories("").fillna("").astype(str))
    return SideTable(str(path), cells, categories=("gender", "occupation", "zip"), unused=("age",))


def _by_id(rows: pd.DataFrame, side: Side, path: Path) -> pd.DataFrame:
    if rows.columns.has_duplicates:
        repeated = rows.columns[rows.columns.duplicated()][0]
        raise InputError(f"{path} has two columns named {quote(repeated)}. Rename one.")
    spellings = {normalise_name(column): column for column in reversed(rows.columns)}
    # Beside a column of ids, `movie` or `username` is likely to hold a name.
    names = (*(name for name in ROLE_NAMES[side] if name.endswith("id")), side, "id")
    key = next(
        (spellings[name] for name in (*names, *ROLE_NAMES[side]) if name in spellings), rows.columns[0]
    )
    # A column without a name is the row number that pandas writes.
    rows = rows[[column for column in rows if column or column == key]].drop_duplicates()
    repeats = rows[rows[key].duplicated()]
    if len(repeats):
        raise InputError(
            f"{path}, line {repeats.index[0]}: {side} {quote(repeats[key].iloc[0])} already has a different "
            f"row. Keep one row for each value of {quote(key)}, or name the column of ids {side}."
        )
    return rows.set_index(key)
