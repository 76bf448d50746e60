"""TGN's memory and attention, from PyTorch Geometric's parts. Both are indexed by arrays, not by loops."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization
from torch_geometric.nn import TransformerConv
from torch_geometric.nn.models.tgn import TimeEncoder

from harness.kernels.linear import linear
from harness.layers.dropout import dropout
from harness.tasks.ranking.histories import Histories, later_in_row, with_room

NONE = -1
ROW_MULTIPLE = 64
SLOWEST_FREQUENCY = 1e-9
"""Per second. The fastest is 1, as in the authors' code."""


class Memory:
    """What a run through some events leaves. Each vertex's last message waits until the vertex is read."""

    def __init__(self, width: int, device: torch.device) -> None:
        self.states = torch.zeros(0, width, device=device)
        self.neighbours = Histories(np.zeros(0, np.int64), np.zeros(0, np.int64))
        self.times = np.zeros(0)
        """In seconds, of each entry of `neighbours`."""
        self.senders, self.updated, self.waiting_since = np.zeros(0, np.int64), np.zeros(0), np.zeros(0)
        """By vertex: 1 + who sent its waiting message or 0, and the times of its state and that message."""
        self.now = 0.0

    def make_room(self, n_vertices: int) -> None:
        self.senders, self.updated, self.waiting_since = (
            with_room(each, n_vertices) for each in (self.senders, self.updated, self.waiting_since)
        )
        if missing := len(self.senders) - len(self.states):
            self.states = nn.functional.pad(self.states, (0, 0, 0, missing))

    def add(self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray) -> None:
        """The states of these vertices must already hold their waiting messages."""
        own, others = np.column_stack([sources, targets]).ravel(), np.column_stack([targets, sources]).ravel()
        count, times = len(self.neighbours), times.repeat(2)
        self.times = with_room(self.times, count + len(times))
        self.times[count : count + len(times)], self.now = times, max(self.now, times[-1])
        self.neighbours.add(own, others)
        self.updated[own] = self.waiting_since[own]
        self.senders[own], self.waiting_since[own] = others + 1, times

    def latest_neighbours(self, vertices: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Vertices by `count`: the other end of each latest event or `NONE`, and that event's age."""
        rows, others, positions = self.neighbours.of(vertices, count)
        neighbours, ages = np.full((len(vertices), count), NONE), np.zeros((len(vertices), count), np.float32)
        neighbours[rows, columns := later_in_row(rows)] = others
        ages[rows, columns] = self.now - self.times[positions]
        return neighbours, ages


class _Scaled(nn.Module):
    """A step of Adam then changes each frequency by a share, and leaves the slow ones slow."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scales = nn.Buffer(SLOWEST_FREQUENCY ** torch.linspace(0, 1, width)[:, None])

    def forward(self, weight: Tensor) -> Tensor:
        return weight * self.scales


class _Cosines(torch.autograd.Function):
    """What `TimeEncoder` gives, in fewer passes over the table of angles."""

    @staticmethod
    def forward(context: Any, seconds: Tensor, frequencies: Tensor, phases: Tensor) -> Tensor:
        angles = torch.addcmul(phases, seconds[:, None], frequencies)
        context.save_for_backward(seconds, angles)
        return angles.cos()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        seconds, angles = context.saved_tensors
        slopes = angles.sin().mul_(gradient)
        return None, -(seconds @ slopes), -slopes.sum(dim=0)


class TemporalNetwork(nn.Module):
    def __init__(self, width: int, heads: int, neighbours: int, dropout_rate: float) -> None:
        super().__init__()
        self.n_neighbours = neighbours
        self.time_encoder = TimeEncoder(width)
        nn.init.ones_(self.time_encoder.lin.weight)
        nn.init.zeros_(self.time_encoder.lin.bias)
        register_parametrization(self.time_encoder.lin, "weight", _Scaled(width))
        self.gru = nn.GRUCell(3 * width, width)
        self.attention = TransformerConv(width, width // heads, heads, dropout=dropout_rate, edge_dim=width)

    def encode_times(self, seconds: Tensor) -> Tensor:
        return _Cosines.apply(
            seconds.flatten(), self.time_encoder.lin.weight[:, 0], self.time_encoder.lin.bias
        )

    def updated(self, memory: Memory, vertices: np.ndarray) -> Tensor:
        """These vertices' states once they have taken in their waiting messages."""
        senders, states = memory.senders[vertices], memory.states
        own, other = (
            states.index_select(0, _tensor(each, states)) for each in (vertices, (senders - 1).clip(0))
        )
        waited = (memory.waiting_since[vertices] - memory.updated[vertices]).astype(np.float32)
        # `nn.GRUCell` on the three parts of the message, of which only the time needs a gradient.
        gru, width = self.gru, own.shape[1]
        by_states, by_time = gru.weight_ih.split([2 * width, width], dim=1)
        inputs = linear(torch.cat([own, other], dim=1), by_states.contiguous(), gru.bias_ih)
        inputs = inputs + linear(self.encode_times(_tensor(waited, states)), by_time.contiguous())
        input_gates, input_new = inputs.split([2 * width, width], dim=1)
        own_gates, own_new = linear(own, gru.weight_hh, gru.bias_hh).split([2 * width, width], dim=1)
        reset, keep = (input_gates + own_gates).sigmoid_().chunk(2, dim=1)
        new = torch.addcmul(input_new, reset, own_new).tanh_()
        return torch.lerp(new, own, keep) * _tensor(senders > 0, states)[:, None]

    def embed(self, memory: Memory, vertices: np.ndarray) -> tuple[Tensor, Tensor]:
        """The embeddings of these vertices, and their updated states."""
        neighbours, ages = memory.latest_neighbours(vertices, self.n_neighbours)
        is_there = neighbours != NONE
        needed, places = np.unique(np.append(vertices, neighbours.clip(0)), return_inverse=True)
        # With few distinct sizes, oneDNN can reuse its kernels.
        states = self.updated(memory, np.pad(needed, (0, -len(needed) % ROW_MULTIPLE)))
        own, others = (
            states.index_select(0, _tensor(each, states)) for each in np.split(places, [len(vertices)])
        )
        seen = torch.cat([others, self.encode_times(_tensor(ages, states))], dim=1)
        return self._attend(own, seen.view(*neighbours.shape, -1), _tensor(is_there, states)), own

    def take_in(self, memory: Memory, sources: np.ndarray, targets: np.ndarray, times: np.ndarray) -> None:
        """One batch of events, which have been scored."""
        vertices = np.unique(np.append(sources, targets))
        with torch.no_grad():
            memory.states[_tensor(vertices, memory.states)] = self.updated(memory, vertices)
        memory.add(sources, targets, times)

    def _attend(self, own: Tensor, seen: Tensor, is_there: Tensor) -> Tensor:
        """What `TransformerConv` gives, with its weights applied to each query and each sum.

        That is cheaper than to each of `seen`, which has a neighbour's state beside its event's age.
        """
        conv = self.attention
        heads, size = conv.heads, conv.out_channels
        keys, values = (
            torch.cat([each.weight, conv.lin_edge.weight], dim=1).view(heads, size, -1)
            for each in (conv.lin_key, conv.lin_value)
        )
        queries = conv.lin_query(own).view(-1, heads, size).transpose(0, 1) / size**0.5
        logits = (queries @ keys).transpose(0, 1).contiguous() @ seen.mT
        weights = logits.masked_fill(~is_there[:, None], -1e9).softmax(dim=2) * is_there[:, None]
        weights = dropout(weights, conv.dropout, self.training)
        sums = ((weights @ seen).transpose(0, 1) @ values.mT).transpose(0, 1)
        sums = sums + weights.sum(dim=2, keepdim=True) * conv.lin_value.bias.view(heads, size)
        return sums.flatten(1) + conv.lin_skip(own)


def _tensor(values: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(values).to(like.device, non_blocking=True)
