"""A stacked GRU for many short sequences, with a hand-written backward pass and bounded memory.

It takes `nn.GRU`'s weights: four a layer, with the gates in the order reset, update, candidate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from harness.kernels.linear import product

BLOCK_ROWS, GPU_BLOCK_ROWS = 2**12, 2**16
"""Sequences that run together, which bounds the memory of a block that is computed again."""
KEPT_BYTES = 2**29
"""Activations that one call keeps for its backward pass. Blocks past this are computed again."""
KEPT_WIDTHS = 5
"""A layer keeps this many times its width for each row and step."""


@dataclass(frozen=True)
class Block:
    """Sequences that run together, as one table of inputs a step."""

    inputs: Sequence[Tensor]
    parents: Sequence[Tensor] | None = None
    """For each step after the first, the row of the step before that each row continues; None for its own."""


class _Cell(NamedTuple):
    """What the backward pass needs of one layer at one step."""

    gates: Tensor
    recalled: Tensor
    """The previous state's term in the candidate, before the reset gate."""
    state: Tensor


def block_rows(values: Tensor) -> int:
    return BLOCK_ROWS if values.is_cpu else GPU_BLOCK_ROWS


def run_sequences(sequences: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """The top layer's last states, for `sequences` of shape steps × rows × features."""
    blocks = [Block(part.unbind()) for part in sequences.detach().split(block_rows(sequences), dim=1)]
    return _Stack.apply(blocks, torch.is_grad_enabled(), sequences, *weights)


def run_blocks(blocks: Sequence[Block], weights: Sequence[Tensor]) -> Tensor:
    """The top layer's states in each block's last step. The inputs are constants."""
    return _Stack.apply(blocks, torch.is_grad_enabled(), None, *weights)


class _Stack(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, blocks: Sequence[Block], training: bool, sequences: Tensor | None, *weights: Tensor
    ) -> Tensor:
        context.save_for_backward(sequences, *weights)
        context.blocks, context.tapes = blocks, {}
        row_bytes = KEPT_WIDTHS * weights[1].shape[1] * weights[1].element_size() * len(weights) // 4
        room, outputs = KEPT_BYTES * training, []
        for index, block in enumerate(blocks):
            room -= row_bytes * sum(map(len, block.inputs))
            tape = _forward(block, weights, keep=room >= 0)
            outputs.append(tape[-1][-1].state)
            if room >= 0:
                context.tapes[index] = tape
        return torch.cat(outputs)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        sequences, *weights = context.saved_tensors
        sizes = [len(block.inputs[-1]) for block in context.blocks]
        for_sequences = torch.empty_like(sequences) if context.needs_input_grad[2] else None
        for_inputs = [None] * len(sizes) if for_sequences is None else for_sequences.split(sizes, dim=1)
        for_weights = [weight.new_zeros(weight.shape[::-1]).t() for weight in weights]
        for index, (block, part) in enumerate(zip(context.blocks, gradient.split(sizes), strict=True)):
            tape = context.tapes.pop(index, None) or _forward(block, weights, keep=True)
            _backward(block, weights, tape, part, for_inputs[index], for_weights)
        return None, None, for_sequences, *for_weights


def _forward(block: Block, weights: Sequence[Tensor], keep: bool) -> list[list[_Cell]]:
    """Each step's cells from the bottom layer up; only the last step's unless `keep`."""
    tape: list[list[_Cell]] = []
    for step, below in enumerate(block.inputs):
        cells = []
        for layer in range(len(weights) // 4):
            previous = _previous_state(block, tape, step, layer)
            cells.append(_cell(below, previous, *weights[4 * layer : 4 * layer + 4]))
            below = cells[-1].state
        tape = [*tape, cells] if keep else [cells]
    return tape


def _previous_state(block: Block, tape: list[list[_Cell]], step: int, layer: int) -> Tensor | None:
    """From a tape that ends at the step before. None stands for the zeros that a sequence starts from."""
    if not step:
        return None
    state = tape[-1][layer].state
    return state if block.parents is None else state.index_select(0, block.parents[step - 1])


def _cell(
    inputs: Tensor,
    previous: Tensor | None,
    w_input: Tensor,
    w_state: Tensor,
    b_input: Tensor,
    b_state: Tensor,
) -> _Cell:
    width = w_state.shape[1]
    gates = product(inputs, w_input, b_input)
    memory = b_state[None] if previous is None else product(previous, w_state, b_state)
    reset, update, candidate = gates.chunk(3, dim=1)
    gates[:, : 2 * width].add_(memory[:, : 2 * width]).sigmoid_()
    recalled = memory[:, 2 * width :].contiguous()
    # tanh(x) = 2·sigmoid(2x) − 1, and torch's sigmoid is several times faster than its tanh.
    half = candidate.addcmul(reset, recalled).mul_(2).sigmoid_()
    torch.add(half.new_full((), -1), half, alpha=2, out=candidate)
    state = torch.lerp(candidate, half.new_zeros(()) if previous is None else previous, update, out=half)
    return _Cell(gates, recalled, state)


def _backward(
    block: Block,
    weights: Sequence[Tensor],
    tape: list[list[_Cell]],
    gradient: Tensor,
    for_inputs: Tensor | None,
    for_weights: Sequence[Tensor],
) -> None:
    """Add this block's share to `for_weights` and fill `for_inputs`. The tape is used up."""
    layers = len(weights) // 4
    from_later = [torch.zeros_like(gradient) for _ in range(layers - 1)] + [gradient.clone()]
    for step in reversed(range(len(tape))):
        cells = tape.pop()
        for layer in reversed(range(layers)):
            w_input, w_state = weights[4 * layer : 4 * layer + 2]
            for_w_input, for_w_state, for_b_input, for_b_state = for_weights[4 * layer : 4 * layer + 4]
            for_gates, for_previous = _gate_gradients(cells[layer], from_later[layer])

            below = cells[layer - 1].state if layer else block.inputs[step]
            for_w_input += product(below.T, for_gates.T).T
            for_b_input += for_gates.sum(dim=0)
            if layer:
                from_later[layer - 1] += product(for_gates, w_input.T)
            elif for_inputs is not None:
                for_inputs[step] = product(for_gates, w_input.T)

            # The state's term in the candidate passed through the reset gate.
            width = w_state.shape[1]
            for_gates[:, 2 * width :].mul_(cells[layer].gates[:, :width])
            for_b_state += for_gates.sum(dim=0)
            if (previous := _previous_state(block, tape, step, layer)) is not None:
                for_w_state += product(previous.T, for_gates.T).T
                for_previous += product(for_gates, w_state.T)
                if block.parents is not None:
                    for_parents = torch.zeros_like(tape[-1][layer].state)
                    for_previous = for_parents.index_add_(0, block.parents[step - 1], for_previous)
                from_later[layer] = for_previous


def _gate_gradients(cell: _Cell, for_state: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of the gates before their activations, and the previous state's direct share."""
    reset, update, candidate = cell.gates.chunk(3, dim=1)
    for_gates = torch.empty_like(cell.gates)
    for_reset, for_update, for_candidate = for_gates.chunk(3, dim=1)
    carried = for_state * update
    replaced = for_state.sub_(carried)
    # state − candidate = update · (previous − candidate), which supplies half of the sigmoid's slope.
    torch.mul(cell.state - candidate, replaced, out=for_update)
    torch.ops.aten.tanh_backward.grad_input(replaced, candidate, grad_input=for_candidate)
    torch.mul(for_candidate, cell.recalled, out=replaced)
    torch.ops.aten.sigmoid_backward.grad_input(replaced, reset, grad_input=for_reset)
    return for_gates, carried
