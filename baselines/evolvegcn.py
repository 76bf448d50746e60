"""EvolveGCN-H: Pareja et al., Evolving Graph Convolutional Networks for Dynamic Graphs, AAAI 2020."""

from functools import cached_property
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import rrelu

from harness.errors import ImpossiblePairing
from harness.kernels.linear import linear
from harness.layers import pyg_temporal
from harness.model import EncoderConfig
from harness.next_snapshot import NextSnapshotEncoder
from harness.tasks.graph import Graph
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView

LOW_SLOPE, HIGH_SLOPE = 1 / 8, 1 / 3


class EvolveGCNConfig(EncoderConfig):
    epochs: int = Field(default=1200, ge=1)
    patience: int = Field(default=400, ge=0)
    eval_every: int = Field(default=40, ge=1)
    lr: float = Field(default=0.015, gt=0)
    init_scale: float = Field(default=0.2, gt=0)
    gate_bias: float = Field(default=4.0, ge=0, le=10)
    """Added to the first bias of the GRUs' update gates, so that weights start by evolving slowly."""
    accumulate: bool = True
    """Whether each snapshot also holds the earlier edges, so that the last one reaches every vertex."""
    backend: pyg_temporal.Backend = "native"
    """`pyg-temporal` runs that library's `EvolveGCNH`, whose summaries also draw on inactive vertices."""


def random_leaky_relu(values: Tensor, training: bool) -> Tensor:
    """torch's RReLU with 256 slopes in place of a continuum, so that one 64-bit draw serves eight entries."""
    if not training:
        return rrelu(values, LOW_SLOPE, HIGH_SLOPE)
    bits = values.new_empty(-(-values.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
    levels = bits.view(torch.uint8)[: values.numel()].view(values.shape).to(values.dtype)
    slopes = levels.mul_((HIGH_SLOPE - LOW_SLOPE) / 255).add_(LOW_SLOPE)
    return values * slopes.clamp_(min=values.detach().sign())


class EvolvingWeights(nn.Module):
    """A convolution's weight matrix as the state of a GRU, whose input is a summary of the snapshot."""

    def __init__(self, width: int, gate_bias: float) -> None:
        super().__init__()
        self.initial = nn.Parameter(nn.init.xavier_uniform_(torch.empty(width, width)))
        self.direction = nn.Parameter(torch.empty(width).uniform_(-(width**-0.5), width**-0.5))
        self.gru = nn.GRUCell(width, width)
        _raise_update_gate(self.gru.bias_hh, gate_bias)

    def forward(self, weights: Tensor, active_features: Tensor) -> Tensor:
        """The next weights. An empty snapshot leaves them as they are."""
        if not len(active_features):
            return weights
        direction = self.direction / self.direction.norm()
        top = (
            (active_features.detach() @ direction.detach())
            .topk(min(len(weights), len(active_features)))
            .indices
        )
        # With fewer vertices than rows of weights, the last is repeated.
        rows = active_features.index_select(0, torch.cat([top, top[-1:].expand(len(weights) - len(top))]))
        return self.gru(rows * (rows @ direction).tanh()[:, None], weights)


class EvolveGCN(NextSnapshotEncoder):
    """Two graph convolutions of the last snapshot, with weights that evolved over all, predict the next."""

    Config = EvolveGCNConfig

    def __init__(self, config: EvolveGCNConfig, view: RankingView) -> None:
        super().__init__(config, view)
        # The first snapshot is predicted from an empty one.
        self.snapshots = [
            self.empty_snapshot,
            *(view.cumulative_snapshots if config.accumulate else view.snapshots),
        ]
        self.first, self.second = (
            EvolvingWeights(config.width, config.gate_bias)
            if config.backend == "native"
            else _library_layer(config)
            for _ in range(2)
        )

    @classmethod
    def check(cls, config: EvolveGCNConfig, data: TrainingData) -> None:
        super().check(config, data)
        if config.backend != "native":
            pyg_temporal.require_library()
            if data.n_vertices < config.width:
                raise ImpossiblePairing(
                    f"backend=pyg-temporal needs at least width={config.width} vertices, and the data has "
                    f"{data.n_vertices}. Use backend=native or a smaller width"
                )

    @classmethod
    def memory(cls, config: EvolveGCNConfig, data: TrainingData) -> int:
        edges = data.n_edges * (data.n_snapshots if data.cumulative or config.accumulate else 1)
        per_edge = 600 if config.backend == "native" else 600 + 40 * config.width
        return 4 * data.n_vertices * config.width * (20 + 6 * data.n_snapshots) + per_edge * edges

    @cached_property
    def active_parts(self) -> list[tuple[Tensor, Graph]]:
        """Each snapshot's vertices that have an edge, and the graph on those alone."""
        parts = [graph.edge_index.unique(return_inverse=True) for graph in self.snapshots]
        return [(vertices, Graph(edges, len(vertices), undirected=True)) for vertices, edges in parts]

    def encode(self) -> Tensor:
        if self.config.backend != "native":
            return self._encode_with_library()
        first_weights, second_weights = self.first.initial, self.second.initial
        # An earlier snapshot acts only through its summaries, so its inactive vertices can be left out.
        for vertices, graph in self.active_parts[: self.n_read]:
            if len(vertices):
                features = self.ids.index_select(0, vertices)
                first_weights = self.first(first_weights, features)
                second_weights = self.second(second_weights, self._hidden(features, graph, first_weights))
        vertices, graph = self.active_parts[self.n_read][0], self.snapshots[self.n_read]
        first_weights = self.first(first_weights, self.ids.index_select(0, vertices))
        hidden = self._hidden(self.ids, graph, first_weights)
        second_weights = self.second(second_weights, hidden.index_select(0, vertices))
        return linear(graph.normalised @ hidden, second_weights.T)

    def _hidden(self, features: Tensor, graph: Graph, weights: Tensor) -> Tensor:
        return random_leaky_relu(linear(graph.normalised @ features, weights.T), self.training)

    def _encode_with_library(self) -> Tensor:
        # Its layers keep their weights from one call to the next.
        layers: list[Any] = [self.first, self.second]
        for layer in layers:
            layer.reinitialize_weight()
        for graph in self.snapshots[1 : self.n_read + 1] or self.snapshots[:1]:
            hidden = rrelu(self.first(self.ids, graph.edge_index), training=self.training)
            embeddings = self.second(hidden, graph.edge_index)
        return embeddings


def _library_layer(config: EvolveGCNConfig) -> Any:
    layer = pyg_temporal.recurrent_layers().EvolveGCNH(num_of_nodes=config.width, in_channels=config.width)
    # A count replaces its share of the vertices, which rounds to one row too many for some sizes.
    layer.pooling_layer.select.ratio = config.width
    _raise_update_gate(layer.recurrent_layer.bias_hh_l0, config.gate_bias)
    return layer


def _raise_update_gate(gru_bias: Tensor, amount: float) -> None:
    _reset, update, _candidate = gru_bias.detach().chunk(3)
    update += amount
