"""A stand-in for a GPU. It computes on the CPU, but keeps CUDA's rules and notes what would be slow there.

It registers a torch back end, which cannot be undone, so use it in a process of its own.
"""

import weakref
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest.mock import patch

import torch
from torch._decomp import decompositions
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend
from torch.utils.checkpoint import set_checkpoint_early_stop

aten = torch.ops.aten
DEVICE = torch.device("privateuseone:0")
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# For an unknown back end torch calls fused kernels, which the CPU lacks.
RECURRENT = {
    "lstm": decompositions.lstm_impl,
    "gru_cell": lambda rows, state, w_input, w_state, b_input, b_state: decompositions.gru_cell_data(
        rows, state, w_input, b_input, w_state, b_state
    ),
}


@dataclass
class Traffic:
    waits: list[str] = field(default_factory=list)
    """Operations for whose result the host has to wait."""
    host_work: list[str] = field(default_factory=list)
    """Operations on host tensors other than scalars, copies to the device included."""
    peak_bytes: int = 0
    """The most that the device has held."""


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset(), "dtype": host.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, host.shape, device=DEVICE, **layout)
        tensor.host = host
        return tensor

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("a device's tensor has to be moved to the CPU first")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise RuntimeError("the simulated device is used outside its block")


class _Operations(TorchDispatchMode):
    def __init__(self, traffic):
        super().__init__()
        self.traffic, self.held = traffic, {}

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, kind = kwargs or {}, operation.overloadpacket
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        reads_device = any(isinstance(each, OnDevice) for each in tensors)
        reads_host = any(each.is_cpu and each.dim() for each in tensors)
        may_mix = kind is aten.copy_ or (kind in INDEXING and not args[0].is_cpu)
        if reads_device and reads_host and not may_mix:
            raise RuntimeError(f"{operation} got tensors on two devices")
        target = args[0].device if kind is aten.copy_ else kwargs.get("device")
        to_device = reads_device if target is None else target.type == DEVICE.type

        host_args, host_kwargs = tree_map_only(OnDevice, lambda each: each.host, (args, kwargs))
        if "device" in kwargs:
            host_kwargs["device"] = torch.device("cpu")
        result = operation(*host_args, **host_kwargs)

        if reads_device and (not to_device or _depends_on_values(operation, args)):
            self.traffic.waits.append(str(operation))
        if reads_host or (not to_device and getattr(result, "ndim", 0)):
            self.traffic.host_work.append(str(operation))
        if not to_device:
            return result
        self._hold(result)
        return return_and_correct_aliasing(
            operation, args, kwargs, tree_map_only(torch.Tensor, OnDevice, result)
        )

    def _hold(self, result):
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and id(storage := tensor.untyped_storage()) not in self.held:
                self.held[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.held.pop, id(storage))
                self.traffic.peak_bytes = max(self.traffic.peak_bytes, sum(self.held.values()))


def _depends_on_values(operation, args):
    if operation.overloadpacket in INDEXING:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags))


def register():
    _setup_privateuseone_for_python_backend(rename="simulated")
    # Checkpointing enters autocast, which asks this even when it is off.
    torch.simulated.get_amp_supported_dtype = lambda: [torch.float16]
    # Makes torch.tensor(..., device=DEVICE) a copy from the host that the dispatch mode can see.
    torch._C._set_only_lift_cpu_tensors(True)


@contextmanager
def simulating():
    """After `register()`, `DEVICE` works inside the block."""
    traffic = Traffic()
    with (
        patch.multiple(torch._VF, **RECURRENT),
        _Operations(traffic),
        torch.autograd.set_multithreading_enabled(False),
        # It stops by an exception, and one that passes through this back end aborts the process.
        set_checkpoint_early_stop(False),
    ):
        yield traffic
