"""Read a file of top-k lists."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from harness.data.names import ROLE_NAMES, normalise_name
from harness.data.readers.chunks import quote
from harness.data.readers.tables import format_suffix, read_table
from harness.errors import InputError

ENTRY = ["period", "user", "item"]
USUAL_NAMES = {
    "user": ROLE_NAMES["user"],
    "item": (*ROLE_NAMES["item"], "items", "recommendations", "recs"),
    "rank": ("rank", "position", "pos", "order"),
    "score": ("score", "prediction", "probability"),
    "period": ("period",),
}
SYSTEM_NAMES = (
    "algorithm",
    "algo",
    "model",
    "method",
    "system",
    "recommender",
    "variant",
    "run",
    "arm",
    "seed",
)


def read_lists(source: Any, columns: str | None = None) -> tuple[pd.DataFrame, list[str]]:
    """`period`, `user` and `item`, best first within each list, and notes on how the file was read."""
    label = "the lists" if isinstance(source, pd.DataFrame) else str(source)
    if isinstance(source, pd.DataFrame):
        table = source.map(
            lambda cell: json.dumps(list(map(str, cell))) if pd.api.types.is_list_like(cell) else cell
        )
        table = table.convert_dtypes().astype("string").fillna("").set_axis(range(1, len(table) + 1))
    else:
        table = read_table(Path(source).expanduser(), expected=_parse_columns(columns).values())
    found = _find_columns(list(map(str, table.columns)), _parse_columns(columns), label)
    lists = pd.DataFrame(
        {role: table.iloc[:, place].to_numpy() for role, place in found.items()}, table.index
    )
    if lists.empty:
        raise InputError(f"{label} has no rows.")
    unused = table.iloc[:, [place for place in range(table.shape[1]) if place not in found.values()]]
    notes = []
    periods = lists["period"] if "period" in lists and lists["period"].nunique() > 1 else "0"
    lists["period"] = pd.to_numeric(periods, errors="coerce")
    is_bad = lists["period"].isna() | (lists["period"] % 1 != 0)
    _refuse_first(lists.assign(period=periods), is_bad, "period", label, "is not the number of a test period")
    if order := next((role for role in ("rank", "score") if role in lists), None):
        numbers = pd.to_numeric(lists[order], errors="coerce")
        _refuse_first(lists, numbers.isna(), order, label, "is not a number")
        _require_one_system(
            lists.assign(**{order: numbers}), unused, "rank" if order == "rank" else None, label
        )
        lists = lists.loc[numbers.sort_values(ascending=order == "rank", kind="stable").index]
    elif lists["item"].str.fullmatch(r"\[.*\]").all():
        _require_one_system(lists.assign(list="whole"), unused, "list", label)
        lists = (
            lists.assign(item=lists["item"].map(lambda cell: _parse_array(cell, label)))
            .explode("item")
            .dropna()
        )
    else:
        _require_one_system(lists, unused, None, label)
        notes.append("The lists have no rank or score column, so each is taken in row order.")
    for role in ("user", "item"):
        _refuse_first(lists, lists[role] == "", role, label, "is empty")
    if repeats := int(lists.duplicated(ENTRY).sum()):
        notes.append(f"{repeats:,} entries repeat an item in one list and are left out.")
    lists = lists.drop_duplicates(ENTRY)[ENTRY].astype({"period": int, "user": str, "item": str})
    return lists.reset_index(drop=True), notes


def exported_split(source: Any) -> dict[str, Any]:
    """The split settings that `--keep-outputs` stored in a lists file; empty for any other file."""
    if isinstance(source, pd.DataFrame):
        return source.attrs.get("split", {})
    path = Path(source).expanduser()
    if format_suffix(path) != ".parquet":
        return {}
    return json.loads((pq.read_schema(path).metadata or {}).get(b"PANDAS_ATTRS", b"{}")).get("split", {})


def _require_one_system(lists: pd.DataFrame, unused: pd.DataFrame, place: str | None, label: str) -> None:
    """Two systems' lists would be merged. `place` is a column that must not repeat within a list."""
    owner = [lists["period"], lists["user"]]
    # Where a place or an item occurs twice, a column that tells the two apart names the system.
    distinct = lists.drop_duplicates() if place else lists
    repeats = distinct[distinct.duplicated(["period", "user", place or "item"])]
    apart = [
        name
        for position, name in enumerate(unused.columns)
        if (values := unused.iloc[:, position]).groupby(owner).nunique().max() > 1
        and (
            (normalise_name(str(name)).removesuffix("name") in SYSTEM_NAMES and (len(repeats) or not place))
            or (len(repeats) and _tells_apart(lists, values, place or "item"))
        )
    ]
    if apart:
        apart.sort(key=lambda name: unused[name].nunique())
        raise InputError(
            f"{label} holds more than one list a user, told apart by the column {apart[0]!r} "
            f"({quote(list(unused[apart[0]].unique()[:3]))}). Audit one system at a time, or drop "
            "the column if it means something else."
        )
    if place and len(repeats):
        row = repeats.iloc[0]
        what = f"rank {row['rank']:g}" if place == "rank" else "a list"
        raise InputError(
            f"{label}, line {row.name}: user {row['user']!r} has {what} twice. Keep one list a user, "
            "or order tied items by a score with --list-columns score=NAME."
        )


def _tells_apart(lists: pd.DataFrame, values: pd.Series, place: str) -> bool:
    """Whether the column splits the rows into a few whole lists, as a title or a time would not."""
    entries = lists.assign(system=values)
    has_repeats = entries.drop_duplicates().duplicated(["period", "user", place, "system"]).any()
    return not has_repeats and (place == "list" or entries.groupby(["user", "system"]).size().mean() > 1.5)


def _parse_columns(text: str | None) -> dict[str, str]:
    pairs = [part.partition("=") for part in text.split(",")] if text else []
    if any(role.strip() not in USUAL_NAMES or not name for role, _, name in pairs):
        raise InputError(f"--list-columns takes user=A,item=B and rank=C or score=C, not {text!r}.")
    return {role.strip(): name.strip() for role, _, name in pairs}


def _find_columns(header: list[str], chosen: dict[str, str], label: str) -> dict[str, int]:
    names, found = [normalise_name(name) for name in header], {}
    for role, usual in USUAL_NAMES.items():
        if role == "rank" and "score" in chosen and "rank" not in chosen:
            continue
        wanted = [normalise_name(chosen[role])] if role in chosen else usual
        places = [place for place, name in enumerate(names) if name in wanted]
        if len(places) == 1:
            found[role] = places[0]
        elif places or role in ("user", "item", *chosen):
            raise InputError(
                f"{label} has {'more than one' if places else 'no'} {role} column among {', '.join(header)}. "
                "Give it a header, or name the columns, as in --list-columns user=A,item=B,rank=C."
            )
    if not found.keys() & {"rank", "score"} and len(header) > len(found) and not chosen:
        raise InputError(
            f"One of the columns of {label} ({', '.join(header)}) may give the order. Name it with "
            "--list-columns rank=NAME or score=NAME, or name just user=A,item=B to take the row order."
        )
    return found


def _parse_array(cell: str, label: str) -> list[str]:
    try:
        return [str(item) for item in json.loads(cell)]
    except ValueError:
        raise InputError(f"{label}: {cell[:60]!r} is not a JSON array of item ids.") from None


def _refuse_first(lists: pd.DataFrame, bad: pd.Series, role: str, label: str, problem: str) -> None:
    if bad.any():
        row = lists[bad].iloc[0]
        raise InputError(f"{label}, line {row.name}: the {role} {row[role]!r} {problem}.")
