"""Start an embedded Ray on loopback, or join a cluster, without Ray contacting anything else."""

import logging
import os
import secrets
import signal
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private import utils as ray_utils
from ray._private.node import Node as RayNode

from harness import processes
from harness.errors import InputError
from harness.messages import slow_step
from harness.processes import scratch_folder
from harness.run.address import NO_CLIENT, describe_address, reach
from harness.run.machine import Machine, free_memory
from harness.run.placement import Node

LONGEST_FOLDER = 36
"""In bytes. A socket's path may have 103, and Ray adds up to 67."""
SHORT_PARENT = "/tmp"
LEAST_MEMORY = 2**29
TOKEN = secrets.token_hex()
"""One for the process, because Ray reads it only once."""
# The second is not a URL, so not even the opt-out is reported.
NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled"}
# Relative paths in a user's model then mean what they do outside Ray.
RAY_DEFAULTS = {"RAY_CHDIR_TO_TRIAL_DIR": "0"}


@dataclass(frozen=True)
class Cluster:
    address: str
    nodes: list[Node]
    """Those that it has now."""
    scratch: Path
    """A folder on this machine that ends with the connection."""


def without_cloud_probes() -> AbstractContextManager[Any]:
    """Ray's API server asks three clouds' metadata addresses who it is, and no option stops it.

    Tune does not need that server, so it is never started.
    """
    return patch.object(RayNode, "start_api_server", lambda *_, **__: None)


@contextmanager
def connect(address: str | None, machine: Machine | None) -> Iterator[Cluster]:
    """Ray for the length of the block, started on `machine` or else joined. The caller's own stays open."""
    if ray.util.client.ray.is_connected():
        raise InputError(f"{NO_CLIENT}.")
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()))
        stack.enter_context(patch.dict(os.environ, RAY_DEFAULTS | dict(os.environ) | NO_REPORTS))
        if machine:
            with slow_step("Starting Ray"):
                stack.enter_context(_start(scratch, machine))
        else:
            stack.enter_context(processes.watching(scratch))
            if address and not ray.is_initialized():
                stack.enter_context(_join(address))
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        yield Cluster(ray.get_runtime_context().gcs_address, nodes, scratch)


@contextmanager
def _start(scratch: Path, machine: Machine) -> Iterator[None]:
    if "RAY_AUTH_TOKEN_PATH" not in os.environ and not Path("~/.ray/auth_token").expanduser().exists():
        # Ray would write that file, and say so on the terminal.
        os.environ.setdefault("RAY_AUTH_TOKEN", TOKEN)
    memory = max(free_memory(), LEAST_MEMORY)
    object_store = ray_utils.resolve_object_store_memory(memory)
    with ExitStack() as stack:
        folders, for_ray = [scratch], scratch
        if len(os.fsencode(scratch)) > LONGEST_FOLDER:
            folders.append(stack.enter_context(scratch_folder(SHORT_PARENT)))
            (for_ray := folders[-1] / "link").symlink_to(scratch)
        stack.enter_context(_network(loopback=True))
        mark = stack.enter_context(processes.watching(*folders))
        stack.callback(_shut_down)
        with without_cloud_probes(), processes.marking(mark), _blocking_sigterm():
            _init(
                address="local",
                num_cpus=machine.cores,
                num_gpus=0,  # The placement hands them out.
                resources={"TPU": 0},
                object_store_memory=object_store,
                include_dashboard=False,
                _memory=memory - object_store,
                _temp_dir=str(for_ray),
            )
        yield


@contextmanager
def _blocking_sigterm() -> Iterator[None]:
    """Ray's processes inherit this. If they ended first, Ray would abort the command or stall it."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _shut_down() -> None:
    """Ray would send each of them SIGTERM first, and wait for it in vain."""
    kill = RayNode.kill_all_processes
    with patch.object(RayNode, "kill_all_processes", lambda node, **_: kill(node, check_alive=False)):
        ray.shutdown()


@contextmanager
def _join(address: str) -> Iterator[None]:
    with _network(loopback=reach(address)), ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            _init(address=address)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            raise InputError(f"Cannot join the Ray cluster at {describe_address(address)}: {error}") from None
        yield


def _init(**options: Any) -> None:
    """Ray would replace the caller's handler of SIGTERM for good, and answer it with a native stack dump."""
    with (
        patch.object(ray_utils, "set_sigterm_handler", lambda _: None),
        patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        ray.init(log_to_driver=False, logging_level=logging.CRITICAL, **options)


@contextmanager
def _network(loopback: bool) -> Iterator[None]:
    """On loopback Ray does not look for its address through a socket towards public DNS.

    It reads the switch when it is imported, and its child processes read it again.
    """
    switch = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0" if loopback else "1"}
    with patch.dict(os.environ, switch), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", not loopback):
        yield
