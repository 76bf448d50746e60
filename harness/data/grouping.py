"""Named groups of items or of users."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

Side = Literal["user", "item"]
MIN_GROUP_SIZE = 5
"""A smaller group cannot support a loss or a gap."""
NO_GROUP = -1
LONGEST_LABEL = 40


@dataclass(frozen=True, kw_only=True)
class GroupNames:
    side: Side
    names: tuple[str, ...]
    protected: str | None = None
    reference: str | None = None
    """What the fairness loss compares the protected group with; None means all the others."""
    words: tuple[str, ...] = ()
    """Where the names are abbreviations, a plain word for each."""

    @cached_property
    def labels(self) -> dict[str, str]:
        """Each name as a metric's name spells it."""
        return dict(zip(self.names, (label.lower() for label in metric_labels(self.names)), strict=True))

    def word(self, name: str) -> str:
        return self.words[self.names.index(name)] if self.words else name

    def title(self, name: str) -> str:
        return name if self.word(name) == name else f"{self.word(name)} ({name})"

    def find(self, text: str) -> str | None:
        """The name that a user means."""
        spellings = {each.casefold(): name for name in self.names for each in (self.word(name), name)}
        return spellings.get(text.strip().casefold())

    def protecting(self, name: str | None) -> Self:
        """With the user's own choice, which is compared with all the others."""
        return self if name in (None, self.protected) else replace(self, protected=name, reference=None)

    def with_members(self, codes: np.ndarray) -> "Grouping":
        return Grouping(**self._name_fields(), codes=codes)

    def without_members(self) -> "GroupNames":
        return GroupNames(**self._name_fields())

    def _name_fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(GroupNames)}


@dataclass(frozen=True, kw_only=True)
class Grouping(GroupNames):
    codes: np.ndarray
    """Each member's index in `names`. A user may have `NO_GROUP`."""

    @classmethod
    def of(cls, side: Side, labels: Iterable[Any], protected: str | None = None) -> "Grouping":
        """From each member's group name."""
        codes, names = pd.factorize(pd.Series(list(labels), dtype=str), sort=True)
        extra = [protected] if protected is not None and protected not in names else []
        return cls(side=side, names=(*names, *extra), codes=codes, protected=protected)

    @cached_property
    def sizes(self) -> dict[str, int]:
        counts = np.bincount(self.codes[self.codes != NO_GROUP], minlength=len(self.names))
        return dict(zip(self.names, counts.tolist(), strict=True))

    @cached_property
    def usable(self) -> list[str]:
        return [name for name, size in self.sizes.items() if size >= MIN_GROUP_SIZE]

    def members(self, name: str) -> np.ndarray:
        return self.codes == self.names.index(name)

    def usable_members(self, name: str | None) -> np.ndarray | None:
        """A mask of the group, unless it is too small to measure."""
        return self.members(name) if name and self.sizes.get(name, 0) >= MIN_GROUP_SIZE else None

    def sides(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Masks of the protected group and of its reference, unless one is too small."""
        if (protected := self.usable_members(self.protected)) is None:
            return None
        reference = self.members(self.reference) if self.reference else ~protected & (self.codes != NO_GROUP)
        return (protected, reference) if reference.sum() >= MIN_GROUP_SIZE else None


def all_names(groupings: Sequence[GroupNames]) -> GroupNames:
    """The first one's names, and then those that only the others have."""
    words = {name: each.word(name) for each in groupings for name in each.names}
    first = groupings[0].without_members()
    return replace(first, names=tuple(words), words=tuple(words.values()) if first.words else ())


def metric_labels(names: Sequence[str]) -> list[str]:
    """The names as distinct words that can stand in a metric's name."""
    # `demand_gap_20` must not also mean the gap of a group called demand.
    labels, taken = [], {"demand", "weighted"}
    for name in names:
        label = re.sub(r"[^\w-]+", "_", name)[:LONGEST_LABEL]
        while label.casefold() in taken:
            label += "_"
        taken.add(label.casefold())
        labels.append(label)
    return labels
