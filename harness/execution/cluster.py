"""Start an embedded Ray on loopback, or join a cluster, without Ray contacting anything else."""

import harness.execution.offline  # noqa: F401  # isort: skip

import ipaddress
import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants
from ray._private.node import Node as RayNode

from harness.errors import InputError
from harness.execution import reaper
from harness.execution.resources import Node, local_node

CONNECT_SECONDS = 5
QUIET = {"log_to_driver": False, "logging_level": logging.CRITICAL}


def without_cloud_probes() -> AbstractContextManager[Any]:
    """Ray's API server asks three clouds' metadata addresses who it is, and no option stops it.

    Tune does not need that server, so it is never started.
    """
    return patch.object(RayNode, "start_api_server", lambda *_, **__: None)


@contextmanager
def connect(address: str | None) -> Iterator[list[Node]]:
    """Ray, for the length of the block, and its nodes. A connection that the caller made stays open."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(_join(address) if address else _start())
        yield [node["Resources"] for node in ray.nodes() if node["Alive"]]


@contextmanager
def _start() -> Iterator[None]:
    if "RAY_AUTH_TOKEN_PATH" not in os.environ and not Path("~/.ray/auth_token").expanduser().exists():
        # Ray would write that file, and say so on the terminal.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())
    node = local_node()
    with _network(loopback=True), reaper.watching() as mark:
        try:
            with without_cloud_probes(), reaper.marking(mark):
                ray.init(
                    address="local",
                    num_cpus=node["CPU"],
                    num_gpus=node["GPU"],
                    resources={"TPU": 0},
                    include_dashboard=False,
                    **QUIET,
                )
            yield
        finally:
            ray.shutdown()


@contextmanager
def _join(address: str) -> Iterator[None]:
    with _network(loopback=address != "auto" and _reach(address)):
        try:
            ray.init(address=address, **QUIET)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            ray.shutdown()
            raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
        try:
            yield
        finally:
            ray.shutdown()


def _reach(address: str) -> bool:
    """Whether the head is on loopback. Ray itself would retry a wrong address for minutes."""
    try:
        head = urlsplit(f"//{address}")
        if "://" in address or not (head.hostname and head.port):
            raise ValueError("--address takes HOST:PORT, or auto")
        with socket.create_connection((head.hostname, head.port), CONNECT_SECONDS) as connection:
            return ipaddress.ip_address(connection.getpeername()[0]).is_loopback
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Ray cluster at {address}: {error}.") from None


@contextmanager
def _network(loopback: bool) -> Iterator[None]:
    """Ray reads the switch when it is imported, and its child processes read it again."""
    switch = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0" if loopback else "1"}
    with patch.dict(os.environ, switch), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", not loopback):
        yield
