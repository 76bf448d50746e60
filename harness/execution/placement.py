"""What each job asks Ray for. Ray finds it a node, and an autoscaler adds one if none has room."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from harness.errors import InputError
from harness.execution.gpus import local_gpus
from harness.execution.machine import Node
from harness.execution.resources import Resources
from harness.methods.method import Method
from harness.results.dataset import Dataset
from harness.suites.plan import PlannedRow, varied_label
from harness.suites.spaces import widest
from harness.trials.job import Job

GIB = 2**30
WORKER_MEMORY = GIB // 2
"""A worker with torch imported, before any training."""
CLEAR_EXCESS = 2
"""An estimate is generous, so a node is too small only for one of over this many times its memory."""
UNKNOWN_CORE_MEMORY, UNKNOWN_GPU_MEMORY = 2 * GIB, 16 * GIB
GPU_SHARES = (0.125, 0.25, 0.5, 1.0)
GPU_HEADROOM = 2
"""A trial's share of a GPU holds this many times its memory estimate."""
WAITING_FOR_NODES = 32
"""On a cluster this many more jobs of a size wait in Ray, which is how an autoscaler sees demand."""


@dataclass(frozen=True)
class Need:
    name: str
    memory: int
    trains: bool
    is_built_in: bool

    @classmethod
    def of(cls, method: Method, dataset: Dataset, label: str | None = None) -> Self:
        memory = method.memory(dataset.prepared.periods[-1].training)
        return cls(
            f"{label or method.name} on {dataset.name}", memory, method.trains, method.source.is_built_in
        )

    @classmethod
    def of_row(cls, row: PlannedRow) -> Self:
        """At the widest settings that its search can propose."""
        training = row.dataset.prepared.periods[-1].training
        searched = row.root or row
        settings = widest(searched.method, searched.search.space, training) if searched.search else {}
        label = varied_label(row.entry, row.method, row.varied | settings)
        return cls.of(row.with_searched(settings), row.dataset, label)


@dataclass(frozen=True, order=True)
class Request:
    gpus: float
    memory: int
    cpus: int

    def __str__(self) -> str:
        return describe([self.bundle])

    @property
    def bundle(self) -> dict[str, float]:
        return {"CPU": self.cpus, "GPU": self.gpus, "memory": self.memory}

    def slots(self, node: Node) -> int:
        """How many fit on the node. A share cannot span two GPUs."""
        slots = [node.get(name, 0) // self.bundle[name] for name in ("CPU", "memory") if self.bundle[name]]
        if self.gpus:
            slots.append(int(node.get("GPU", 0)) * int(1 / self.gpus + 1e-9))
        return int(min(slots))


class Placement:
    """Tune reuses a worker only for an equal request, so requests come in few sizes."""

    def __init__(
        self, resources: Resources, nodes: list[Node], needs: Sequence[Need], is_local: bool
    ) -> None:
        self.resources, self.nodes, self.is_local = resources, nodes, is_local
        per_core = (node.get("memory", 0) / node["CPU"] for node in nodes if node.get("CPU"))
        share = resources.cpus_per_trial * min(per_core, default=UNKNOWN_CORE_MEMORY)
        sizes = (WORKER_MEMORY + need.memory for need in needs)
        self.small = max((size for size in sizes if size <= share), default=0)
        """One size for all that fit in their cores' share of the memory, which leaves no core idle."""
        self._known: dict[tuple[Method, Dataset], Request] = {}

    def of_job(self, job: Job) -> Request:
        pairs = [(trial.method, trial.dataset) for trial in job.trials]
        self._known |= {pair: self.request(Need.of(*pair)) for pair in pairs if pair not in self._known}
        return max(self._known[pair] for pair in pairs)

    def request(self, need: Need) -> Request:
        cpus, gpus, size = self.resources.cpus_per_trial, self._gpus(need), WORKER_MEMORY + need.memory
        size = self.small if size <= self.small else math.ceil(size / GIB) * GIB
        offered = (int(node.get("memory", 0)) for node in self.nodes if Request(gpus, 0, cpus).slots(node))
        most = max(offered, default=0)
        # This machine has passed `require_room`, and no larger one can come.
        fits = most and (self.is_local or need.memory <= CLEAR_EXCESS * most)
        return Request(gpus, min(size, most) if fits else size, cpus)

    def slots(self, request: Request) -> int:
        return sum(map(request.slots, self.nodes))

    def most_waiting(self, request: Request) -> int:
        """A worker that ends a job is kept only if another of that size is waiting."""
        return self.slots(request) + (0 if self.is_local else WAITING_FOR_NODES)

    def _gpus(self, need: Need) -> float:
        """The built-in models that do not train are solved on the CPU. An outside one may use a given GPU."""
        if (given := self.resources.gpus_per_trial) is not None:
            return given if need.trains or not need.is_built_in else 0
        if not (need.trains and any(node.get("GPU") for node in self.nodes)):
            return 0
        capacity = min(local_gpus() if self.is_local else [], default=UNKNOWN_GPU_MEMORY)
        # Each process also holds a CUDA context and the allocator's cache.
        return next((each for each in GPU_SHARES if each * capacity >= GIB + GPU_HEADROOM * need.memory), 1.0)


def require_room(resources: Resources, node: Node, needs: Sequence[Need]) -> None:
    """For this machine. A cluster is not refused, because it may grow."""
    asked = Request(resources.gpus_per_trial or 0, 0, resources.cpus_per_trial)
    if not asked.slots(node):
        raise InputError(
            f"No node has {asked} for a trial: this command may use {describe([node])}. "
            "Lower --cpus-per-trial or --gpus-per-trial."
        )
    largest = max(needs, key=lambda need: need.memory)
    if largest.memory > CLEAR_EXCESS * node["memory"]:
        raise InputError(
            f"{largest.name} needs about {largest.memory / GIB:,.1f} GiB, and this command may use "
            f"{node['memory'] / GIB:,.1f}. Use fewer snapshots, a smaller width, a date window or k_core."
        )


def describe(nodes: Sequence[Node]) -> str:
    """Their resources in all."""
    cpus, gpus, memory = (sum(node.get(name, 0) for node in nodes) for name in ("CPU", "GPU", "memory"))
    parts = [f"{count:g} {name}{'s' * (count != 1)}" for count, name in ((cpus, "CPU"), (gpus, "GPU"))]
    return f"{', '.join(parts)} and {memory / GIB:,.1f} GiB" if memory else " and ".join(parts)
