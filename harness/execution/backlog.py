"""The trials that are still to run. A stored result answers a trial at once, which is all of resume."""

from collections import Counter, defaultdict, deque
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from harness.execution.progress import Kind, kind_of
from harness.results.record import Record, Result
from harness.results.store import Store
from harness.trials.trial import Trial

Job = Generator[list[Trial], list[Record], None]
"""Yields a batch of trials, and is sent their records when all of them have ended."""


@dataclass(eq=False)
class _Waiting:
    job: Job
    batch: list[Trial]
    missing: int = 0


def reusable(store: Store, trial: Trial) -> Record | None:
    """The stored result, unless it lacks wanted outputs or crashed. A divergence would only recur."""
    record = store.find(trial.key)
    if record is None or record.status == "crashed":
        return None
    return None if trial.keep_outputs and not record.outputs and not record.failed else record


def _taking_turns(trials: deque[Trial]) -> deque[Trial]:
    """One trial of every model first: a stopped run still has every row, and the time estimate is sound."""
    turns, places = Counter[Kind](), {}
    for trial in trials:
        turns[kind_of(trial)] += 1
        places[trial.key] = (trial.stage == "final", trial.seed, turns[kind_of(trial)])
    return deque(sorted(trials, key=lambda trial: places[trial.key]))


class Backlog:
    def __init__(self, store: Store, jobs: Iterable[Job]) -> None:
        self.store = store
        self.pending: deque[Trial] = deque()
        self.ended: dict[str, Record] = {}
        self.reused = 0
        self.unended = Counter[Kind]()
        """The trials that are pending or running."""
        self._waiting: dict[str, list[_Waiting]] = defaultdict(list)
        for job in jobs:
            self._advance(job, None)
        self.pending = _taking_turns(self.pending)

    @property
    def is_finished(self) -> bool:
        return not self._waiting

    def finish(self, result: Result) -> None:
        self.store.save(result)
        self.ended[result.record.key] = result.record
        self.unended[result.record.dataset, result.record.model] -= 1
        for waiting in self._waiting.pop(result.record.key):
            waiting.missing -= 1
            if not waiting.missing:
                self._advance(waiting.job, waiting.batch)

    def _advance(self, job: Job, ended_batch: list[Trial] | None) -> None:
        try:
            batch = next(job) if ended_batch is None else job.send(self._records(ended_batch))
            while not self._enqueue(_Waiting(job, batch)):
                batch = job.send(self._records(batch))
        except StopIteration:
            return

    def _enqueue(self, waiting: _Waiting) -> int:
        """Queue the trials of a batch that have no result, and count them."""
        for trial in waiting.batch:
            if trial.key in self.ended:
                continue
            if trial.key not in self._waiting:
                if record := reusable(self.store, trial):
                    self.ended[trial.key] = record
                    self.reused += 1
                    continue
                # A search cannot go on until its batch ends, so its trials go first.
                (self.pending.appendleft if trial.stage == "search" else self.pending.append)(trial)
                self.unended[kind_of(trial)] += 1
            self._waiting[trial.key].append(waiting)
            waiting.missing += 1
        return waiting.missing

    def _records(self, batch: list[Trial]) -> list[Record]:
        return [self.ended[trial.key] for trial in batch]
