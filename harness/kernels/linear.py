"""Dense products through oneDNN, which on AMD processors is twice as fast as torch's default, MKL."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
MIN_MULTIPLICATIONS = 2**20
"""Below this, setting oneDNN up costs more than it saves."""


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The same as `torch.nn.functional.linear`."""
    if not _suits_onednn(rows, weight):
        return functional.linear(rows, weight, bias)
    return _Linear.apply(rows, weight, bias)


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`linear` for the inside of a kernel, where no gradient is recorded."""
    if not _suits_onednn(rows, weight):
        return functional.linear(rows, weight, bias)
    # oneDNN falls back to a very slow loop unless the weight or its transpose is contiguous.
    weight = weight if weight.T.is_contiguous() else weight.contiguous()
    bias = None if bias is None else bias.contiguous()
    return torch.ops.mkldnn._linear_pointwise.default(rows.contiguous(), weight, bias, "none", [], "")


def _suits_onednn(rows: Tensor, weight: Tensor) -> bool:
    return (
        HAS_ONEDNN
        and rows.is_cpu
        and rows.dtype == weight.dtype == torch.float32
        and rows.dim() == 2
        and rows.numel() * weight.shape[0] >= MIN_MULTIPLICATIONS
    )


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(rows, weight)
        return product(rows, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = context.saved_tensors
        for_rows, for_weight, for_bias = context.needs_input_grad
        return (
            linear(gradient, weight.T) if for_rows else None,
            linear(gradient.T, rows.T) if for_weight else None,
            gradient.sum(dim=0) if for_bias else None,
        )
