"""A log of user-item events, as every reader returns it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

SELF_LOOP, REPEATED = "self-loop", "repeated pair"
HELD_OUT_AGAIN = "held-out pair also in an earlier part"


@dataclass(frozen=True)
class Log:
    """Each user-item pair's first event, and an account of the other rows."""

    name: str
    events: pd.DataFrame
    """`user` and `item` (text), and where the source has them `time` (int64 nanoseconds since 1970,
    UTC), `rating` (float) and `part` (`train`, `valid` or `test`, for a ready-made split). Under
    `time=rows`, `order` is the row's position among its user's."""
    dropped: dict[str, int] = field(default_factory=dict)
    """Reason to number of rows."""
    generated: bool = False
    groups: dict[str, str] | None = None
    """Item id to the name of its group, where a ready-made split brings its own groups."""
    snapshots: int = 15
    """The default number of snapshots."""
    folder: Path | None = None
    """Where user and item tables would lie."""
    published_as: str | None = None
    """The papers' name for this data set, if it is one of theirs."""
    shared_vertices: bool = False
    """Whether a user and an item with the same id are one vertex. Then no event joins a vertex to itself."""
    files: Sequence[str] = ()
    columns: dict[str, str] = field(default_factory=dict)
    """The source's column for each role."""
    columns_left: Sequence[str] = ()
    row_numbers: np.ndarray | None = None
    """Where each event stands in the source, unless `events` is in that order."""
    repeats: "Log | None" = None
    """The events whose pair came earlier, without exact duplicates. They count as dropped."""

    @property
    def n_repeats(self) -> int:
        return len(self.repeats.events) if self.repeats else 0

    @property
    def source_order(self) -> np.ndarray:
        return np.arange(len(self.events)) if self.row_numbers is None else self.row_numbers

    def with_repeats(self) -> "Log":
        """The log in which the repeats are events too, and follow the others."""
        if self.repeats is None:
            return self
        dropped = {key: count for key, count in self.dropped.items() if key not in (REPEATED, HELD_OUT_AGAIN)}
        duplicates = sum(self.dropped.values()) - sum(dropped.values()) - self.n_repeats
        return replace(
            self,
            events=pd.concat([self.events, self.repeats.events], ignore_index=True),
            row_numbers=np.concatenate([self.source_order, self.repeats.source_order]),
            dropped=dropped | ({"duplicate, or repeat of a dropped pair": duplicates} if duplicates else {}),
            repeats=None,
        )

    def taking(self, rows: np.ndarray) -> "Log":
        events = self.events.take(rows).reset_index(drop=True)
        return replace(self, events=events, row_numbers=self.source_order[rows])

    @property
    def rows(self) -> int:
        return len(self.events) + sum(self.dropped.values())

    @property
    def self_loops(self) -> int:
        return self.dropped.get(SELF_LOOP, 0)

    @property
    def has_times(self) -> bool:
        return "time" in self.events

    @property
    def has_order(self) -> bool:
        """Whether each user's events are known to follow each other. If not, their order is drawn."""
        return self.has_times or "order" in self.events

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, whatever the row order and file format."""
        rows = pd.util.hash_pandas_object(self.events[sorted(self.events.columns)], index=False)
        digest = hashlib.sha256(np.sort(rows.to_numpy()).tobytes())
        digest.update(repr(sorted((self.groups or {}).items())).encode())
        digest.update(b"shared vertices" * self.shared_vertices)
        return digest.hexdigest()[:16]
