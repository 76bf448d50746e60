"""Tests of a difference between two models that count both the users and the seeds as samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import fdtri, stdtr, stdtrit

from harness.tasks.metric import mean_of_known

LEVEL = 0.05
SMALLEST_P = 1e-12


@dataclass(frozen=True)
class Sample:
    """What one model's runs say about one metric."""

    runs: np.ndarray
    """The metric in each run."""
    user_errors: np.ndarray
    """Scaled so that their squares sum to the variance of the mean over users. Two models' are paired."""
    users: int

    @classmethod
    def from_users(cls, values: np.ndarray) -> "Sample":
        """For a mean over users, from its values by run and user. NaN leaves a user out."""
        by_user = mean_of_known(values)
        users = int((~np.isnan(by_user)).sum())
        errors = np.nan_to_num(by_user - np.nanmean(by_user)) / math.sqrt(max(users * (users - 1), 1))
        return cls(np.nanmean(values, axis=1), errors, users)

    @classmethod
    def from_resamples(cls, runs: np.ndarray, resampled: np.ndarray, users: int) -> "Sample":
        """For any metric, from its values by run and bootstrap sample of the users."""
        by_sample = resampled.mean(axis=0)
        return cls(runs, (by_sample - by_sample.mean()) / math.sqrt(len(by_sample) - 1), users)

    def pack(self) -> np.ndarray:
        return np.concatenate([[self.users, len(self.runs)], self.runs, self.user_errors])

    @classmethod
    def unpack(cls, packed: np.ndarray) -> "Sample":
        runs, user_errors = np.split(packed[2:], [int(packed[1])])
        return cls(runs, user_errors, int(packed[0]))


class Difference(NamedTuple):
    value: float
    low: float
    high: float
    p_value: float
    p_holm: float
    needs_runs: bool
    """It is not significant, but would be if the deviations across runs were known exactly."""


def differences(reference: Sample, others: Sequence[Sample], picked: bool = False) -> list[Difference]:
    """Each model minus the reference. `picked` says that the reference was chosen for its mean."""
    # Any of the k(k-1)/2 pairs could have been the extreme one, and Holm counts only k-1.
    selection = (len(others) + 1) / 2 if picked else 1
    intervals, p_values, hopeful_p_values = [], [], []
    for other in others:
        value = float(other.runs.mean() - reference.runs.mean())
        variances, freedoms = _variance_parts(reference, other)
        width = _half_width(LEVEL, variances, freedoms)
        intervals.append((value, value - width, value + width))
        # Only the normal-like tail needs the factor: the heavy tail of few seeds comes once a model.
        selected = selection * _welch_p_value(value, variances, freedoms)
        p_values.append(min(1.0, max(selected, _p_value(value, variances, freedoms))))
        hopeful_p_values.append(selection * _p_value(value, variances.sum(keepdims=True), freedoms[:1]))
    return [
        Difference(*interval, p_value, p_holm, needs_runs=hopeful < LEVEL <= p_holm)
        for interval, p_value, p_holm, hopeful in zip(
            intervals, p_values, holm(p_values), holm(hopeful_p_values), strict=True
        )
    ]


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()


def deviation_ratio(runs: np.ndarray, reference_runs: np.ndarray) -> tuple[float, float, float] | None:
    """The ratio of two deviations across runs and its 95% F interval, or None unless both vary."""
    if not (np.ptp(runs) and np.ptp(reference_runs)):
        return None
    ratio = float(runs.std(ddof=1) / reference_runs.std(ddof=1))
    high, low = ratio / np.sqrt(fdtri(len(runs) - 1, len(reference_runs) - 1, [LEVEL / 2, 1 - LEVEL / 2]))
    return ratio, float(low), float(high)


def _variance_parts(first: Sample, second: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The variance of the difference from the users and from each model's seeds, with degrees of freedom."""
    paired = first.user_errors - second.user_errors
    # One user shows no variance, so it is taken as the largest that two metrics from 0 to 1 can have.
    parts = [(float(paired @ paired), min(first.users, len(paired)) - 1) if first.users > 1 else (1.0, 1)]
    for runs in (first.runs, second.runs):
        if np.ptp(runs):
            parts.append((float(runs.var(ddof=1)) / len(runs), len(runs) - 1))
    variances, freedoms = np.array(parts).T
    return variances, freedoms


def _half_width(level: float, variances: np.ndarray, freedoms: np.ndarray) -> float:
    """Banerjee's bound. Welch's pooled freedoms are too liberal when two or three seeds agree by luck."""
    return math.sqrt(variances @ stdtrit(freedoms, level / 2) ** 2)


def _p_value(value: float, variances: np.ndarray, freedoms: np.ndarray) -> float:
    """The level at which the interval just reaches zero."""

    def excess(log_level: float) -> float:
        return _half_width(math.exp(log_level), variances, freedoms) - abs(value)

    if math.isclose(value, 0, abs_tol=1e-12) or excess(0) >= 0:
        return 1.0
    if excess(math.log(SMALLEST_P)) <= 0:
        return SMALLEST_P
    return math.exp(brentq(excess, math.log(SMALLEST_P), 0, xtol=1e-8))


def _welch_p_value(value: float, variances: np.ndarray, freedoms: np.ndarray) -> float:
    total = variances.sum()
    if not total:
        return 0.0
    return float(2 * stdtr(1 / ((variances / total) ** 2 / freedoms).sum(), -abs(value) / math.sqrt(total)))
