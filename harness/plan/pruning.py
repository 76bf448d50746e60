"""Stop a search's candidate that is behind the earlier ones, by Optuna's median rule.

A candidate is compared only with those of earlier batches, which are in its key. So whether it stops
depends neither on the hardware nor on what else is running.
"""

import statistics
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from harness.plugins.hashing import digest
from harness.tasks.metric import Direction

Curve = Sequence[Mapping[str, float]]
"""One entry an epoch, with `epoch` and, where it was validated, `valid/<metric>`."""
Scores = list[tuple[int, list[float]]]
"""By epoch, the objectives that a fit would have if it stopped there."""
WARM_UP = 0.1
"""The share of its epochs that every candidate gets."""
MOST_COMPARED, MOST_CHECKS = 50, 100


@dataclass(frozen=True)
class Pruning:
    objectives: list[tuple[str, Direction]]
    selection: tuple[str, Direction] | None
    """What selects the epoch that counts. None where the last one does."""
    earlier: tuple[Scores, ...] = ()
    """Of the latest candidates that were trained to their end."""

    @cached_property
    def key(self) -> str:
        return digest(asdict(self))

    def after(self, curve: Curve) -> "Pruning":
        """With one more complete candidate to compare with."""
        return replace(self, earlier=(*self.earlier, self.scores(curve))[-MOST_COMPARED:])

    def should_stop(self, curve: Curve, epochs: int, eval_every: int) -> bool:
        """Only if it is behind in every objective."""
        epoch = int(curve[-1]["epoch"])
        is_due = epoch >= WARM_UP * epochs and epoch % max(1, epochs // MOST_CHECKS) < eval_every
        if not is_due or not (own := self._scores_now(self._validated(curve))):
            return False
        rivals = [_at(scores, epoch) for scores in self.earlier if scores]
        return all(
            _is_below_median(own[place], [each[place] for each in rivals], direction, epoch)
            for place, (_, direction) in enumerate(self.objectives)
        )

    def scores(self, curve: Curve) -> Scores:
        validated = self._validated(curve)
        counts = range(len(validated), 0, -max(1, len(validated) // MOST_CHECKS))[::-1]
        return [(int(validated[count - 1]["epoch"]), self._scores_now(validated[:count])) for count in counts]

    def _validated(self, curve: Curve) -> Curve:
        names = [name for name, _ in self.objectives] + ([self.selection[0]] if self.selection else [])
        return [row for row in curve if all(f"valid/{name}" in row for name in names)]

    def _scores_now(self, validated: Curve) -> list[float]:
        if not validated:
            return []
        if self.selection:
            metric, direction = self.selection
            best = max if direction == "maximize" else min
            counted = [best(validated, key=lambda row: row[f"valid/{metric}"])]
        else:
            # One epoch's values swing too much to judge by.
            counted = list(validated[len(validated) // 2 :])
        return [statistics.fmean(row[f"valid/{name}"] for row in counted) for name, _ in self.objectives]


def _at(scores: Scores, epoch: int) -> list[float]:
    """A fit that has ended keeps its last ones."""
    return scores[max(0, bisect_right(scores, epoch, key=lambda each: each[0]) - 1)][1]


def _is_below_median(value: float, rivals: list[float], direction: Direction, epoch: int) -> bool:
    """An Optuna study can prune on one objective only, so each gets its own."""
    import optuna

    with quiet_optuna():
        pruner, sampler = optuna.pruners.MedianPruner(n_startup_trials=1), optuna.samplers.RandomSampler(0)
        study = optuna.create_study(direction=direction, pruner=pruner, sampler=sampler)
        study.add_trials(
            optuna.create_trial(value=each, intermediate_values={epoch: each}) for each in rivals
        )
        trial = study.ask()
        trial.report(value, epoch)
        return trial.should_prune()


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Its logging is the caller's again after the block."""
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
