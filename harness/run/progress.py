"""One progress display on standard error: what is running, for how long, and the time that remains."""

import threading
import time
from typing import Self

from rich import progress as rich_progress
from rich.console import Console
from rich.text import Text

from harness.messages import clock
from harness.plan.trial import Trial
from harness.results.record import Record
from harness.run.estimate import Estimator
from harness.run.fit import Fit
from harness.run.placement import Request
from harness.run.scheduler import Scheduler

REPORT_SECONDS = 30
MOST_NAMED = 3
WORTH_STATING = 60
"""Seconds. A run that has less left gets no line on its estimate."""


class Progress:
    """A bar on a terminal, and in a log file a line for each trial and now and then one on those running."""

    def __init__(self, scheduler: Scheduler, estimator: Estimator, live: bool = True) -> None:
        self.scheduler, self.estimator = scheduler, estimator
        self.done, self.total, self.workers = 0, scheduler.trials_left().total(), 1
        self._stated: set[bool] = set()
        """Whether each estimate that was printed was a rough one."""
        self._next_count = 0.0
        self.running: dict[Fit, float] = {}
        """When each started, the oldest first."""
        self.waiting: dict[Fit, Request] = {}
        """For Ray to place them."""
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.bar = rich_progress.Progress(
            rich_progress.SpinnerColumn(),
            rich_progress.BarColumn(bar_width=20),
            rich_progress.MofNCompleteColumn(),
            rich_progress.TimeElapsedColumn(),
            rich_progress.RenderableColumn(self),
            console=self.console,
            disable=not (live and self.console.is_terminal),
            redirect_stdout=False,
            refresh_per_second=2,
            transient=True,
        )
        self.task = self.bar.add_task("", total=self.total)
        self.expected_end: float | None = None
        self._ended = threading.Event()
        self._reporter = threading.Thread(target=self._report, daemon=True)

    def __enter__(self) -> Self:
        (self._reporter if self.bar.disable else self.bar).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if not self.bar.disable:
            self.bar.stop()

    def __rich__(self) -> Text:
        return Text(f"{self._time_left()}  {self._status()}", no_wrap=True, overflow="ellipsis")

    def started(self, fit: Fit) -> None:
        self.waiting.pop(fit, None)
        self.running[fit] = time.monotonic()
        self.workers = max(self.workers, len(self.running))

    def stopped(self, fit: Fit) -> None:
        self.waiting.pop(fit, None)
        self.running.pop(fit, None)

    def ended(self, trial: Trial, record: Record) -> None:
        self.done += 1
        self.estimator.add(trial.model_on_data, record)
        if time.monotonic() >= self._next_count or self.done >= self.total or self.scheduler.is_finished:
            self._count_again()
        self.bar.update(self.task, completed=self.done, total=self.total)
        what = _title(trial)
        if problem := record.environment.get("gpu_problem"):
            what += f", on the CPU as its GPU does not work ({problem})"
        if record.failed:
            self.console.print(f"[{self.done}/{self.total}] {what} failed: {record.error}")
        elif self.bar.disable:
            self.console.print(
                f"[{self.done}/{self.total}] {what}: {record.seconds['total']:.1f} s; {self._time_left()}"
            )

    def _count_again(self) -> None:
        """What is left. In a large run that takes a while, so it is done less often."""
        started, left = time.monotonic(), self.scheduler.trials_left()
        self.total = self.done + left.total()
        if estimate := self.estimator.of(left):
            workers = max(1, min(self.workers, left.total()))
            under_way = sum(started - since for since in self.running.values())
            self.expected_end = started + (estimate.seconds - under_way) / workers
            is_rough = estimate.guessed > 0
            if is_rough not in self._stated and estimate.seconds / workers >= WORTH_STATING:
                self._stated.add(is_rough)
                self.console.print(f"[{self.done}/{self.total}] Still to come: {estimate.describe(workers)}.")
        self._next_count = time.monotonic() + 100 * (time.monotonic() - started)

    def _report(self) -> None:
        while not self._ended.wait(REPORT_SECONDS):
            if status := self._status():
                self.console.print(f"[{self.done}/{self.total}] {status}")

    def _status(self) -> str:
        """Another thread calls this, so it works on copies."""
        running, waiting = self.running.copy(), self.waiting.copy()
        if not running:
            requests = ", or ".join(sorted(set(map(str, waiting.values()))))
            return f"waiting for Ray to offer {requests}" if requests else ""
        named = []
        for fit, started in list(running.items())[:MOST_NAMED]:
            title = _title(fit.trials[0])
            period = f", test period {fit.period}" if fit.period else ""
            named.append(f"{title}{period} for {clock(time.monotonic() - started)}")
        if more := len(running) - len(named):
            named.append(f"and {more} more")
        return f"running {'; '.join(named)}"

    def _time_left(self) -> str:
        if self.expected_end is None:
            return "-:--:-- left"
        return f"{clock(self.expected_end - time.monotonic())} left"


def _title(trial: Trial) -> str:
    which = "search trial" if trial.stage == "search" else f"seed {trial.seed}"
    return f"{trial.method.name} on {trial.dataset.name}, {which}"
