"""The part of a split that a model may see."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from harness.data.groups import GROUP_NAMES, MIN_GROUP_SIZE, SFH, T2H, group_sizes
from harness.errors import ImpossiblePairing


@dataclass(frozen=True)
class TrainingData:
    """Training edges, sorted by user and then item. Nothing here depends on a held-out event."""

    n_users: int
    n_items: int
    users: np.ndarray
    items: np.ndarray
    windows: np.ndarray | None
    """Each edge's snapshot; None for data without times."""
    n_snapshots: int
    cumulative: bool
    groups: np.ndarray | None
    """Each item's index in `GROUP_NAMES`; None without times or given groups."""
    head: np.ndarray
    """A mask of the items with the most training events."""

    @property
    def n_vertices(self) -> int:
        return self.n_users + self.n_items

    @property
    def n_edges(self) -> int:
        return len(self.users)

    def require_snapshots(self) -> None:
        if self.windows is None:
            raise ImpossiblePairing("it needs snapshots, and the data has no times")

    def require_groups(self, needed: Iterable[int] = range(3)) -> None:
        if self.groups is None:
            raise ImpossiblePairing("it needs item groups, and the data has neither times nor a groups file")
        sizes = group_sizes(self.groups)
        small = [GROUP_NAMES[group] for group in needed if sizes[GROUP_NAMES[group]] < MIN_GROUP_SIZE]
        if small:
            raise ImpossiblePairing(
                f"it needs at least {MIN_GROUP_SIZE} items in each group that it uses, and "
                f"{' and '.join(f'{name} has {sizes[name]}' for name in small)}. Try equal-count snapshots "
                "(--set windows=equal-count) or a date window (--set start=DATE --set end=DATE)"
            )

    def require_fair_groups(self, kind: str) -> None:
        """Check the two sides of L_fair: `trend` (T2H and SfH) or `degree` (head and tail)."""
        if kind == "trend":
            self.require_groups([T2H, SFH])
        elif min(self.head.sum(), (~self.head).sum()) < MIN_GROUP_SIZE:
            raise ImpossiblePairing(
                f"degree fairness needs at least {MIN_GROUP_SIZE} head and tail items, and the head has "
                f"{self.head.sum()} of {self.n_items}. Change it with --set head_ratio=SHARE"
            )
