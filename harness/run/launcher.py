"""A process that starts each of a worker's fits in a child of its own.

A fork cannot use CUDA or Metal once its parent has touched them, and an import can do that unseen. So the
launcher is a fresh Python that loads no user's code and no device: it passes each fit on as bytes.
"""

import ctypes
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import IO, cast

import psutil

from harness.processes import python_command

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
IS_LINUX = sys.platform == "linux"
SLOW_TO_IMPORT = ("sklearn", "torch_geometric")
SECONDS_TO_EXIT = 2
"""For threads that are still writing, such as a logger's."""
LONGEST_LOG = 2**20


@dataclass(frozen=True)
class Order:
    """All that the launcher knows of a fit."""

    libraries: Sequence[str]
    """Imported once, for all the fits to come. None of them may touch a device."""
    code_files: Sequence[str]
    gpus: Sequence[str]
    """As `CUDA_VISIBLE_DEVICES` names them. The fit sees no others."""
    threads: int
    timeout: float | None
    report_seconds: float = 0
    """A report that comes sooner than this after the last is dropped."""


@dataclass(frozen=True)
class Finished:
    result: bytes
    """A pickled `FitResult`."""
    last_report: dict[str, float]
    log: str = ""


@dataclass(frozen=True)
class Lost:
    """A fit that ended without a result."""

    cause: str = ""
    log: str = ""
    timed_out: bool = False


Message = dict[str, float] | Finished | Lost
"""A fit reports each validation, and then ends in one of the other two."""


def slow_imports(modules: Iterable[str]) -> list[str]:
    return sorted({name.partition(".")[0] for name in modules}.intersection(SLOW_TO_IMPORT))


class Launcher:
    """The worker's handle on it. It ends with the worker, and its fit with it."""

    def __init__(self) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            command = python_command(serve, str(theirs.fileno()))
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True)

    def run(self, order: Order, pieces: Sequence[memoryview]) -> Iterator[Message]:
        """`pieces` are the pickles that `shipping.unpack` reads."""
        self._connection.send((order, len(pieces)))
        for piece in pieces:
            self._connection.send_bytes(piece)
        while isinstance(message := self._connection.recv(), dict):
            yield message
        yield message

    def close(self) -> None:
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(SECONDS_TO_EXIT)


def serve(descriptor: str) -> None:
    worker = Connection(int(descriptor))
    os.set_inheritable(worker.fileno(), False)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})  # The worker has it blocked.
    if IS_LINUX:  # What a fit leaves behind then falls to this process, even from another session.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    # The libraries make many lasting objects and no garbage, and a fork then leaves their pages shared.
    gc.disable()
    from harness.run import shipping

    with suppress(EOFError, ConnectionError):
        while True:
            order, count = worker.recv()
            pieces = [worker.recv_bytes() for _ in range(count)]
            for library in order.libraries:
                import_module(library)
            shipping.warm_up(order.code_files)
            gc.freeze()
            with tempfile.TemporaryFile() as output:
                for stream in (1, 2):
                    os.dup2(output.fileno(), stream)
                ending = _supervise(order, pieces, worker)
                worker.send(replace(ending, log=_tail(output)))


def _supervise(order: Order, pieces: list[bytes], worker: Connection) -> Finished | Lost:
    # On macOS a fork is unsafe even so, because its system libraries start threads.
    context = multiprocessing.get_context("fork") if IS_LINUX else multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run_in_child, args=(order, pieces, sender, worker))
    child.start()
    sender.close()
    pieces.clear()
    try:
        ending = _relay(child, receiver, worker, order)
        if isinstance(ending, Finished):
            _wait_for_exit(child)
        return ending
    finally:
        receiver.close()
        _end_with_descendants(child)


def _relay(child: BaseProcess, fit: Connection, worker: Connection, order: Order) -> Finished | Lost:
    deadline, next_report = time.monotonic() + (order.timeout or float("inf")), 0.0
    while time.monotonic() < deadline:
        # The pipe does not tell of a death while a process that the fit has forked holds it open.
        was_alive = child.is_alive()
        readable = wait([fit, worker], 0.2)
        if worker in readable:
            raise EOFError("The worker has gone.")
        if fit in readable:
            try:
                message = fit.recv()
            except (EOFError, OSError):
                return _death(child)
            if isinstance(message, Finished):
                return message
            if (now := time.monotonic()) >= next_report:
                worker.send(message)
                next_report = now + order.report_seconds
                deadline += time.monotonic() - now  # A full pipe holds the fit up.
        elif not was_alive:
            return _death(child)
    return Lost(timed_out=True)


def _death(child: BaseProcess) -> Lost:
    _wait_for_exit(child)
    code = child.exitcode or 0
    return Lost(str(signal.strsignal(-code)) if code < 0 else f"exit code {code}")


def _wait_for_exit(child: BaseProcess) -> None:
    deadline = time.monotonic() + SECONDS_TO_EXIT
    while child.is_alive() and time.monotonic() < deadline:
        child.join(0.05)


def _end_with_descendants(child: BaseProcess) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(cast(int, child.pid), signal.SIGKILL)
    child.kill()
    child.join()
    # Again, because one may have started another since the last look.
    while IS_LINUX and _has_children():
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        os.wait()


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _run_in_child(order: Order, pieces: list[bytes], sender: Connection, worker: Connection) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(order.gpus)
    os.setpgid(0, 0)
    if IS_LINUX:
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    worker.close()
    os.register_at_fork(after_in_child=sender.close)
    gc.enable()
    sys.stdout = sys.stderr = open(1, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
    from harness.run import shipping

    result, last_report = shipping.run_shipped(pieces, order.gpus, order.threads, sender.send)
    sys.stdout.flush()
    sender.send(Finished(pickle.dumps(result), last_report))


def _tail(output: IO[bytes]) -> str:
    size = output.seek(0, os.SEEK_END)
    output.seek(max(0, size - LONGEST_LOG))
    text = output.read().decode(errors="replace")
    return f"[earlier output is cut]\n{text}" if size > LONGEST_LOG else text
