"""The metric contract. Built-in metrics and users' own keep it alike."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from harness.data.grouping import Grouping
from harness.plugins.sources import summary_of

Direction = Literal["maximize", "minimize"]


class Run:
    """One run's answers in each of its periods."""

    def __init__(self, periods: Sequence[Any]) -> None:
        self.periods = periods

    @cached_property
    def users(self) -> pd.Index:
        """Those evaluated in any period."""
        ids = pd.Index(np.concatenate([period.user_ids for period in self.periods]), dtype=object)
        return ids if len(self.periods) == 1 and ids.is_unique else ids.unique().sort_values()

    @cached_property
    def rows(self) -> list[np.ndarray]:
        """For each period, where the user of each answer stands in `users`."""
        if self.has_one_answer_a_user:
            return [np.arange(self.size)]
        return [self.users.get_indexer(period.user_ids) for period in self.periods]

    @cached_property
    def each_period(self) -> list[tuple["Run", np.ndarray]]:
        """As a run of its own, and where its users stand in `users`."""
        alone = [Run([period]) for period in self.periods]
        return [(run, self.users.get_indexer(run.users)) for run in alone]

    @property
    def has_one_answer_a_user(self) -> bool:
        return len(self.periods) == 1 and len(self.periods[0].user_ids) == self.size

    @property
    def size(self) -> int:
        return len(self.users)

    @cached_property
    def user_groups(self) -> Grouping | None:
        if (first := self.periods[0].user_groups) is None:
            return None
        codes = np.empty(self.size, dtype=np.int64)
        for rows, period in zip(self.rows, self.periods, strict=True):
            codes[rows] = period.user_groups.codes
        return first.with_members(codes)


class Metric:
    """Set `direction`, explain it in the docstring, and define either `per_user` or `statistic`."""

    name: str
    """By default the class's name in lower case."""
    direction: Direction | None
    """None for a metric that only describes, such as a signed gap."""
    task = "ranking"
    depth = 1
    """How many places of a list it reads. Shorter lists from another system do not get it."""
    is_testable = True
    has_null = False
    """Whether it compares user groups, so that `shuffled` gives what chance would."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    @property
    def title(self) -> str:
        return self.name

    @property
    def explanation(self) -> str:
        return summary_of(type(self))

    @property
    def stored_as(self) -> str:
        """The name under which results hold it, if it has two."""
        return self.name

    def per_user(self, answers: Any) -> np.ndarray:
        """One value for each row of the answers. NaN leaves it out of the mean."""
        raise NotImplementedError

    def statistic(self, answers: Any, weights: np.ndarray) -> float:
        """The value when each user counts as often as `weights` says. NaN if it has none."""
        raise NotImplementedError

    def statistics(self, answers: Any, weights: np.ndarray) -> np.ndarray:
        """`statistic` for each row of `weights`. Define this instead where that is faster."""
        return np.array([self.statistic(answers, row) for row in weights], dtype=float)

    @property
    def is_per_user(self) -> bool:
        return type(self).per_user is not Metric.per_user

    def by_user(self, run: Run) -> np.ndarray:
        """Each user's mean over their answers in a period, and then over the periods."""
        values = np.full((len(run.periods), run.size), np.nan)
        for line, rows, period in zip(values, run.rows, run.periods, strict=True):
            found = np.asarray(self.per_user(period), dtype=float)
            if found.shape != rows.shape:
                raise ValueError(f"per_user() must return one value a user, {rows.shape}, not {found.shape}")
            known = ~np.isnan(found)
            line[:] = share(*(np.bincount(rows[known], each, run.size) for each in (found[known], None)))
        return mean_of_known(values)

    def resampled(self, run: Run, weights: np.ndarray) -> np.ndarray:
        """The statistic under each row of user weights: in each period, and then the mean over periods."""
        periods = zip(run.periods, run.rows, strict=True)
        return mean_of_known(np.array([self.statistics(each, weights[:, rows]) for each, rows in periods]))

    def shuffled(self, run: Run, seed: int, count: int) -> np.ndarray:
        """The value under each of `count` shuffles of the groups among the users."""
        raise NotImplementedError

    def measure(self, run: Run) -> tuple[float, np.ndarray | None]:
        """The value, which is NaN where there is none, and any values by user."""
        if not self.is_per_user:
            return float(self.resampled(run, np.ones((1, run.size)))[0]), None
        values = self.by_user(run)
        known = values[~np.isnan(values)]
        return float(known.mean()) if len(known) else np.nan, values


class MeanOverAnswers(Metric):
    """The mean of `per_user` over a period's answers, and then over the periods."""

    @property
    def is_per_user(self) -> bool:
        return False

    def statistics(self, answers: Any, weights: np.ndarray) -> np.ndarray:
        values = self.per_user(answers)
        return share(weights @ np.nan_to_num(values), weights @ ~np.isnan(values))

    def measure(self, run: Run) -> tuple[float, np.ndarray | None]:
        return super().measure(run)[0], self.by_user(run) if run.has_one_answer_a_user else None


class Stored(Metric):
    """A figure that results hold without the values behind it."""

    is_testable = False

    def __init__(
        self, name: str, title: str = "", direction: Direction | None = None, about: str = ""
    ) -> None:
        self.name, self.direction, self._title, self._about = name, direction, title or name, about

    @property
    def title(self) -> str:
        return self._title

    @property
    def explanation(self) -> str:
        return self._about


@dataclass(frozen=True)
class Measurement:
    values: dict[str, float]
    by_user: dict[str, np.ndarray]


def measure(metrics: Iterable[Metric], run: Run, scope: str = "") -> Measurement:
    """By name, after `scope`. A metric without a value is left out."""
    found = Measurement({}, {})
    for metric in metrics:
        value, by_user = metric.measure(run)
        if np.isinf(value):
            raise ValueError(f"the metric {metric.name} is {value}")
        if not np.isnan(value):
            found.values[scope + metric.name] = value
            if by_user is not None:
                found.by_user[scope + metric.name] = by_user
    return found


def mean_of_known(values: np.ndarray) -> np.ndarray:
    """Down the first axis, leaving out NaN."""
    return share(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0))


def share(part: Any, whole: Any) -> Any:
    """NaN where the whole is 0."""
    return part / np.where(whole > 0, whole, np.nan)
