"""Which fit goes next, and with how many cores, how much memory and which GPU."""

import logging
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice

from harness.errors import InputError
from harness.messages import plural
from harness.methods.method import Method
from harness.plan.experiment import Experiment
from harness.plan.options import Options
from harness.plan.spaces import widest
from harness.run.fit import Fit
from harness.run.machine import CUDA_CONTEXT, GIB, Gpu, Machine
from harness.tasks.base import Dataset

Node = Mapping[str, float]
"""Its resources, by Ray's names for them."""
WORKER_MEMORY = GIB // 2
"""A worker with torch imported, before any training."""
CLEAR_EXCESS = 2
"""An estimate is generous, so a node is too small only for one of over this many times its memory."""
GPU_HEADROOM = 2
"""A fit's share of a GPU holds this many times its memory estimate, for the allocator's cache."""
EDGES_PER_SHARER = {"ranking": 2_500, "rating": 25_000}
"""A built-in model beats a core only with this many training edges for each other fit on its GPU.
The rating models take many tiny steps an epoch, and so gain far less."""
UNKNOWN_CORE_MEMORY, UNKNOWN_GPU_MEMORY = 2 * GIB, 16 * GIB
WAITING_FOR_NODES = 32
"""On a cluster this many more fits of a size wait in Ray, which is how an autoscaler sees demand."""
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    cpus: int
    memory: int
    gpus: float = 0
    """A share of one GPU."""
    gpu: Gpu | None = None
    """Which of this machine's. On a cluster Ray chooses."""

    def __str__(self) -> str:
        return describe([{"CPU": self.cpus, "GPU": self.gpus, "memory": self.memory}])

    @property
    def bundle(self) -> dict[str, float]:
        """What Ray is asked for."""
        return {"CPU": self.cpus, "GPU": 0 if self.gpu else self.gpus, "memory": self.memory}

    def slots(self, node: Node) -> int:
        """How many fit on the node. A share cannot span two GPUs."""
        slots = [node.get("CPU", 0) // self.cpus]
        if self.memory:
            slots.append(node.get("memory", 0) // self.memory)
        if self.gpus:
            slots.append(int(node.get("GPU", 0)) * int(1 / self.gpus + 1e-9))
        return int(min(slots))


def uses_gpu(method: Method, options: Options) -> bool:
    """The built-in models that do not train are solved on the CPU. An outside one may use a given GPU."""
    if options.gpus_per_trial is None:
        return method.trains
    return options.gpus_per_trial > 0 and (method.trains or not method.source.is_built_in)


def memory_estimate(method: Method, dataset: Dataset) -> int:
    return method.memory(dataset.prepared.periods[-1].training)


def widest_estimate(experiment: Experiment) -> tuple[int, str]:
    """Bytes at the widest settings that its search can propose, and a name for those."""
    training, search = experiment.dataset.prepared.periods[-1].training, experiment.search
    settings = widest(experiment.root.method, search.space, training) if search else {}
    label = experiment.label + "".join(f"[{key}={value}]" for key, value in settings.items())
    memory = memory_estimate(experiment.with_searched(settings), experiment.dataset)
    return memory, f"{label} on {experiment.dataset.name}"


class Placement(ABC):
    """`choose` a fit, `reserve` its request, and `release` it when the fit has ended."""

    def __init__(self, options: Options, nodes: Sequence[Node], experiments: Sequence[Experiment]) -> None:
        self.options, self.nodes = options, nodes
        self.reserved: dict[Fit, Request] = {}
        self.waiting: set[Fit] = set()
        self._needs_whole_gpu: set[tuple[str, str]] = set()
        self._estimate = cache(memory_estimate)
        per_core = (node.get("memory", 0) / node["CPU"] for node in nodes if node.get("CPU"))
        share = options.cpus_per_trial * min(per_core, default=UNKNOWN_CORE_MEMORY)
        sizes = (WORKER_MEMORY + widest_estimate(each)[0] for each in experiments)
        # Tune reuses a worker only for an equal request, so all that fit in their cores' share ask alike.
        self._small = max((size for size in sizes if size <= share), default=0)

    @abstractmethod
    def choose(self, ready: Iterable[Fit]) -> tuple[Fit, Request] | None: ...

    def reserve(self, fit: Fit, request: Request) -> None:
        self.reserved[fit] = request
        self.waiting.add(fit)

    def started(self, fit: Fit) -> None:
        self.waiting.discard(fit)

    def release(self, fit: Fit) -> Request:
        self.waiting.discard(fit)
        return self.reserved.pop(fit)

    def give_whole_gpu(self, fit: Fit) -> None:
        """To this fit and to the model's later ones."""
        dataset, model = fit.trials[0].model_on_data
        if (dataset, model) not in self._needs_whole_gpu:
            logger.warning("%s on %s ran out of GPU memory. Trying it with a whole GPU.", model, dataset)
        self._needs_whole_gpu.add((dataset, model))

    def _memory(self, fit: Fit) -> int:
        return max(self._estimate(trial.method, trial.dataset) for trial in fit.trials)

    def _rounded(self, estimate: int) -> int:
        size = WORKER_MEMORY + estimate
        return self._small if size <= self._small else math.ceil(size / GIB) * GIB

    def _gpu_share(self, fit: Fit, capacity: int) -> float:
        """Of a GPU with so many bytes free. It is over 1 where the estimate does not fit."""
        if fit.trials[0].model_on_data in self._needs_whole_gpu:
            return 1
        return self.options.gpus_per_trial or (CUDA_CONTEXT + GPU_HEADROOM * self._memory(fit)) / capacity


class MachinePlacement(Placement):
    """It counts the machine's resources itself, because Ray gives a share to the fullest GPU with room."""

    def __init__(self, options: Options, machine: Machine, experiments: Sequence[Experiment]) -> None:
        super().__init__(options, [{"CPU": machine.cores, "memory": machine.memory}], experiments)
        self.machine = machine
        self.on_gpu: dict[tuple[str, str], bool] = {}
        """A model stays on one kind of device, so that its row does not mix the two."""
        if machine.gpus and options.gpus_per_trial is None:
            self._keep_small_data_on_cores(experiments)

    def _keep_small_data_on_cores(self, experiments: Sequence[Experiment]) -> None:
        """Fits take turns on a GPU. What an outside model gains there is unknown, so it still gets one."""
        trials = [trial for each in experiments if each.method.trains for trial in each.repeats()]
        at_once = min(self.machine.workers(self.options), len(trials))
        sharers = math.ceil(at_once / len(self.machine.gpus))
        for trial in trials:
            edges = trial.dataset.prepared.periods[-1].training.n_edges
            needed = EDGES_PER_SHARER[trial.method.task.name] * (sharers - 1)
            if trial.method.source.is_built_in and edges < needed:
                self.on_gpu[trial.model_on_data] = False
        for dataset in dict.fromkeys(dataset for dataset, _ in self.on_gpu):
            logger.info("%s is so small that the cores train it sooner than a shared GPU would.", dataset)

    def choose(self, ready: Iterable[Fit]) -> tuple[Fit, Request] | None:
        """While the GPUs are full, an idle core takes a model that has yet to start."""
        if len(self.reserved) >= self.machine.workers(self.options):
            return None
        free_memory = self.machine.memory - sum(each.memory for each in self.reserved.values())
        kept_on_cpu, unstarted = None, None
        for fit in ready:
            memory = min(self._rounded(self._memory(fit)), self.machine.memory)
            if memory > free_memory:
                continue
            trial, request = fit.trials[0], Request(self.options.cpus_per_trial, memory)
            if not (self.machine.gpus and uses_gpu(trial.method, self.options)):
                return fit, request
            is_on_gpu = True if self.options.gpus_per_trial else self.on_gpu.get(trial.model_on_data)
            if is_on_gpu is False:
                kept_on_cpu = kept_on_cpu or (fit, request)
            elif with_gpu := self._with_gpu(fit, request):
                self.on_gpu[trial.model_on_data] = True
                return fit, with_gpu
            elif is_on_gpu is None:
                unstarted = unstarted or (fit, request)
        if unstarted and not kept_on_cpu:
            dataset, model = unstarted[0].trials[0].model_on_data
            self.on_gpu[dataset, model] = False
            logger.info("%s on %s runs on idle cores, because the GPUs are full.", model, dataset)
        return kept_on_cpu or unstarted

    def _with_gpu(self, fit: Fit, request: Request) -> Request | None:
        """On the GPU with room that has the fewest fits, and then the most free memory."""
        roomiest = max(gpu.free_memory for gpu in self.machine.gpus)
        found = []
        for gpu in self.machine.gpus:
            share = self._gpu_share(fit, gpu.free_memory)
            if share >= 1 and gpu.free_memory < 0.9 * roomiest and not self.options.gpus_per_trial:
                continue  # What needs all of this one is better off on another.
            share = 1 if self.options.in_process else min(share, 1)
            taken = [each.gpus for each in self.reserved.values() if each.gpu == gpu]
            if sum(taken) + share <= 1 + 1e-9:
                found.append(
                    (len(taken), -gpu.free_memory, gpu.number, replace(request, gpus=share, gpu=gpu))
                )
        return min(found)[-1] if found else None


class ClusterPlacement(Placement):
    """Ray finds each fit a node and a GPU, and an autoscaler adds a node if none has room."""

    def __init__(self, options: Options, nodes: Sequence[Node], experiments: Sequence[Experiment]) -> None:
        super().__init__(options, nodes, experiments)
        self._gpus = int(sum(node.get("GPU", 0) for node in nodes))
        beside_gpus = sum(Request(options.cpus_per_trial, 0).slots(node) for node in nodes if node.get("GPU"))
        self._most_on_gpus = min(beside_gpus, options.workers or beside_gpus)

    def choose(self, ready: Iterable[Fit]) -> tuple[Fit, Request] | None:
        """Each size of request has its own limit, so that none holds up another."""
        if len(self.reserved) >= (self.options.workers or math.inf):
            return None
        ready = iter(ready)
        first = list(islice(ready, self._most_on_gpus))
        at_once = sum(uses_gpu(fit.trials[0].method, self.options) for fit in (*self.reserved, *first))
        waiting = Counter(self.reserved[fit] for fit in self.waiting)
        for fit in chain(first, ready):
            request = self._request(self._memory(fit), self._share(fit, min(at_once, self._most_on_gpus)))
            if waiting[request] < self._slots(request) + WAITING_FOR_NODES:
                return fit, request
        return None

    def describe(self, address: str, experiments: Sequence[Experiment]) -> None:
        logger.info("The cluster at %s has %s.", address, describe(self.nodes))
        unplaced: dict[Request, list[str]] = {}
        for experiment in experiments:
            memory, name = widest_estimate(experiment)
            share = self.options.gpus_per_trial if uses_gpu(experiment.method, self.options) else 0
            if not self._slots(request := self._request(memory, share or 0)):
                unplaced.setdefault(request, []).append(name)
        for request, (name, *others) in unplaced.items():
            names = f"{name} and {len(others)} more" if others else name
            logger.warning("No node has %s for %s yet. Waiting for one to join.", request, names)

    def _share(self, fit: Fit, at_once: int) -> float:
        """Ray fills one GPU before the next, so a share is no smaller than `at_once` fits need it to be."""
        asked = self.options.gpus_per_trial
        if not (uses_gpu(fit.trials[0].method, self.options) and (self._gpus or asked)):
            return 0
        share = self._gpu_share(fit, UNKNOWN_GPU_MEMORY)
        if asked:
            return share
        per_gpu = max(1, min(int(1 / share), math.ceil(at_once / self._gpus)))
        return math.floor(10_000 / per_gpu) / 10_000  # Ray counts in ten-thousandths.

    def _request(self, estimate: int, gpus: float) -> Request:
        request = Request(self.options.cpus_per_trial, 0, gpus)
        most = max((int(node.get("memory", 0)) for node in self.nodes if request.slots(node)), default=0)
        size = self._rounded(estimate)
        return replace(request, memory=min(size, most) if estimate <= CLEAR_EXCESS * most else size)

    def _slots(self, request: Request) -> int:
        return sum(map(request.slots, self.nodes))


def require_room(options: Options, machine: Machine, experiments: Sequence[Experiment]) -> None:
    """A cluster is not refused, because it may grow."""
    node = {"CPU": machine.cores, "GPU": len(machine.gpus), "memory": machine.memory}
    asked = Request(options.cpus_per_trial, 0, options.gpus_per_trial or 0)
    if not asked.slots(node):
        raise InputError(
            f"No node has {asked} for a trial: this command may use {describe([node])}. "
            "Lower --cpus-per-trial or --gpus-per-trial."
        )
    memory, name = max(map(widest_estimate, experiments))
    if memory > CLEAR_EXCESS * machine.memory:
        raise InputError(
            f"{name} needs about {memory / GIB:,.1f} GiB, and this command may use "
            f"{machine.memory / GIB:,.1f}. Use fewer snapshots, a smaller width, a date window or k_core."
        )


def describe(nodes: Sequence[Node]) -> str:
    """Their resources in all."""
    cpus, gpus, memory = (sum(node.get(name, 0) for node in nodes) for name in ("CPU", "GPU", "memory"))
    if not memory:
        return f"{plural(cpus, 'CPU')} and {plural(gpus, 'GPU')}"
    return f"{plural(cpus, 'CPU')}, {plural(gpus, 'GPU')} and {memory / GIB:,.1f} GiB"
