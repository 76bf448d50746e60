"""A command's helper processes and temporary folders, which end with it even after SIGKILL.

Some of Ray's would stay for a minute. Helpers are known by a mark in their environment. Their ancestry
would not do: Ray's daemons die with the command, and then nothing leads to the workers that they started.
"""

import fcntl
import gc
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from harness.errors import InputError

PREFIX = "harness-"
OWNER_FILE = f"owner-{socket.gethostname()}"
"""Locked while the folder is in use. Another machine that shares the disk might not see the lock."""


def python_command(function: Callable[..., object], *arguments: str) -> list[str]:
    """Calls the function in a fresh Python that has this one's import path."""
    call = f"from {function.__module__} import {function.__name__} as main; main(*sys.argv[1:])"
    return [
        sys.executable,
        "-c",
        f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; {call}",
        *arguments,
    ]


@contextmanager
def watching(*folders: Path) -> Iterator[dict[str, str]]:
    """A mark for helpers' environments. Whatever inherits it ends with the block, or with this process."""
    name = f"HARNESS_HELPER_{secrets.token_hex(8)}"
    command = python_command(_reap, name, *map(str, folders))
    # Its own session keeps Ctrl-C from reaching it.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        # Without SPT_NOENV, a process that takes a title writes it over the environment that others can read.
        yield {name: "1", "SPT_NOENV": "1"}


@contextmanager
def marking(mark: dict[str, str]) -> Iterator[None]:
    """For helpers that a library starts. Unlike `patch.dict`, it keeps what the library itself sets."""
    added = {name: value for name, value in mark.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _reap(name: str, *folders: str) -> None:
    # A scheduler sends it to every process of the job.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdin.read()
    killed: set[psutil.Process] = set()
    # Again, because a helper may have started another since the last look.
    while found := _marked(name) - killed:
        for process in found:
            # psutil refuses if the id now belongs to another process.
            with suppress(psutil.Error):
                process.kill()
        killed |= found
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _marked(name: str) -> set[psutil.Process]:
    return {
        process for process in psutil.process_iter(["environ"]) if name in (process.info["environ"] or ())
    }


@contextmanager
def scratch_folder(parent: str) -> Iterator[Path]:
    _remove_abandoned(Path(parent))
    try:
        Path(parent).mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=os.path.abspath(parent)))
    except OSError as error:
        raise InputError(f"Cannot make a temporary folder in {parent}: {error.strerror}.") from None
    try:
        with (folder / "unlocked").open("w") as owner:
            with suppress(OSError):  # Without locks the folder never looks abandoned.
                fcntl.flock(owner, fcntl.LOCK_EX)
                os.rename(owner.name, folder / OWNER_FILE)
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid():
                with (folder / OWNER_FILE).open("r+") as owner:
                    fcntl.flock(owner, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)


@contextmanager
def paused_collector() -> Iterator[None]:
    """For a block of imports. Python would walk their many lasting objects again and again, in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # Together they move everything to the oldest generation, unseen.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
