"""Read a file of top-k lists, or of scored candidates."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from harness.audit.layouts import SCORE_NAMES, from_list_cells, from_rank_columns, holds_lists, rank_columns
from harness.data.names import ROLE_NAMES, normalise_name
from harness.data.readers.cells import Cells, Table, quote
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
    "score": SCORE_NAMES,
    "distance": ("distance", "dist", "distances"),
    "period": ("period",),
}
ORDERS = ("rank", "score", "distance")
PADDING_IDS = ("-1", "<pad>", "[PAD]")
MASK_FACTOR, MASK = 100, -1e9
"""A negative score of this many times the size of every other one is a mask, if it recurs or is so low."""
FEWEST_ASCENTS = 8
_SYSTEM_NAME = re.compile("(algorithm|algo|model|method|system|recommender|variant|run|arm|seed)(name)?")


def read_lists(
    source: Any, catalogue: pd.Series, columns: str | None = None, encoding: str | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """`period`, `user`, `item` and `score`, best first within each list, and notes on how it was read.

    Users and items are categorical. A score is NaN where the file has none, and else higher is better.
    """
    try:
        chosen = parse_columns(columns, USUAL_NAMES)
    except ValueError:
        raise InputError(f"--list-columns takes user=A,item=B,rank=C or score=C, not {columns!r}.") from None
    source = source if isinstance(source, pd.DataFrame) else Path(source).expanduser()
    settings = ReadSettings.parse({"encoding": encoding}, "the lists")
    table = open_table(source, settings, [*chosen.values(), *USUAL_NAMES["item"]], "--list-encoding ")
    known, notes = pd.Index(catalogue.unique()), list[str]()
    cells, unused = _read_places(table, chosen, known, notes)
    lists = _as_frame(cells)
    if lists.empty:
        raise InputError("The lists have no rows with an item.")
    if unused is not None:
        _require_one_system(lists, unused, "rank" if "rank" in lists else None, cells["user"])
    lists = _without_padding(lists, known, notes)
    if "score" in cells and not ("rank" in cells or "score" in chosen):
        _question_ascending_scores(lists, table)
    if chosen.get("score", "").lower() == ABSENT and "score" in cells:
        lists = lists.assign(score=np.nan)
    elif cells.keys() & set(ORDERS):
        order = lists["rank"] if "rank" in lists else -lists["score"]
        lists = lists.iloc[np.lexsort((order, lists["user"].cat.codes))]
    elif unused is not None:
        notes.append("The lists have no rank or score column, so each is taken in row order.")
    if (repeats := lists.duplicated(ENTRY)).any():
        notes.append(f"{repeats.sum():,} entries repeat an item in one list and are left out.")
    return lists.loc[~repeats, [*ENTRY, "score"]].reset_index(drop=True), notes


def _read_places(
    table: Table, chosen: dict[str, str], known: pd.Index, notes: list[str]
) -> tuple[dict[str, Cells], dict[str, Cells] | None]:
    """By role, a cell for each place. If that is also the file's layout, the other columns by name."""
    named = {normalise_name(name) for name in table.names} & set(USUAL_NAMES["item"])
    wide = {} if named or "item" in chosen or not table.has_header else rank_columns(table.names)
    others = {role: ABSENT for role in ORDERS} if chosen.keys() & set(ORDERS) else {}
    # Scores inside a list's cells have no column, so `score=score` only says how to read them.
    if chosen.get("score") == "score" and "score" not in map(normalise_name, table.names):
        chosen = chosen | {"score": ABSENT}
    first_rank = {"item": str(table.names[wide["item"][0]])} if wide else {}
    found = find_columns(table, USUAL_NAMES, others | first_rank | chosen, "--list-columns")
    if not (chosen or wide or found.keys() & set(ORDERS)) and sum(map(bool, table.names)) > len(found):
        raise InputError(
            f"One of the columns of {table.label}, {quote(table.names)}, may give the order. Name it with "
            "--list-columns rank=NAME or score=NAME, or name just user=A,item=B to take the row order."
        )
    whole = table.whole(range(len(table.names)))
    cells = {role: whole[position] for role, position in found.items()}
    used = {*found.values(), *(position for each in wide.values() for position in each)}
    unused = {table.names[p]: column for p, column in enumerate(whole) if p not in used}
    cells["user"].refuse(cells["user"].is_empty, "is no user.")
    if wide:
        rows, places = from_rank_columns({role: [whole[p] for p in each] for role, each in wide.items()})
    elif "rank" not in cells and holds_lists(cells["item"], known):
        rows, places = from_list_cells(cells["item"], set(known))
        for role in cells.keys() & set(ORDERS):
            score_rows, scores = from_list_cells(cells[role], ())
            lengths = [np.bincount(each, minlength=len(whole[0].numbers)) for each in (rows, score_rows)]
            cells[role].refuse(lengths[0] != lengths[1], f"does not have one {role} for each item.")
            places[role] = scores["item"]
    else:
        return cells, unused
    owners: dict[str, Cells] = {role: cells[role] for role in ("user", "period") if role in cells}
    if (by_row := _as_frame(owners)).duplicated().any():
        by_row = by_row.assign(list="whole", item=cells["item"].text.to_pandas())
        _require_one_system(by_row, unused, "list", cells["user"])
    if empty := len(whole[0].numbers) - len(np.unique(rows)):
        notes.append(f"{empty:,} of the {len(whole[0].numbers):,} lists are empty, and are left out.")
    return {role: each.take(rows) for role, each in owners.items()} | places, None


def _as_frame(cells: dict[str, Cells]) -> pd.DataFrame:
    ids = {
        role: cells[role].text.dictionary_encode().to_pandas() for role in ("user", "item") if role in cells
    }
    lists = pd.DataFrame(ids).assign(period=0, score=np.nan)
    if "item" in cells:
        cells["item"].refuse(cells["item"].is_empty, "is no item.")
    if "period" in cells and len(cells["period"].text.unique()) > 1:
        periods = cells["period"].floats(problem := "is not the number of a test period.")
        cells["period"].refuse(periods != periods.round(), problem)
        lists["period"] = periods.astype(int)
    given = [role for role in ORDERS if role in cells]
    for role in given[:1]:
        numbers = cells[role].floats(problem := f"is not a number, as a {role} must be.")
        cells[role].refuse(np.isnan(numbers), problem)
        lists["rank" if role == "rank" else "score"] = -numbers if role == "distance" else numbers
    if given[:2] == ["rank", "score"]:
        with suppress(InputError):  # The ranks give the order, whatever stands beside them.
            lists["score"] = cells["score"].floats("")
    return lists


def _without_padding(lists: pd.DataFrame, known: pd.Index, notes: list[str]) -> pd.DataFrame:
    scores = lists["score"].to_numpy()
    finite = scores[np.isfinite(scores)]
    lowest = finite.min(initial=0)
    is_padding = (scores == -np.inf) | lists["item"].isin(pd.Index(PADDING_IDS).difference(known))
    others = finite[finite > lowest]
    is_far = len(others) and lowest < -MASK_FACTOR * np.abs(others).max(initial=1)
    if is_far and (lowest <= MASK or len(finite) - len(others) > 1):
        is_padding |= scores == lowest
    if is_padding.all():
        raise InputError("Every item of the lists is masked by its score.")
    if is_padding.any():
        notes.append(f"{is_padding.sum():,} places are masked or only pad a list, and are left out.")
    return lists[~is_padding] if is_padding.any() else lists


def _question_ascending_scores(lists: pd.DataFrame, table: Table) -> None:
    """A file is usually written best first, so these may be distances."""
    steps = lists.groupby(["period", "user"], observed=True, sort=False)["score"].diff()
    if (steps > 0).sum() >= FEWEST_ASCENTS and not (steps < 0).any():
        name = next((each for each in table.names if normalise_name(each) in SCORE_NAMES), "score")
        raise InputError(
            f"Every user's scores rise from one place to the next in {table.label}, so they may be "
            f"distances. If the first place is the best, pass --list-columns score={ABSENT}. If the "
            f"highest score is, pass --list-columns score={name}."
        )


def exported_split(source: Any) -> dict[str, Any]:
    """The split settings that `--keep-outputs` stored in a lists file; empty for any other file."""
    attrs = {}
    if isinstance(source, pd.DataFrame):
        attrs = source.attrs
    elif format_suffix(path := Path(source).expanduser()) == ".parquet" and path.is_file():
        attrs = json.loads((pq.read_schema(path).metadata or {}).get(b"PANDAS_ATTRS", b"{}"))
    # Formats 1 and 2 dropped the repeats without saying so.
    return {"repeats": "drop"} | attrs["split"] if "split" in attrs else {}


def _require_one_system(
    lists: pd.DataFrame, unused: dict[str, Cells], place: str | None, users: Cells
) -> None:
    """Two systems' lists would be merged. `place` is a column that must not repeat within a list."""
    owner = [lists["period"], lists["user"]]
    # Where a place or an item occurs twice, a column that tells the two apart names the system.
    if not (unused or place):
        return
    distinct = lists.drop(columns="score").drop_duplicates() if place else lists
    repeats = distinct[distinct.duplicated(["period", "user", place or "item"])]
    apart = []
    for name, column in unused.items():
        is_named = _SYSTEM_NAME.fullmatch(normalise_name(name)) and (len(repeats) or not place)
        if is_named or len(repeats):
            values = column.text.to_pandas().rename(name)
            varies = values.groupby(owner).nunique().max() > 1
            if varies and (is_named or _tells_apart(lists, values, place or "item")):
                apart.append(values)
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
    entries = lists.drop(columns="score").assign(system=values)
    has_repeats = entries.drop_duplicates().duplicated(["period", "user", place, "system"]).any()
    return not has_repeats and (place == "list" or entries.groupby(["user", "system"]).size().mean() > 1.5)
