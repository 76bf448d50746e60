"""Use a GPU only if it works."""

import logging
import warnings
from functools import cache

import torch

from harness.execution.forked import ChildDied, in_child

logger = logging.getLogger(__name__)


def gpu_problem(index: int = 0) -> str | None:
    """Why this GPU cannot compute, such as a driver that is older than torch's CUDA."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=f"cuda:{index}").add(1).item()
    except Exception as error:  # torch raises three kinds, by where it fails.
        return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return None


@cache
def local_gpus() -> list[int]:
    """The memory of each of this machine's GPUs. There are none unless one works."""
    with warnings.catch_warnings(action="ignore"):
        count = torch.cuda.device_count()
    if not count:
        return []
    try:
        # In a child, so that this process holds no memory on them.
        found = _inspect(count) if torch.cuda.is_initialized() else in_child(lambda: _inspect(count))
    except ChildDied as death:
        found = f"trying it ended a process ({death})"
    if isinstance(found, str):
        logger.warning("Using the CPU, because the GPU does not work: %s.", found)
        return []
    return found


def _inspect(count: int) -> list[int] | str:
    problems = [gpu_problem(index) for index in range(count)]
    if all(problems):
        return str(problems[0])
    return [torch.cuda.get_device_properties(index).total_memory for index in range(count)]
