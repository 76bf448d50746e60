"""The part of a mark or a null that needs the data. A bundle holds it in place of the data."""

import logging
from collections.abc import Callable
from functools import cache, lru_cache, partial

import numpy as np

from harness.results.record import Record
from harness.results.scores import StoredRuns
from harness.tasks.metric import Metric, Run

RESAMPLES = 200
"""They estimate a variance, not a tail, so few are enough."""
SHUFFLES = 999
WEIGHTS_AT_ONCE = 2**23
logger = logging.getLogger(__name__)


class Draws:
    """Of one trial. Each is None where a file is damaged, or a bundle does not hold it."""

    def __init__(self, runs: StoredRuns, record: Record) -> None:
        self._run = cache(partial(runs.run, record))
        self._store, self._bundled = runs.store, runs.store.draws(record.key)
        self.drawn: dict[str, np.ndarray] = {}
        """All that was asked for, as a bundle stores it."""

    def sample(self, scope: str, metric: Metric, users: int) -> np.ndarray | None:
        """One value a user or, for a statistic, one a resample of the users."""
        draw = metric.by_user if metric.is_per_user else partial(_resampled, metric, users)
        return self._draw("sample", scope, metric, draw)

    def shuffled(self, scope: str, metric: Metric) -> np.ndarray | None:
        return self._draw("shuffled", scope, metric, lambda run: metric.shuffled(run, 0, SHUFFLES))

    def _draw(
        self, kind: str, scope: str, metric: Metric, draw: Callable[[Run], np.ndarray]
    ) -> np.ndarray | None:
        name = f"{kind}:{scope}{metric.stored_as}"
        if self._bundled is None:
            values = None if (run := self._run(scope)) is None else draw(run)
        elif (values := self._bundled.get(name)) is None and name not in self._store.lacking:
            self._store.lacking.add(name)
            logger.warning("Testing %s needs the data, which a bundle does not hold.", scope + metric.name)
        if values is not None:
            self.drawn[name] = values
        return values


def _resampled(metric: Metric, users: int, run: Run) -> np.ndarray:
    parts = np.array_split(_weights(users), min(RESAMPLES, 1 + RESAMPLES * users // WEIGHTS_AT_ONCE))
    return np.concatenate([metric.resampled(run, part.astype(float)) for part in parts])


@lru_cache(maxsize=1)
def _weights(users: int) -> np.ndarray:
    """How often each user is drawn, by sample. The fixed seed pairs models and makes reports repeat."""
    random, chances = np.random.default_rng(0), np.full(users, 1 / users)
    return np.array([random.multinomial(users, chances).astype(np.uint8) for _ in range(RESAMPLES)])
