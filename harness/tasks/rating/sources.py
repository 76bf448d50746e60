"""Gather a log's ratings, its users' sensitive attribute and its side tables, or say what is missing."""

import hashlib
from dataclasses import dataclass, replace

import pandas as pd

from harness.data.log import Log
from harness.data.rating_generator import plant_ratings
from harness.data.readers.cells import quote
from harness.data.side_tables import SideTable, side_table_of
from harness.errors import ImpossiblePairing
from harness.tasks.rating.task import RatingSettings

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
    if log.shared_vertices:
        raise ImpossiblePairing(
            f"{log.name} has one set of vertices, and ratings are predicted for users and items. "
            "Read it as those with --set vertices=separate."
        )
    if log.generated and "rating" not in log.events:
        log = plant_ratings(log)
    if "rating" not in log.events or log.events["rating"].isna().all():
        raise ImpossiblePairing(
            f"{log.name} has no ratings to predict. "
            "If a column holds them, name it with --columns rating=NAME."
        )
    users = side_table_of(log, "user", settings, settings.attribute)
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

    items = side_table_of(log, "item", settings)
    items = items or SideTable("no item table", pd.DataFrame(index=item_ids))
    items.require_some_of(item_ids, "item")
    without_row = len(item_ids.difference(items.cells.index))
    items = items.for_ids(item_ids)
    return Sources(events, users, items, attribute, left_out, without_row, _fingerprint(log, users, items))


def _usable_events(log: Log, users: SideTable, attribute: str) -> tuple[pd.DataFrame, dict[str, int]]:
    users.require_some_of(pd.Index(log.events["user"]), "user")
    is_rated = log.events["rating"].notna()
    has_group = log.events["user"].isin(users.cells.index[users.cells[attribute] != ""])
    counts = {"no rating": (~is_rated).sum(), "user without the attribute": (is_rated & ~has_group).sum()}
    return log.events[is_rated & has_group], {why: int(count) for why, count in counts.items() if count}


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
