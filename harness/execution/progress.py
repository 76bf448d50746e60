"""One progress display on standard error, with the time that remains."""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import timedelta
from types import TracebackType
from typing import Self

from rich import progress as rich_progress
from rich.console import Console
from rich.text import Text

from harness.results.record import Record
from harness.trials.job import Job
from harness.trials.trial import Trial

Kind = tuple[str, str]


def kind_of(trial: Trial) -> Kind:
    """Trials of one kind take about equally long."""
    return trial.dataset.name, trial.method.name


class Progress:
    """A bar on a terminal, and a line a trial in a log file."""

    def __init__(self, count_left: Callable[[], Counter[Kind]], workers: int, live: bool = True) -> None:
        self.count_left, self.workers = count_left, workers
        self.left = count_left()
        self.total = self.left.total()
        self.done = 0
        self.durations: dict[Kind, list[float]] = defaultdict(list)
        self.running: dict[Job, tuple[str, float]] = {}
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

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def __rich__(self) -> Text:
        names = ", ".join(dict.fromkeys(name for name, _ in list(self.running.values())))
        return Text(f"{self._time_left()}  {names}", no_wrap=True, overflow="ellipsis")

    def started(self, job: Job) -> None:
        self.running[job] = (job.trials[0].method.name, time.monotonic())

    def stopped(self, job: Job) -> None:
        del self.running[job]

    def ended(self, record: Record) -> None:
        seconds = record.seconds.get("total", 0.0)
        self.done += 1
        self.left = self.count_left()
        self.durations[record.dataset, record.model].append(seconds)
        self.total = self.done + self.left.total()
        self.expected_end = time.monotonic() + self._seconds_left()
        self.bar.update(self.task, completed=self.done, total=self.total)
        what = f"{record.model} on {record.dataset}, " + (
            "search trial" if record.stage == "search" else f"seed {record.seed}"
        )
        if problem := record.environment.get("gpu_problem"):
            what += f", on the CPU as its GPU does not work ({problem})"
        if record.failed:
            self.console.print(f"[{self.done}/{self.total}] {what} failed: {record.error}")
        elif self.bar.disable:
            self.console.print(f"[{self.done}/{self.total}] {what}: {seconds:.1f} s; {self._time_left()}")

    def _seconds_left(self) -> float:
        means = {kind: statistics.fmean(seconds) for kind, seconds in self.durations.items()}
        typical = statistics.fmean(means.values())
        work = sum(count * means.get(kind, typical) for kind, count in self.left.items())
        under_way = sum(time.monotonic() - started for _, started in self.running.values())
        return max(0.0, work - under_way) / max(1, min(self.workers, self.left.total()))

    def _time_left(self) -> str:
        if self.expected_end is None:
            return "-:--:-- left"
        return f"{timedelta(seconds=round(max(0.0, self.expected_end - time.monotonic())))} left"
