"""Dropout that is cheap on a CPU, where drawing the mask costs more than a graph convolution."""

import torch
from torch import Tensor

LEVELS = 2**16


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """As torch's, with the rate rounded to a multiple of 2⁻¹⁶: one 64-bit draw serves four entries."""
    dropped = min(round(rate * LEVELS), LEVELS - 1)
    if not training or not dropped:
        return values
    bits = torch.empty(-(-values.numel() // 4), dtype=torch.int64, device=values.device).random_(
        -(2**63), None
    )
    keep = bits.view(torch.int16)[: values.numel()].view(values.shape) >= dropped - LEVELS // 2
    return values * keep.to(values.dtype).mul_(LEVELS / (LEVELS - dropped))
