"""The part of a split that a model may see, and the side tables that it may ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, eye_array

from harness.data.grouping import MIN_GROUP_SIZE, Grouping, Side
from harness.errors import GroupTooSmall, ImpossiblePairing, unknown_name
from harness.tasks.facts import PAGE

SCORES_PER_BLOCK = 4_000_000


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    """Training events, sorted by user, item and time. Nothing here depends on a held-out event."""

    user_ids: np.ndarray
    item_ids: np.ndarray
    users: np.ndarray
    items: np.ndarray
    in_time_order: np.ndarray
    """The events' positions, oldest first. Simultaneous ones are in a seeded order."""
    head: np.ndarray
    """A mask of the items with the most training events."""
    times: np.ndarray | None = None
    rows_in_order: bool = False
    """Whether each user's events are known to be in order, though they have no times."""
    ratings: np.ndarray | None = None
    windows: np.ndarray | None = None
    """Each event's snapshot; None for data without times."""
    n_snapshots: int = 0
    cumulative: bool = False
    shared_vertices: bool = False
    """Whether user i and item i are one vertex."""
    item_groups: Grouping | None = None
    user_groups: Grouping | None = None
    expected_demand: np.ndarray | None = None
    """For each item group, the share of demand that it got one period earlier, as it was then."""
    keeps_repeats: bool = False
    """Whether a pair can have several events, and a list can hold what its user already has."""
    k: int = PAGE
    is_live: bool = False
    """Whether users without an event get a list, and ties go to the item with more events."""
    step_events: int = 1
    """About how many events pass between two moments at which lists are made, by the last training period."""
    period_events: int = 1

    @classmethod
    def in_order(
        cls, users: np.ndarray, items: np.ndarray, by_event: dict[str, np.ndarray | None], **fields: Any
    ) -> "TrainingData":
        """From events in time order. `by_event` has their `times`, `ratings` and `windows`."""
        order = np.argsort(users.astype(np.int64) * len(fields["item_ids"]) + items, kind="stable")
        fields |= {name: None if values is None else values[order] for name, values in by_event.items()}
        places = np.empty(len(order), dtype=np.int32)
        places[order] = np.arange(len(order))
        users, items = users[order].astype(np.int32), items[order].astype(np.int32)
        return cls(users=users, items=items, in_time_order=places, **fields)

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @property
    def first_item(self) -> int:
        """The vertex of item 0."""
        return 0 if self.shared_vertices else self.n_users

    @property
    def n_vertices(self) -> int:
        return self.first_item + self.n_items

    @property
    def n_events(self) -> int:
        return len(self.users)

    @property
    def n_edges(self) -> int:
        return len(self.edges)

    @cached_property
    def edges(self) -> np.ndarray:
        """The position of each pair's latest event."""
        is_last = np.ones(self.n_events, dtype=bool)
        is_last[:-1] = (self.users[1:] != self.users[:-1]) | (self.items[1:] != self.items[:-1])
        return np.flatnonzero(is_last).astype(np.int32)

    @property
    def evaluation_memory(self) -> int:
        """Bytes for the split's arrays, a few blocks of scores, and every user's lists and metrics."""
        return (
            100 * self.n_events
            + 40 * min(SCORES_PER_BLOCK, self.n_users * self.n_items)
            + 5000 * self.n_users
        )

    @cached_property
    def matrix(self) -> csr_array:
        entries = (np.ones(self.n_events, dtype=bool), (self.users, self.items))
        return csr_array(entries, shape=(self.n_users, self.n_items))

    @cached_property
    def off_limits(self) -> csr_array:
        """What is no negative for each user: their items, and they themselves."""
        return self.matrix + self._themselves

    @property
    def hidden(self) -> csr_array:
        """What is no candidate for each user."""
        return self._themselves if self.keeps_repeats else self.off_limits

    @property
    def _themselves(self) -> csr_array:
        if self.shared_vertices:
            return eye_array(self.n_users, dtype=bool, format="csr")
        return csr_array((self.n_users, self.n_items), dtype=bool)

    def require_snapshots(self) -> None:
        if self.windows is None:
            raise ImpossiblePairing("it needs snapshots, and the data has no times")

    def require_sequences(self) -> None:
        if self.times is None and not self.rows_in_order:
            raise ImpossiblePairing(
                "it needs each user's events in order, and the data has no times. If its rows are in order, "
                "pass --columns time=rows"
            )
        if not (self.users[1:] == self.users[:-1]).any():
            raise ImpossiblePairing(
                "it learns from each user's next item, and no user has two training events"
            )

    def require_item_groups(self) -> Grouping:
        if self.item_groups is None:
            raise ImpossiblePairing(
                "it needs item groups, and the data has no times to label by. Give them with "
                "--set item_groups=FILE|COLUMN"
            )
        return self.item_groups

    def require_groups(self) -> None:
        """For a model that tells all the item groups apart."""
        groups = self.require_item_groups()
        if len(groups.usable) < 2:
            raise _too_small(groups, [name for name in groups.names if name not in groups.usable])
        if groups.protected:
            self.require_protected()

    def require_protected(self) -> None:
        groups = _with_protected(self.require_item_groups())
        if groups.usable_members(groups.protected) is None:
            raise _too_small(groups, [str(groups.protected)])

    def fair_sides(self, kind: str) -> tuple[Side, tuple[np.ndarray, np.ndarray]]:
        """Whether the fairness loss compares users or items, and masks of those on its two sides."""
        if kind == "degree":
            if min(self.head.sum(), (~self.head).sum()) < MIN_GROUP_SIZE:
                raise GroupTooSmall(
                    f"degree fairness needs at least {MIN_GROUP_SIZE} head and tail items, and the head has "
                    f"{self.head.sum()} of {self.n_items}. Change it with --set head_ratio=SHARE"
                )
            return "item", (self.head, ~self.head)
        if kind == "users" and self.user_groups is None:
            raise ImpossiblePairing("it needs user groups. Give them with --set user_groups=FILE|COLUMN")
        by_user = self.user_groups if kind == "users" else None
        groups = _with_protected(by_user or self.require_item_groups())
        if (sides := groups.sides()) is None:
            compared = [groups.protected, groups.reference] if groups.reference else groups.names
            raise _too_small(groups, [name for name in compared if name and name not in groups.usable])
        return groups.side, sides

    def require_fair_groups(self, kind: str) -> None:
        self.fair_sides(kind)


def _with_protected(groups: Grouping) -> Grouping:
    if groups.protected is None:
        raise ImpossiblePairing(
            f"it needs a protected {groups.side} group. Name one with --set protected=NAME, "
            f"such as {groups.names[0]!r}"
        )
    return groups


def _too_small(groups: Grouping, names: list[str]) -> GroupTooSmall:
    sizes = " and ".join(f"{groups.title(name)} has {groups.sizes[name]}" for name in names[:3])
    return GroupTooSmall(
        f"it needs at least {MIN_GROUP_SIZE} {groups.side}s in each group that it uses, and "
        f"{sizes or 'there is only one group'}. Try other groups (--set labeller=NAME or "
        f"{groups.side}_groups=FILE|COLUMN), equal-count snapshots (--set windows=equal-count) or "
        "a date window"
    )


@dataclass(frozen=True)
class FeatureTable:
    """Encoded over the whole table, so that it does not depend on who has events."""

    ids: np.ndarray
    matrix: csr_array
    """One row an id, and a last one for an id that the table lacks."""
    columns: np.ndarray
    """For each column of the matrix, the column of the table that it comes from."""

    def rows(self, ids: np.ndarray, columns: Sequence[str]) -> np.ndarray:
        known = list(dict.fromkeys(self.columns))
        for name in columns:
            if name not in known:
                raise unknown_name("feature column", name, known)
        places = [place for name in columns or known for place in np.flatnonzero(self.columns == name)]
        return self.matrix[pd.Index(self.ids).get_indexer(ids)][:, places].toarray()


@dataclass(frozen=True)
class Features:
    users: FeatureTable | None
    items: FeatureTable | None
