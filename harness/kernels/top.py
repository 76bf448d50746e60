"""The largest values of long rows, several times as fast as `torch.topk` on a CPU."""

import torch
from torch import Tensor

GROUP = 8
FEWEST_GROUPS = 2
"""For each value that is asked for. With fewer, too little is ruled out."""


def top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """As `values.topk(k)`. The k largest lie in the k groups of columns with the largest maxima."""
    rows, width = values.shape
    groups = width // GROUP
    if not values.is_cpu or not 0 < FEWEST_GROUPS * k <= groups:
        return values.topk(k)
    # A group takes every so-manieth column, so that the maxima come from whole vectors at a time.
    _, best = top_k(values[:, : groups * GROUP].unflatten(1, (GROUP, groups)).amax(dim=1), k)
    members = (best[:, None] + groups * torch.arange(GROUP)[:, None]).flatten(1)
    columns = torch.cat([members, torch.arange(groups * GROUP, width).expand(rows, -1)], dim=1)
    found, places = values.gather(1, columns).topk(k)
    return found, columns.gather(1, places)
