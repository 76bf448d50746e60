"""Gather a log's ratings, its users' sensitive attribute and its side tables, or say what is missing."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from harness.data.log import Log
from harness.data.rating_generator import plant_ratings
from harness.data.readers.chunks import quote
from harness.data.side_tables import Side, SideTable, find_side_table, read_side_table
from harness.errors import ImpossiblePairing, InputError
from harness.tasks.rating.settings import RatingSettings

MAX_CLASSES = 21
MAX_GROUPS = 32


@dataclass(frozen=True)
class Sources:
    events: pd.DataFrame
    """Those with a rating and a user whose attribute is known."""
    users: SideTable
    items: SideTable
    """Both tables have a row for each id of the events, in sorted order."""
    attribute: str
    """The column of `users`."""
    left_out: dict[str, int]
    items_without_row: int
    fingerprint: str


def gather(log: Log, settings: RatingSettings) -> Sources:
    users = items = None
    if log.generated and "rating" not in log.events:
        log, users, items = plant_ratings(log)
    if "rating" not in log.events or log.events["rating"].isna().all():
        raise ImpossiblePairing(
            f"{log.name} has no ratings to predict. "
            "If a column holds them, name it with --columns rating=NAME."
        )
    users = _read(log, "user", settings.user_table, settings) or users
    if users is None:
        raise ImpossiblePairing(
            f"{log.name} has no user table, so its users' {quote(settings.attribute)} is unknown. "
            "Put users.csv beside the log, or name a table with --set user_table=PATH."
        )
    attribute = users.find_column(settings.attribute)
    if attribute is None:
        raise ImpossiblePairing(
            f"{users.name} has no column {quote(settings.attribute)}. "
            f"Name one of {quote(list(users.cells))} with --set attribute=NAME."
        )
    events, left_out = _usable_events(log, users, attribute)
    user_ids, item_ids = (
        pd.Index(events[side].unique()).astype(str).sort_values() for side in ("user", "item")
    )
    users = replace(users.for_ids(user_ids), categories=(*users.categories, attribute))
    _check_counts(log.name, events["rating"].nunique(), users.cells[attribute].nunique(), attribute)

    items = _read(log, "item", settings.item_table, settings) or items
    items = items or SideTable("no item table", pd.DataFrame(index=item_ids))
    _require_shared_ids(item_ids, items, "item")
    without_row = len(item_ids.difference(items.cells.index))
    items = items.for_ids(item_ids)
    return Sources(events, users, items, attribute, left_out, without_row, _fingerprint(log, users, items))


def _read(log: Log, side: Side, given: str | None, settings: RatingSettings) -> SideTable | None:
    try:
        path = Path(given).expanduser() if given else find_side_table(log.folder, side)
        return read_side_table(path, side, settings.table_encoding, settings.attribute) if path else None
    except OSError as error:
        raise InputError(f"Cannot read the {side} table of {log.name}: {error}") from None


def _usable_events(log: Log, users: SideTable, attribute: str) -> tuple[pd.DataFrame, dict[str, int]]:
    _require_shared_ids(pd.Index(log.events["user"]), users, "user")
    is_rated = log.events["rating"].notna()
    has_group = log.events["user"].isin(users.cells.index[users.cells[attribute] != ""])
    counts = {"no rating": (~is_rated).sum(), "user without the attribute": (is_rated & ~has_group).sum()}
    return log.events[is_rated & has_group], {why: int(count) for why, count in counts.items() if count}


def _require_shared_ids(ids: pd.Index, table: SideTable, side: Side) -> None:
    if not ids.isin(table.cells.index).any():
        raise InputError(
            f"{table.name} describes none of the log's {side}s: the log has ids such as {quote(ids[0])}, "
            f"and the table {quote(list(table.cells.index[:3]))}. Name its column of ids {side}, "
            f"or choose another table with --set {side}_table=PATH."
        )


def _check_counts(name: str, classes: int, groups: int, attribute: str) -> None:
    if not 2 <= groups <= MAX_GROUPS:
        raise ImpossiblePairing(
            f"The users of {name} have {groups:,} distinct values of {quote(attribute)}, and a gap needs "
            f"2 to {MAX_GROUPS} groups. Regroup them in the user table, or choose another column with "
            "--set attribute=NAME."
        )
    if not 2 <= classes <= MAX_CLASSES:
        raise ImpossiblePairing(
            f"{name} has {classes:,} distinct ratings, and the rating task needs 2 to {MAX_CLASSES} classes. "
            + ("Round them to a coarser scale." if classes > 1 else "Keep ratings of several values.")
        )


def _fingerprint(log: Log, *tables: SideTable) -> str:
    digest = hashlib.sha256(log.fingerprint.encode())
    for table in tables:
        digest.update(repr((list(table.cells), table.categories, table.unused)).encode())
        digest.update(pd.util.hash_pandas_object(table.cells).to_numpy().tobytes())
    return digest.hexdigest()[:16]
