"""Check a cluster's address before Ray does, which would retry a wrong one for minutes."""

import ipaddress
import os
import socket
from urllib.parse import urlsplit

from harness.errors import InputError

ADDRESS_VARIABLE = "RAY_ADDRESS"
CONNECT_SECONDS = 5
NO_CLIENT = (
    "Ray Client (ray://) and the job server (http://) are not supported. Run the command on a node of the "
    "cluster with the head's HOST:PORT, or send it there with `ray job submit`"
)


def describe_address(address: str) -> str:
    """With its origin, since a variable is easily forgotten."""
    return f"{address} (from {ADDRESS_VARIABLE})" if address == os.environ.get(ADDRESS_VARIABLE) else address


def reach(address: str) -> bool:
    """Whether the head is known to be on loopback. Only Ray can tell where `auto` leads."""
    if address == "auto":
        return False
    try:
        if "://" in address:
            raise ValueError(NO_CLIENT)
        head = urlsplit(f"//{address}")
        if not (head.hostname and head.port):
            raise ValueError("an address is HOST:PORT, or auto")
        with socket.create_connection((head.hostname, head.port), CONNECT_SECONDS) as connection:
            return ipaddress.ip_address(connection.getpeername()[0]).is_loopback
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Ray cluster at {describe_address(address)}: {error}. "
            "--address local uses this machine."
        ) from None
