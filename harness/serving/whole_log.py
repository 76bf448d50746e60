"""A whole log as training data, with room for the users and items that it lacks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from harness.data.loading import load_log
from harness.data.log import Log
from harness.data.spec import ReadSettings
from harness.errors import Diverged, ImpossiblePairing, InputError
from harness.methods.loading import load_classes
from harness.methods.method import Method
from harness.plan.assignments import Assigned
from harness.plugins.libraries import users_traceback
from harness.plugins.process_state import restoring_process
from harness.tasks.ranking.heldout import LIST_LENGTH
from harness.tasks.ranking.preparation import read_features
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.split import Cut, whole_log
from harness.tasks.ranking.timeline import Timeline
from harness.tasks.ranking.training_data import Features, TrainingData

NOT_IN_LOG = "not in the log"
"""The group of such items."""


@dataclass(frozen=True)
class WholeLog:
    timeline: Timeline
    log: Log
    settings: RankingSettings
    """These two are as they were given."""

    @classmethod
    def read(cls, dataset: Any, assigned: Assigned, k: int | None, name: str | None = None) -> "WholeLog":
        if k is not None and not 1 <= k <= LIST_LENGTH:
            raise InputError(f"--k must be 1 to {LIST_LENGTH}, not {k}.")
        given: Mapping[str, Any] = assigned.task | ({"k": k} if k else {})
        settings = RankingSettings.parse(given, "the data")
        if settings.protocol != "strict":
            raise InputError("Lists that are served come from the whole log, so remove the setting protocol.")
        log = load_log(dataset, ReadSettings.parse(assigned.reading, "the data"), name=name)
        whole = cls(Timeline(log, settings.resolved(log)), log, settings)
        whole.timeline.groups.require_protected(whole.training.item_groups, whole.training.user_groups)
        return whole

    @cached_property
    def cut(self) -> Cut:
        return whole_log(self.timeline.events, self.timeline.settings)

    @cached_property
    def training(self) -> TrainingData:
        return self.timeline.training(self.cut)

    @cached_property
    def active_users(self) -> np.ndarray:
        return self.timeline.active_users(self.cut)

    def features_for(self, method: Method) -> Features | None:
        """Raises `InputError` if the method cannot run on this log."""
        try:
            method.check(self.training)
            return read_features(self.log, self.settings) if method.needs_features else None
        except ImpossiblePairing as reason:
            raise InputError(f"The method cannot run on {self.log.name}: {reason}.") from None

    def with_newcomers(self, users: Sequence[str], items: Sequence[str] = ()) -> TrainingData:
        """These follow the log's own, and have no event."""
        training, groups, demand = self.training, self.training.item_groups, self.training.expected_demand
        user_ids = np.concatenate([training.user_ids, np.array(users, dtype=object)])
        if groups and len(items):
            codes = np.pad(groups.codes, (0, len(items)), constant_values=len(groups.names))
            words = (*groups.words, NOT_IN_LOG) if groups.words else ()
            groups = replace(groups, names=(*groups.names, NOT_IN_LOG), words=words, codes=codes)
            demand = None if demand is None else np.append(demand, 0)
        return replace(
            training,
            user_ids=user_ids,
            item_ids=np.concatenate([training.item_ids, np.array(items, dtype=object)]),
            head=np.pad(training.head, (0, len(items))),
            shared_vertices=False,
            item_groups=groups,
            user_groups=self.timeline.groups.of_users(user_ids),
            expected_demand=demand,
        )


@contextmanager
def users_code(method: Method) -> Iterator[Method]:
    """The method with its classes loaded. If one of them fails, the error shows the user's own lines."""
    with restoring_process(defaults=True), load_classes(method.sources) as classes:
        try:
            yield classes.bind(method)
        except InputError:
            raise
        except Exception as error:
            is_own = all(source.is_built_in for source in method.sources.values())
            if is_own and not isinstance(error, Diverged):
                raise
            raise InputError(f"No lists were made:\n{users_traceback(error)}") from None
