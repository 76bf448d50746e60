"""Load PyTorch Geometric Temporal, the optional back end of the temporal baselines."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Literal

from harness.errors import InputError

Backend = Literal["native", "pyg-temporal"]
INSTALL = "pip install --no-deps torch-geometric-temporal==0.56.2"


def require_library() -> None:
    if find_spec("torch_geometric_temporal") is None:
        raise InputError(
            "backend=pyg-temporal needs PyTorch Geometric Temporal, which is not installed. "
            f"Run `{INSTALL}`, or use backend=native."
        )


def recurrent_layers() -> Any:
    """The module `torch_geometric_temporal.nn.recurrent`."""
    require_library()
    name = "torch_geometric_temporal.nn.recurrent"
    # PyG looks for torch_sparse when it is imported, and must not find the stand-in.
    sparse_tensor = import_module("torch_geometric.typing").SparseTensor
    if find_spec("torch_sparse") is not None:
        return import_module(name)
    # The library imports torch_sparse, which needs a compiler, for one type annotation.
    stand_in = sys.modules["torch_sparse"] = ModuleType("torch_sparse")
    vars(stand_in)["SparseTensor"] = sparse_tensor
    try:
        return import_module(name)
    finally:
        del sys.modules["torch_sparse"]
