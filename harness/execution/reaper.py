"""Ends the command's helper processes with it, even after SIGKILL. Some of Ray's would stay for a minute."""

import select
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress

import psutil

POLL_SECONDS = 1


def watching(process_ids: list[int]) -> "subprocess.Popen[bytes]":
    """A watcher that kills these processes and their descendants when its pipe from this one closes."""
    # -P keeps this folder off its import path, and its own session keeps Ctrl-C from reaching it.
    command = [sys.executable, "-P", __file__, *map(str, process_ids)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


def _reap(process_ids: list[int]) -> None:
    known = set()
    for process_id in process_ids:
        with suppress(psutil.Error):
            known.add(psutil.Process(process_id))
    while not select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
        known = _with_descendants(known)
    for process in _with_descendants(known):
        # psutil refuses if the id now belongs to another process.
        with suppress(psutil.Error):
            process.kill()


def _with_descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    """The living ones and all below them, from one pass over the machine's processes."""
    children = defaultdict(list)
    for process in psutil.process_iter(["ppid"]):
        children[process.info["ppid"]].append(process)
    found, pending = set(), [process for process in processes if process.is_running()]
    while pending:
        found.add(process := pending.pop())
        pending += children.pop(process.pid, [])
    return found


if __name__ == "__main__":
    _reap([int(argument) for argument in sys.argv[1:]])
