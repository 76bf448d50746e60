"""How top lists serve the groups of items and of users."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from harness.data.grouping import GroupNames
from harness.tasks.metric import Direction, MeanOverAnswers, Metric, Run, share
from harness.tasks.ranking.heldout import LIST_LENGTH
from harness.tasks.ranking.list_metrics import AtCutoff
from harness.tasks.ranking.lists import CUTOFFS, Lists, totals_at_cutoffs


class OfGroup(Metric):
    """In a subclass's spelling, title and docstring, `{group}` and `{k}` stand for its own."""

    spelling: ClassVar[str]
    heading: ClassVar[str]
    direction: Direction | None = None
    is_weighted = False

    def __init__(self, groups: GroupNames, group: str, k: int = 1) -> None:
        self.groups, self.group, self.k = groups, group, k
        self.depth = k if "{k}" in self.spelling else 1
        self.name = self.spelling.format(group=groups.labels[group], k=k)

    @property
    def title(self) -> str:
        return self.heading.format(group=self.groups.word(self.group), k=self.k)

    @property
    def explanation(self) -> str:
        return super().explanation.format(group=self.groups.title(self.group), k=self.k)

    def _exposure(self, lists: Lists) -> np.ndarray:
        return self._own(lists, lambda: lists.group_exposure(self.k, self.is_weighted))

    def _demand(self, lists: Lists) -> np.ndarray:
        return self._own(lists, lambda: lists.group_demand)

    def _own(self, lists: Lists, by_group: Callable[[], csr_array]) -> np.ndarray:
        if self.group not in lists.measured_groups:
            return _nothing(lists)
        return by_group()[:, [lists.measured_groups.index(self.group)]].toarray().ravel()


class Exposure(OfGroup, MeanOverAnswers):
    """The share of a top {k} that goes to {group} items."""

    spelling, heading = "exposure_{k}_{group}", "Exposure@{k} {group}"

    def per_user(self, lists: Lists) -> np.ndarray:
        return self._exposure(lists)


class WeightedExposure(Exposure):
    """The share of a top {k} that goes to {group} items, with higher places counting more."""

    spelling, heading, is_weighted = "weighted_exposure_{k}_{group}", "Weighted exposure@{k} {group}", True


class Demand(OfGroup, MeanOverAnswers):
    """The share of a list's held-out items that are {group} items."""

    spelling, heading = "demand_{group}", "Demand {group}"

    def per_user(self, lists: Lists) -> np.ndarray:
        return self._demand(lists)


class Gap(OfGroup, MeanOverAnswers):
    """The share of the top {k} that {group} items get, minus their share of demand. Negative is starved."""

    spelling, heading = "gap_{k}_{group}", "Gap@{k} {group}"

    def per_user(self, lists: Lists) -> np.ndarray:
        return self._exposure(lists) - self._demand(lists)


class WeightedGroupGap(Gap):
    """The share of the top {k} that {group} items get, weighted by rank, minus their share of demand.
    Negative is starved."""

    spelling, heading, is_weighted = "weighted_gap_{k}_{group}", "Weighted gap@{k} {group}", True


class Unmet(OfGroup):
    """The share of the demand for {group} items that their weighted exposure in the top {k} falls short of,
    item by item. Sparse logs have a high floor, so it only compares rows."""

    spelling, heading, direction = "unmet_{k}_{group}", "Unmet@{k} {group}", "minimize"

    def statistics(self, lists: Lists, weights: np.ndarray) -> np.ndarray:
        if self.group not in lists.measured_groups:
            return np.full(len(weights), np.nan)
        demand, exposure = (
            weights @ lists.of_group(each, self.group)
            for each in (lists.demand, lists.exposure(self.k, True))
        )
        return share((demand - exposure).clip(min=0).sum(axis=1), demand.sum(axis=1))


class CatalogueGap(OfGroup):
    """The share of the top {k} that {group} items get, minus their share of the catalogue."""

    spelling, heading = "{group}_gap_{k}", "Catalogue gap@{k} {group}"

    def per_user(self, lists: Lists) -> np.ndarray:
        if self.group not in lists.measured_groups:
            return _nothing(lists)
        return self._exposure(lists) - lists.catalogue_share(self.group)


class First(OfGroup):
    """The share of users whose first item is one of the {group} items."""

    spelling, heading = "{group}_top1", "{group} first"

    def per_user(self, lists: Lists) -> np.ndarray:
        places = lists.group_places(self.group)
        return _nothing(lists) if places is None else places[:, 0].astype(float)


class GroupHitRate(OfGroup):
    """The share of all the held-out events on {group} items that are in their user's top {k}."""

    spelling, heading, direction = "hr_{k}_{group}", "HR@{k} {group}", "maximize"

    def statistics(self, lists: Lists, weights: np.ndarray) -> np.ndarray:
        hits, held = lists.group_hits(self.group, self.k), lists.group_held(self.group)
        if hits is None or held is None:
            return np.full(len(weights), np.nan)
        return share(weights @ hits, weights @ held)


class RelativeHitRate(OfGroup):
    """How far the share of {group} items in a list is from their share of the catalogue, over cut-offs from
    1 to 100. It cannot reach 0, so read it against the random model."""

    spelling, heading, direction = "rhr", "rHR", "minimize"
    divisors: ClassVar[np.ndarray] = np.ones(len(CUTOFFS))

    def __init__(self, groups: GroupNames, group: str) -> None:
        super().__init__(groups, group)
        self.depth = LIST_LENGTH

    def per_user(self, lists: Lists) -> np.ndarray:
        if (places := lists.group_places(self.group)) is None:
            return _nothing(lists)
        target = lists.catalogue_share(self.group)
        deviation = np.abs(totals_at_cutoffs(places) / CUTOFFS - target[:, None])
        weights = (lists.lengths.clip(1)[:, None] >= CUTOFFS) / self.divisors
        return (deviation * weights).sum(axis=1) / (np.maximum(target, 1 - target) * weights.sum(axis=1))


class RelativeDiscounted(RelativeHitRate):
    """As rHR for {group} items, with more weight on the top of the list."""

    spelling, heading = "rnd", "rND"
    divisors = np.log2(CUTOFFS + 1)


class DemandGap(AtCutoff):
    """The share of the top {k} that would have to move to another item group to match demand."""

    family, abbreviation, direction = "demand_gap", "Demand gap", "minimize"
    is_weighted = False

    def statistics(self, lists: Lists, weights: np.ndarray) -> np.ndarray:
        if len(lists.measured_groups) < 2:
            return np.full(len(weights), np.nan)
        gaps = weights @ (lists.group_exposure(self.k, self.is_weighted) - lists.group_demand)
        return share(np.abs(gaps).sum(axis=1) / 2, weights.sum(axis=1))


class WeightedGap(DemandGap):
    """The share of the top {k} that would have to move to another item group to match demand, with higher
    places counting more, as in NDCG."""

    family, abbreviation, is_weighted = "weighted_gap", "Weighted gap", True


def _nothing(lists: Lists) -> np.ndarray:
    return np.full(len(lists.items), np.nan)


class ForUsers(Metric):
    def __init__(self, metric: Metric, groups: GroupNames, group: str) -> None:
        self.metric, self.group = metric, group
        self.name = f"{metric.name}_users_{groups.labels[group]}"
        self.direction, self.depth = metric.direction, metric.depth

    @property
    def title(self) -> str:
        return f"{self.metric.title} {self.group}"

    @property
    def explanation(self) -> str:
        return f"{self.metric.title} among the users of the group {self.group}."

    def per_user(self, lists: Lists) -> np.ndarray:
        assert lists.user_groups is not None
        return np.where(lists.user_groups.members(self.group), self.metric.per_user(lists), np.nan)


class UserGap(Metric):
    direction, has_null = "minimize", True

    def __init__(self, metric: Metric) -> None:
        self.metric, self.name, self.depth = metric, f"user_gap_{metric.name}", metric.depth

    @property
    def title(self) -> str:
        return f"User gap {self.metric.title}"

    @property
    def explanation(self) -> str:
        return f"The largest difference in {self.metric.title} between two user groups."

    def resampled(self, run: Run, weights: np.ndarray) -> np.ndarray:
        users, groups, values = self._compared(run)
        return np.array([_spread(groups, values, row[users]) for row in weights])

    def shuffled(self, run: Run, seed: int, count: int) -> np.ndarray:
        users, groups, values = self._compared(run)
        random, once = np.random.default_rng(seed), np.ones(len(users))
        return np.array([_spread(random.permutation(groups), values, once) for _ in range(count)])

    def _compared(self, run: Run) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The users whose group is large enough, with their groups and values."""
        groups, values = run.user_groups, self.metric.by_user(run)
        assert groups is not None
        usable = np.flatnonzero(np.isin(groups.names, groups.usable))
        users = np.flatnonzero(np.isin(groups.codes, usable) & ~np.isnan(values))
        return users, groups.codes[users], values[users]


def _spread(groups: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float:
    means = share(np.bincount(groups, values * weights), np.bincount(groups, weights))
    means = means[~np.isnan(means)]
    return float(np.ptp(means)) if len(means) > 1 else np.nan
