"""What this command may use of its machine: its GPUs, and what its cgroups and its Slurm job allow."""

import json
import logging
import math
import os
import subprocess
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import joblib
import psutil
import torch

from harness.messages import slow_step
from harness.plan.options import Options
from harness.processes import python_command

GIB = 2**30
CUDA_CONTEXT = GIB
"""What a process takes of a GPU before it holds a tensor, with a margin."""
OLDEST_FOR_CUDA_13 = (7, 5)
MEMBERSHIPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
logger = logging.getLogger(__name__)


class Gpu(NamedTuple):
    number: int
    """Among those that this process sees."""
    id: str
    """As `CUDA_VISIBLE_DEVICES` names it."""
    free_memory: int


class Machine(NamedTuple):
    cores: int
    memory: int
    gpus: tuple[Gpu, ...] = ()
    """Those that work and have room."""

    def workers(self, options: Options) -> int:
        """The most fits at once."""
        by_cores = self.cores // options.cpus_per_trial
        return 1 if options.in_process else min(by_cores, options.workers or by_cores)


def this_machine(with_gpus: bool = False) -> Machine:
    return Machine(_cores(), _memory(), _usable_gpus() if with_gpus else ())


def gpu_problem(number: int) -> str | None:
    """Why this GPU cannot compute, such as a driver that is older than torch's CUDA. This starts CUDA."""
    try:
        with warnings.catch_warnings(action="ignore"):
            is_too_old = torch.cuda.get_device_capability(number) < OLDEST_FOR_CUDA_13
            if is_too_old and int((torch.version.cuda or "0").partition(".")[0]) >= 13:
                return (
                    f"CUDA 13 has dropped the {torch.cuda.get_device_name(number)}. Install torch's CUDA 12 "
                    "build (compute platform CUDA 12.6)"
                )
            torch.ones(1, device=f"cuda:{number}").add(1).item()
    except Exception as error:  # torch raises three kinds, by where it fails.
        return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return None


def _usable_gpus() -> tuple[Gpu, ...]:
    with warnings.catch_warnings(action="ignore"):
        count = torch.cuda.device_count()
    if not count:
        return ()
    # In another process, so that this one holds no memory on them.
    with slow_step("Trying the GPUs"):
        tried = subprocess.run(python_command(_print_free_memory, str(count)), capture_output=True, text=True)
    if tried.returncode:
        found = [f"trying it ended a process (exit code {tried.returncode})"] * count
    else:
        found = json.loads(tried.stdout.splitlines()[-1])
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    ids = visible.replace(" ", "").split(",") if visible else list(map(str, range(count)))
    usable: list[Gpu] = []
    for number, (name, free) in enumerate(zip(ids, found, strict=False)):
        if isinstance(free, str):
            logger.warning("GPU %s is not used, because it does not work: %s.", name, free)
        elif free < CUDA_CONTEXT:
            logger.warning("GPU %s is not used, because only %.1f GiB of it is free.", name, free / GIB)
        else:
            usable.append(Gpu(number, name, free))
    if not usable:
        logger.warning("Using the CPU.")
    return tuple(usable)


def _print_free_memory(count: str) -> None:
    """Of each GPU, or else its problem."""
    print(json.dumps([gpu_problem(each) or torch.cuda.mem_get_info(each)[0] for each in range(int(count))]))


def free_memory() -> int:
    """What is left for other processes of this command."""
    return min(psutil.virtual_memory().available, _memory() - psutil.Process().memory_full_info().uss)


def _cores() -> int:
    quotas = (
        _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        for group in _own_cgroups("cpu")
    )
    allowed = [math.ceil(quota / period) for quota, period in filter(None, quotas)]
    return min(filter(None, [joblib.cpu_count(), _slurm_cores(), *allowed]))


def _memory() -> int:
    files = (
        group / name for group in _own_cgroups("memory") for name in ("memory.max", "memory.limit_in_bytes")
    )
    megabytes = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm_cores()
    limits = [limit for file in files for limit in _numbers(file)]
    return min(filter(None, [psutil.virtual_memory().total, megabytes * 2**20, *limits]))


def _slurm_cores() -> int:
    return _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")


def _slurm(name: str) -> int:
    """0 if there is no limit."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _own_cgroups(controller: str) -> Iterator[Path]:
    """With their ancestors, whose limits hold too. Ray and joblib read only the root's."""
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        # Version 2 has one tree, whose line names no controller.
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (CGROUPS / controllers / group for group in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    """Empty if a file is missing or sets no limit, which is written `max` or -1."""
    with suppress(OSError):
        words = [word for file in files for word in file.read_text().split()]
        if all(map(str.isdecimal, words)):
            return list(map(int, words))
    return []
