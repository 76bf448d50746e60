"""Whether some users are served worse than others."""

import numpy as np

from harness.data.grouping import GroupNames
from harness.tasks.metric import Metric, Run, share
from harness.tasks.ranking.lists import Lists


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
