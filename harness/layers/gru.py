"""The last state of a GRU over many short sequences, for which `nn.GRU` is slow on a CPU and in cuDNN."""

from functools import cached_property

import torch
from torch import Tensor, nn

from harness.kernels import gru as gru_kernel

ROW_MULTIPLE = 64
"""oneDNN compiles a kernel for each shape that it meets, so tables are padded to few sizes."""


class ScalarSeries:
    """Constant series, one a row. Those that begin alike share their GRU states until they part."""

    def __init__(self, values: Tensor) -> None:
        self.values = values

    @cached_property
    def tree(self) -> tuple[list[gru_kernel.Block], Tensor]:
        """Blocks with one row for each distinct prefix, and the row of their output for each series."""
        distinct, rows = self.values.unique(dim=0, return_inverse=True)
        return [_prefix_tree(part) for part in distinct.split(gru_kernel.block_rows(distinct))], rows


class LastStateGRU(nn.GRU):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__(width, width, layers)

    def over_vectors(self, sequences: Tensor, first: nn.Linear) -> Tensor:
        """The last state for `first(sequences)`, whose shape is steps × rows × width."""
        # Two linear maps in a row are one, which saves a product for every row and step.
        w_input, w_state, b_input, *others = self.parameters()
        weights = [w_input @ first.weight, w_state, b_input + w_input @ first.bias, *others]
        return gru_kernel.run_sequences(sequences, weights)

    def over_scalars(self, series: ScalarSeries) -> Tensor:
        """The last state for each series, with each of its values repeated across the width."""
        w_input, *others = self.parameters()
        blocks, rows = series.tree
        return gru_kernel.run_blocks(blocks, [w_input.sum(dim=1, keepdim=True), *others]).index_select(
            0, rows
        )


def _prefix_tree(series: Tensor) -> gru_kernel.Block:
    """From distinct series in sorted order, where equal prefixes are neighbours."""
    is_new = torch.ones_like(series, dtype=torch.bool)
    is_new[1:] = (series[1:] != series[:-1]).cumsum(dim=1) > 0
    nodes = is_new.cumsum(dim=0) - 1
    inputs, parents = [], []
    for step in range(series.shape[1]):
        rows = is_new[:, step].nonzero().flatten()
        if step < series.shape[1] - 1:
            rows = nn.functional.pad(rows, (0, -len(rows) % ROW_MULTIPLE))
        inputs.append(series[rows, step, None])
        if step:
            parents.append(nodes[rows, step - 1])
    return gru_kernel.Block(inputs, parents)
