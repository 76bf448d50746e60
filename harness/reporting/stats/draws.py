"""Draw from one trial's stored values: resamples of its users, and shuffles of their groups."""

import logging
from collections.abc import Callable
from functools import cache, lru_cache, partial

import numpy as np

from harness.results.record import Record
from harness.results.scores import StoredRuns
from harness.tasks.metric import Metric, Run, share

RESAMPLES = 200
"""They estimate a variance, not a tail, so few are enough."""
SHUFFLES = 999
WEIGHTS_AT_ONCE = 2**23
logger = logging.getLogger(__name__)


class Draws:
    """Each is None where a file is damaged, or a bundle does not hold it."""

    def __init__(self, runs: StoredRuns, record: Record) -> None:
        self._run = cache(partial(runs.run, record))
        self._store, self._bundled = runs.store, runs.store.draws(record.key)
        self.drawn: dict[str, np.ndarray] = {}
        """All that was asked for, as a bundle stores it."""

    def sample(self, scope: str, metric: Metric) -> np.ndarray | None:
        """One value a user or, for a statistic, one a resample of the users."""
        draw = metric.by_user if metric.is_per_user else partial(_resampled, metric)
        return self._draw("sample", scope, metric, draw)

    def period_sample(self, scope: str, metric: Metric, period: int) -> np.ndarray | None:
        """One value a resample, in this test period alone."""
        return self._draw(f"period {period}", scope, metric, partial(_resampled_in, period, metric))

    def shuffled(self, scope: str, metric: Metric) -> np.ndarray | None:
        return self._draw("shuffled", scope, metric, lambda run: metric.shuffled(run, 0, SHUFFLES))

    def _draw(
        self, kind: str, scope: str, metric: Metric, draw: Callable[[Run], np.ndarray]
    ) -> np.ndarray | None:
        name = f"{kind}:{scope}{metric.stored_as}"
        if self._bundled is None:
            values = None if (run := self._run(scope)) is None else draw(run)
        elif (values := self._bundled.get(name)) is None and scope + metric.name not in self._store.lacking:
            self._store.lacking.add(scope + metric.name)
            logger.warning("Testing %s needs the data, which a bundle does not hold.", scope + metric.name)
        if values is not None:
            self.drawn[name] = values
        return values


def _resampled(metric: Metric, run: Run) -> np.ndarray:
    return _in_blocks(partial(metric.resampled, run), _weights(run.size))


def _resampled_in(period: int, metric: Metric, run: Run) -> np.ndarray:
    alone, columns = run.each_period[period]
    weights = _weights(run.size)[:, columns]
    if not metric.is_per_user:
        return _in_blocks(partial(metric.resampled, alone), weights)
    values = metric.by_user(alone)
    return _in_blocks(lambda block: share(block @ np.nan_to_num(values), block @ ~np.isnan(values)), weights)


def _in_blocks(statistic: Callable[[np.ndarray], np.ndarray], weights: np.ndarray) -> np.ndarray:
    blocks = np.array_split(weights, min(RESAMPLES, 1 + weights.size // WEIGHTS_AT_ONCE))
    return np.concatenate([statistic(block.astype(float)) for block in blocks])


@lru_cache(maxsize=1)
def _weights(users: int) -> np.ndarray:
    """How often each user is drawn, by sample. The fixed seed pairs models and makes reports repeat."""
    random, chances = np.random.default_rng(0), np.full(users, 1 / users)
    return np.array([random.multinomial(users, chances).astype(np.uint8) for _ in range(RESAMPLES)])
