"""MPNN-LSTM: Panagopoulos, Nikolentzos and Vazirgiannis, AAAI 2021."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from harness.layers import pyg_temporal
from harness.layers.dense import Dense
from harness.layers.dropout import dropout
from harness.layers.gcn import GraphConvolution
from harness.next_snapshot import NextSnapshotEncoder
from harness.tasks.graph import Graph
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView
from harness.two_rates import TwoRateConfig, TwoRateEncoder

BLOCK_VALUES = 2**18
"""On a CPU the LSTMs take blocks of about this many snapshots × vertices × width, to stay in cache."""
KEPT_VALUES = 2**24
"""Past this many in all, the LSTMs' activations are recomputed for the backward pass instead of kept."""


class MPNNLSTMConfig(TwoRateConfig):
    epochs: int = Field(default=400, ge=1)
    patience: int = Field(default=160, ge=0)
    eval_every: int = Field(default=20, ge=1)
    lr: float = Field(default=0.005, gt=0)
    id_lr: float = Field(default=0.3, gt=0)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """After each convolution, and inside the head."""
    history: int = Field(default=6, ge=1, le=1000)
    """How many of the latest snapshots it reads."""
    backend: pyg_temporal.Backend = "native"
    """`pyg-temporal` runs that library's `MPNNLSTM`, which computes the same function."""


class SnapshotLSTM(nn.Module):
    """Two convolutions of every snapshot, then two stacked LSTMs along each vertex's sequence."""

    def __init__(self, width: int, dropout_rate: float) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(GraphConvolution(width, width) for _ in range(2))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(2))
        self.lstm = nn.LSTM(2 * width, width, num_layers=2)
        self.dropout_rate = dropout_rate

    def forward(self, features: Tensor, stacked: Graph) -> Tensor:
        """Both LSTMs' last states, side by side."""
        n_vertices, width = features.shape
        steps = stacked.n_vertices // n_vertices
        hidden, blocks_by_layer = features.repeat(steps, 1), []
        # Small blocks would leave a GPU idle, so there they only bound the memory.
        size = max(64, (BLOCK_VALUES if features.is_cpu else KEPT_VALUES) // (steps * width))
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            hidden = convolution(stacked.normalised @ hidden).relu_()
            hidden = dropout(norm(hidden), self.dropout_rate, self.training)
            blocks_by_layer.append(hidden.view(steps, n_vertices, width).split(size, dim=1))
        recompute = torch.is_grad_enabled() and hidden.numel() > KEPT_VALUES
        return torch.cat(
            [
                checkpoint(self._last_states, *block, use_reentrant=False)
                if recompute
                else self._last_states(*block)
                for block in zip(*blocks_by_layer, strict=True)
            ]
        )

    def _last_states(self, first: Tensor, second: Tensor) -> Tensor:
        _, (states, _) = self.lstm(torch.cat([first, second], dim=2))
        return torch.cat(states.unbind(), dim=1)


class MPNNLSTM(NextSnapshotEncoder, TwoRateEncoder):
    """A two-layer head on each vertex's LSTM states and its id vector predicts the next snapshot."""

    Config = MPNNLSTMConfig

    def __init__(self, config: MPNNLSTMConfig, view: RankingView) -> None:
        super().__init__(config, view)
        width, self.length = config.width, min(config.history, view.n_snapshots)
        self._stacks: dict[int, Graph] = {}
        self.network: nn.Module
        if config.backend == "native":
            self.network = SnapshotLSTM(width, config.dropout)
        else:
            layer = pyg_temporal.recurrent_layers().MPNNLSTM
            self.network = layer(width, width, view.n_vertices, self.length, config.dropout)
        self.hidden, self.output = Dense(3 * width, width), Dense(width, width)

    @classmethod
    def check(cls, config: MPNNLSTMConfig, data: TrainingData) -> None:
        super().check(config, data)
        if config.backend != "native":
            pyg_temporal.require_library()

    @property
    def stacked(self) -> Graph:
        """The snapshots that it reads, after empty ones where there are too few."""
        if (count := self.n_read) not in self._stacks:
            snapshots = [self.empty_snapshot] * self.length + self.view.snapshots[:count]
            self._stacks[count] = Graph.stack(snapshots[-self.length :])
        return self._stacks[count]

    def encode(self) -> Tensor:
        if self.config.backend == "native":
            states = self.network(self.ids, self.stacked)
        else:
            output = self.network(self.ids.repeat(self.length, 1), self.stacked.edge_index, None)
            # The rest of its output repeats the input.
            states = output[:, : 2 * self.config.width]
        hidden = self.hidden(torch.cat([states, self.ids], dim=1)).relu()
        return self.output(dropout(hidden, self.config.dropout, self.training))
