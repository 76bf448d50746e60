"""Where a run's item and user groups come from: a labeller, a file or a side table."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from harness.data.given_groups import GivenGroups, from_labels, load_groups
from harness.data.grouping import Grouping, GroupNames
from harness.data.labellers import History, Labeller
from harness.data.log import Log
from harness.errors import InputError, unknown_name
from harness.plugins.finding import Registry
from harness.plugins.hashing import digest
from harness.plugins.libraries import users_traceback
from harness.plugins.process_state import restoring_process
from harness.tasks.ranking.settings import RankingSettings

LABELLERS = Registry(
    "labeller",
    Labeller,
    {name.lower(): f"harness.data.labellers:{name}" for name in ("Trend", "New", "Slope", "Threshold")},
    "harness.labellers",
)


class GroupSources:
    def __init__(self, log: Log, settings: RankingSettings) -> None:
        self.log, self.settings = log, settings
        self.labeller = LABELLERS.find(settings.labeller or "trend")
        self.given_items: GivenGroups | None = None
        self.given_users: GivenGroups | None = None
        favoured = settings.protected or ""
        if settings.item_groups:
            self.given_items = load_groups(log, "item", settings.item_groups, settings, favoured)
        elif log.groups is not None:
            self.given_items = from_labels("item", pd.Series(log.groups, dtype=str))
        if settings.user_groups:
            self.given_users = load_groups(log, "user", settings.user_groups, settings, favoured)

    @property
    def origin(self) -> str:
        return "given" if self.given_items else self.labeller.name

    @property
    def fingerprint(self) -> str:
        """The log's, and that of the groups which come from elsewhere."""
        own = (self.given_items if self.settings.item_groups else None, self.given_users)
        others = [each.fingerprint for each in own if each] + list(filter(None, [self.labeller.code_hash]))
        return digest([self.log.fingerprint, others]) if others else self.log.fingerprint

    def of_items(self, item_ids: np.ndarray, history: History | None) -> Grouping | None:
        if self.given_items:
            return self.given(item_ids)
        return self.labelled(history) if history else None

    def labelled(self, history: History) -> Grouping:
        return self._protecting(self._label(history))

    def given(self, item_ids: np.ndarray) -> Grouping:
        assert self.given_items is not None
        if not self.settings.item_groups and len(missing := pd.Index(item_ids).difference(self.log.groups)):
            raise InputError(
                f"The groups file of {self.log.name} lacks {len(missing)} items, such as {missing[0]!r}."
            )
        return self._protecting(self.given_items.grouping(item_ids))

    def of_users(self, user_ids: np.ndarray) -> Grouping | None:
        return self._protecting(self.given_users.grouping(user_ids)) if self.given_users else None

    def require_protected(self, *groupings: GroupNames | None) -> None:
        wanted, known = self.settings.protected, [each for each in groupings if each]
        if wanted and not any(each.find(wanted) for each in known):
            names = [each.word(name) for each in known for name in each.names]
            raise unknown_name("protected group", wanted, names[:50] or ["(there are no groups)"])

    def labelled_by_chance(self, history: History | None) -> int | None:
        """How many items the labeller calls protected on shuffled times, where that is worth saying."""
        if self.given_items or history is None or not self.labeller.loaded.finds_noise:
            return None
        groups = self.labelled(history.shuffled(self.settings.split_seed))
        return groups.sizes.get(groups.protected or "")

    def _protecting(self, groups: Grouping) -> Grouping:
        return groups.protecting(groups.find(self.settings.protected or ""))

    def _label(self, history: History) -> Grouping:
        if self.labeller.is_built_in:
            return self.labeller.loaded(self.settings).label(history)
        try:
            with restoring_process(), self.labeller.load() as (kind, _):
                groups: Any = kind(self.settings).label(copy.deepcopy(history))
        except Exception as error:
            raise InputError(f"The labeller {self.labeller.name} failed:\n{users_traceback(error)}") from None
        is_whole = isinstance(groups, Grouping) and groups.codes.shape == history.item_ids.shape
        if not is_whole or groups.side != "item" or (groups.codes < 0).any():
            raise InputError(
                f'{self.labeller.name}.label() must return Grouping.of("item", names), with a name for each '
                f"of the {len(history.item_ids):,} items."
            )
        return groups
