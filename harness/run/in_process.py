"""The executor that runs fits here, one at a time, where `print` and `breakpoint()` work."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module

import psutil

from harness.kernels.allocator import release_freed_memory
from harness.plugins.libraries import users_traceback
from harness.results.record import CPU
from harness.run.driver import Driver
from harness.run.fit import FitResult, run_fit
from harness.run.launcher import Lost, slow_imports


class TimedOut(BaseException):
    """Not an `Exception`, which a model might catch."""


def run_in_process(driver: Driver) -> None:
    timeout = driver.plan.options.trial_timeout
    while choice := driver.next_fit():
        fit, request = choice
        device = f"cuda:{request.gpu.number}" if request.gpu else CPU
        if timeout:
            # An import that is cut off would break the later trials.
            for library in (*fit.libraries, *slow_imports(fit.trials[0].imports)):
                import_module(library)
        driver.fit_started(fit)
        outcome: FitResult | Lost
        try:
            with _time_limit(timeout):
                outcome = run_fit(fit, device, request.cpus, partial(driver.fit_reported, fit))
        except TimedOut as error:
            outcome = Lost(log=users_traceback(error), timed_out=True)
        release_freed_memory()
        driver.fit_ended(fit, outcome)


@contextmanager
def _time_limit(seconds: float | None) -> Iterator[None]:
    """Python handles the signal between its instructions, so a call into compiled code ends first."""
    if seconds is None:
        yield
        return

    def expire(*_: object) -> None:
        raise TimedOut

    earlier, children = signal.signal(signal.SIGALRM, expire), _children()
    try:
        try:
            # It repeats, in case a bare `except` swallows the first.
            signal.setitimer(signal.ITIMER_REAL, seconds, 5)
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, earlier)
    except TimedOut:
        for child in _children() - children:
            # The command's own helpers are in sessions of their own.
            with suppress(psutil.Error, OSError):
                if os.getsid(child.pid) == os.getsid(0):
                    child.kill()
        raise


def _children() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))
