"""How much of a machine each trial gets, and how many trials run at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import joblib
import psutil
from pydantic import Field, field_validator, model_validator

from harness.errors import InputError
from harness.execution.gpus import local_gpus
from harness.settings import Settings, without_none

GIB = 2**30
WORKER_MEMORY = GIB // 2
"""A worker with torch imported, before any training."""
UNKNOWN_GPU_MEMORY = 16 * GIB
GPU_SHARES = (0.125, 0.25, 0.5, 1.0)
GPU_HEADROOM = 2
"""A trial's share of a GPU holds this many times its memory estimate."""

Node = Mapping[str, float]


class Resources(Settings):
    in_process: bool = False
    """Run the trials one by one in this process, without Ray."""
    address: str | None = None
    """An existing Ray cluster to join."""
    cpus_per_trial: int = Field(default=1, ge=1)
    gpus_per_trial: float | None = Field(default=None, ge=0)
    """By default the smallest share of a GPU that holds the largest trial."""
    workers: int | None = Field(default=None, ge=1)
    """The most trials at once."""

    @classmethod
    def of(
        cls, in_process: bool, address: str | None, cpus: int | None, gpus: float | None, workers: int | None
    ) -> Self:
        given = {"address": address, "cpus_per_trial": cpus, "gpus_per_trial": gpus, "workers": workers}
        return cls.parse({"in_process": in_process} | without_none(given), "the run")

    @field_validator("gpus_per_trial")
    @classmethod
    def _one_device(cls, gpus: float | None) -> float | None:
        if gpus is not None and (gpus > 1 or 0 < gpus < 0.01):
            raise ValueError("a trial runs on one device, so give 0, or 0.01 to 1")
        return gpus

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.in_process and (self.address or (self.workers or 1) > 1):
            raise ValueError("--in-process runs one trial at a time here, so drop --address and --workers")
        return self


@dataclass(frozen=True)
class Allocation:
    request: dict[str, float]
    workers: int


def local_node() -> Node:
    return {"CPU": joblib.cpu_count(), "GPU": len(local_gpus()), "memory": psutil.virtual_memory().total}


def allocate(resources: Resources, nodes: list[Node], largest: tuple[int, str]) -> Allocation:
    """`largest` is the estimated memory and the name of the largest trial.

    Every trial gets the same request, because Tune reuses a worker only for an equal one.
    """
    needed, name = largest
    gpus = resources.gpus_per_trial
    if gpus is None:
        gpus = _default_gpu_share(needed, resources) if any(node.get("GPU") for node in nodes) else 0
    request = {"CPU": float(resources.cpus_per_trial), "GPU": gpus}
    fitting = [node for node in nodes if _slots(node, request)]
    if not fitting:
        offered = sorted({f"{node.get('CPU', 0):g} CPUs and {node.get('GPU', 0):g} GPUs" for node in nodes})
        raise InputError(
            f"No node has {resources.cpus_per_trial} CPUs and {gpus:g} GPUs for a trial; "
            f"the nodes have {', or '.join(offered)}. Lower --cpus-per-trial or --gpus-per-trial."
        )
    most_memory = max(node["memory"] for node in fitting)
    # The estimate is generous, so only a clear excess is refused.
    if needed > 2 * most_memory:
        raise InputError(
            f"{name} needs about {needed / GIB:,.0f} GiB, and no node offers over {most_memory / GIB:,.0f}. "
            "Use fewer snapshots, a smaller width, a date window or k_core."
        )
    request["memory"] = int(min(WORKER_MEMORY + needed, most_memory))
    slots = sum(_slots(node, request) for node in fitting)
    return Allocation(request, min(slots, resources.workers or slots))


def _slots(node: Node, request: Mapping[str, float]) -> int:
    slots = [int(node.get(name, 0) // amount) for name, amount in request.items() if amount and name != "GPU"]
    if request["GPU"]:
        slots.append(int(node.get("GPU", 0)) * int(1 / request["GPU"] + 1e-9))
    return min(slots)


def _default_gpu_share(needed: int, resources: Resources) -> float:
    capacity = min([] if resources.address else local_gpus(), default=UNKNOWN_GPU_MEMORY)
    # Each process also holds a CUDA context and the allocator's cache.
    return next((share for share in GPU_SHARES if share * capacity >= GIB + GPU_HEADROOM * needed), 1.0)
