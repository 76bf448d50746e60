"""Split a log's ratings, and turn them into the arrays that training and evaluation share."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from harness.data.features import encode_features, find_title
from harness.data.generator import plant_ratings
from harness.data.grouping import metric_labels
from harness.data.log import Log
from harness.data.names import normalise_name
from harness.data.readers.cells import quote
from harness.data.side_tables import SideTable, side_table_of
from harness.errors import ImpossiblePairing
from harness.tasks.base import Prepared, Selection, without_folder
from harness.tasks.facts import RatingFacts
from harness.tasks.rating.task import RatingSettings, RatingTask
from harness.tasks.rating.training_data import Period, Ratings, TrainingData, class_name
from harness.tasks.selection import find_goal

MAX_CLASSES = 21
MAX_GROUPS = 32
TRAIN, VALID, TEST = "train", "valid", "test"
TEST_SHARE = 0.2
VALID_SHARE = 0.1
"""Of the events that are not test events."""
PAPER_DATA, PAPER_FLOOR = "ml-100k", 0.40
FLOOR_MARGIN = 0.06
"""How far the paper's floor lies above the commonest rating's share of its data."""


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


def prepare(log: Log, settings: RatingSettings) -> Prepared:
    sources = gather(log, settings)
    user_ids, item_ids = sources.users.cells.index, sources.items.cells.index
    group_names, groups = np.unique(sources.users.cells[sources.attribute].to_numpy(), return_inverse=True)
    classes, labels = np.unique(sources.events["rating"].to_numpy(np.float64), return_inverse=True)
    events = sources.events.assign(
        user=user_ids.get_indexer(pd.Index(sources.events["user"])),
        item=item_ids.get_indexer(pd.Index(sources.events["item"])),
        label=labels,
    )
    parts = _split(events, settings.split_seed)
    for part, ratings in parts.items():
        if len(np.unique(groups[ratings.users])) < 2 or len(np.unique(ratings.labels)) < 2:
            raise ImpossiblePairing(
                f"The {part} set of {log.name} has {len(ratings.users):,} ratings, which do not cover two "
                "groups and two rating values. The rating task needs more ratings from each group."
            )
    if settings.accuracy_floor is None:
        settings = settings.model_copy(update={"accuracy_floor": _default_floor(log, parts[TRAIN])})

    users = encode_features(sources.users)
    items = encode_features(sources.items, find_title(sources.items), settings.titles)
    training = TrainingData(parts[TRAIN], users.matrix, items.matrix, groups, len(group_names), len(classes))
    facts = RatingFacts(
        generated=log.generated,
        published_as=log.published_as if normalise_name(sources.attribute) == "gender" else None,
        ready_made="part" in events,
        users=training.n_users,
        items=training.n_items,
        evaluated_users=len(np.unique(parts[TEST].users)),
        events={part: len(ratings.users) for part, ratings in parts.items()},
        left_out=sources.left_out,
        items_without_row=sources.items_without_row,
        user_features=users.matrix.shape[1],
        item_features=items.matrix.shape[1],
        user_columns=users.columns,
        item_columns=items.columns,
        classes=list(map(class_name, classes)),
        attribute=sources.attribute,
        group_sizes=dict(zip(group_names, np.bincount(groups).tolist(), strict=True)),
        group_labels=dict(zip(group_names, metric_labels(list(group_names)), strict=True)),
        missing_classes={
            part: _missing_classes(parts[part], groups, group_names, classes) for part in (VALID, TEST)
        },
        accuracy_floor=settings.accuracy_floor or 0,
    )
    ids = (user_ids.to_numpy(), item_ids.to_numpy())
    period = Period(
        training, parts[VALID], parts[TEST], *ids, classes, tuple(group_names), settings.split_seed
    )
    selection = Selection("eo_gap", "minimize", floor=("accuracy", settings.accuracy_floor or 0))
    recorded = {key: value for key, value in settings if value is not None}
    recorded |= {key: without_folder(recorded[key]) for key in recorded.keys() & {"user_table", "item_table"}}
    if settings.select:
        goal, source = find_goal(RatingTask(), settings.select, facts)
        selection = Selection(goal.name, goal.direction or "maximize", source)
        recorded["select"] = source.portable_request if source else goal.name
    return Prepared(
        task=RatingTask(),
        protocol=RatingTask.name,
        fingerprint=sources.fingerprint,
        settings=recorded,
        periods=(period,),
        facts=facts,
        accuracy_metric="accuracy",
        fairness_metric="eo_gap",
        selection=selection,
        tuned_for=selection.metric if settings.select else "accuracy",
        scopes=("",),
        reports_final_epoch=True,
    )


def _split(events: pd.DataFrame, seed: int) -> dict[str, Ratings]:
    """At random, whatever the order of the rows. A ready-made split keeps the parts that it has."""
    events = events.sort_values(["user", "item"])
    random = np.random.default_rng(seed)
    if "part" in events:
        parts = events["part"].to_numpy(object, copy=True)
    else:
        parts = np.full(len(events), TRAIN, dtype=object)
    for part, share in ((TEST, TEST_SHARE), (VALID, VALID_SHARE)):
        if part == TEST and "part" in events:
            continue
        if not (parts == part).any():
            left = np.flatnonzero(parts == TRAIN)
            parts[random.permutation(left)[: round(share * len(left))]] = part
    return {
        part: Ratings(
            *(events[column].to_numpy(np.int64)[parts == part] for column in ("user", "item", "label"))
        )
        for part in (TRAIN, VALID, TEST)
    }


def _default_floor(log: Log, train: Ratings) -> float:
    if log.published_as == PAPER_DATA:
        return PAPER_FLOOR
    return min(1.0, round(float(np.bincount(train.labels).max()) / len(train.labels) + FLOOR_MARGIN, 2))


def _missing_classes(
    ratings: Ratings, groups: np.ndarray, group_names: np.ndarray, classes: np.ndarray
) -> dict[str, list[str]]:
    """The ratings that a group never gives in this part."""
    is_missing = np.ones((len(group_names), len(classes)), dtype=bool)
    is_missing[groups[ratings.users], ratings.labels] = False
    return {
        name: list(map(class_name, classes[row]))
        for name, row in zip(group_names, is_missing, strict=True)
        if row.any()
    }
