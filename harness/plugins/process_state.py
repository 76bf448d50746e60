"""Undo what a user's code does to its process. Under Ray each fit has a process of its own as well."""

import os
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

WATCHED = ("torch", "torch.nn", "torch.nn.functional", "torch.nn.init", "torch.optim", "numpy", "random")
"""Beside harness's own modules, those whose functions and classes are put back if they were replaced."""
HOOK_TABLES = ("torch.nn.modules.module", "torch.optim.optimizer")
_SMALLEST_FLOAT = 5e-324


class _Switch(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], Any]
    default: Any = None
    """What a fit starts with; None where any value will do."""


@contextmanager
def restoring_process(defaults: bool = False) -> Iterator[None]:
    """With `defaults`, the block also starts from the switches of a new process, but without TF32."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        for switch in (*_python_switches(), *_torch_switches()):
            stack.callback(_set, switch, switch.get())
            if defaults and switch.default is not None:
                _set(switch, switch.default)
        stack.callback(_rebind, [(owner, dict(vars(owner))) for owner in _namespaces()])
        yield


def _set(switch: _Switch, value: Any) -> None:
    if switch.default is None or switch.get() != value:
        switch.set(value)


def _python_switches() -> Iterator[_Switch]:
    yield _Switch(os.getcwd, os.chdir)
    yield _Switch(os.environ.copy, partial(_refill, os.environ))
    yield _Switch(lambda: list(sys.path), lambda path: sys.path.__setitem__(slice(None), path))
    yield _Switch(random.getstate, random.setstate)
    yield _Switch(np.random.get_state, np.random.set_state)
    default_errors = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}
    yield _Switch(np.geterr, lambda errors: np.seterr(**errors), default_errors)


def _torch_switches() -> Iterator[_Switch]:
    if (torch := sys.modules.get("torch")) is None:
        return
    cpu = torch.device("cpu")
    yield _Switch(torch.get_rng_state, torch.set_rng_state)
    yield _Switch(torch.get_num_threads, torch.set_num_threads)
    yield _Switch(torch.get_default_dtype, torch.set_default_dtype, torch.float32)
    yield _Switch(
        torch.get_default_device, lambda to: torch.set_default_device(None if to == cpu else to), cpu
    )
    yield _Switch(torch.is_grad_enabled, torch.set_grad_enabled, True)
    yield _Switch(torch.is_anomaly_enabled, torch.set_anomaly_enabled, False)
    yield _Switch(torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms, False)
    yield from _precision_switches(torch)
    yield _Switch(lambda: _SMALLEST_FLOAT * 1.0 == 0, torch.set_flush_denormal, False)
    for device in ("cpu", "cuda"):
        yield _Switch(
            partial(torch.is_autocast_enabled, device), partial(torch.set_autocast_enabled, device), False
        )
    backends = torch.backends
    for owner, name, default in ((backends.mkldnn, "enabled", True), (backends.cudnn, "benchmark", False)):
        yield _Switch(partial(getattr, owner, name), partial(setattr, owner, name), default)
    for module in HOOK_TABLES:
        for name, hooks in vars(sys.modules[module]).items():
            if name.startswith("_global_") and isinstance(hooks, dict):
                yield _Switch(hooks.copy, partial(_refill, hooks))


def _precision_switches(torch: Any) -> Iterator[_Switch]:
    """TF32 is off. torch allows it only in cuDNN's layers, which makes some models faster and coarser."""
    backends, cudnn = torch.backends, torch.backends.cudnn

    def matmul_precision() -> str:
        try:
            return torch.get_float32_matmul_precision()
        except RuntimeError:  # TF32 was allowed through `fp32_precision`.
            return "high"

    yield _Switch(matmul_precision, torch.set_float32_matmul_precision, "highest")
    yield _Switch(
        lambda: [cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision].count("tf32"),
        lambda kernels: setattr(cudnn, "allow_tf32", bool(kernels)),
        0,
    )
    for owner in (cudnn, backends):
        yield _Switch(
            partial(getattr, owner, "fp32_precision"), partial(setattr, owner, "fp32_precision"), "none"
        )


def _refill(table: Any, content: dict[Any, Any]) -> None:
    for key in set(table) - set(content):
        del table[key]
    table.update({key: value for key, value in content.items() if table.get(key) != value})


def _namespaces() -> list[Any]:
    modules = [
        module for name, module in list(sys.modules.items()) if name in WATCHED or name.startswith("harness.")
    ]
    values = (value for module in modules for value in list(vars(module).values()))
    return [*modules, *{id(value): value for value in values if issubclass(type(value), type)}.values()]


def _rebind(saved: list[tuple[Any, dict[str, Any]]]) -> None:
    for owner, before in saved:
        now = vars(owner)
        for name, value in before.items():
            if now.get(name) is not value and (callable(value) or not name.startswith("_")):
                setattr(owner, name, value)
        if isinstance(owner, type):
            for name in now.keys() - before.keys():
                if not name.startswith("_") and any(hasattr(base, name) for base in owner.__bases__):
                    delattr(owner, name)
