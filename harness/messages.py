"""What a command tells its user along the way. A user's text is made safe to show."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

QUIET_SECONDS = 5
"""A step that is shorter says nothing."""
LOG_SECONDS = 15
"""Between two lines on one step, where they cannot overwrite each other."""
_details: list[str] = []
"""One for each slow step that is under way, the innermost last."""


def printable(text: str) -> str:
    """Line breaks and terminal escapes in a name, spelt out."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def plural(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}" if count == 1 else f"{count:,.10g} {noun}s"


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(max(0.0, seconds))))


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


@contextmanager
def slow_step(title: str) -> Iterator[None]:
    """If the block lasts, show its title, its time so far and what `step_progress` says of it."""
    started, ended, depth = time.monotonic(), threading.Event(), len(_details) + 1
    is_terminal = sys.stderr.isatty()

    def show() -> None:
        pause = QUIET_SECONDS
        while not ended.wait(pause):
            pause = 1 if is_terminal else LOG_SECONDS
            if len(details := _details.copy()) == depth:
                line = printable(f"[{clock(time.monotonic() - started)}] {title}{details[-1]}")
                # On a terminal the cursor goes back, so that the next line takes this one's place.
                print(line, end="\x1b[K\r" if is_terminal else "\n", file=sys.stderr, flush=True)
        if is_terminal and pause != QUIET_SECONDS:
            print(end="\x1b[K", file=sys.stderr, flush=True)

    _details.append("")
    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        _details.pop()


def step_progress(text: str) -> None:
    if _details:
        _details[-1] = f": {text}"
