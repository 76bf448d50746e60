"""Tail-GNN: Liu, Nguyen and Fang, Tail-Node Graph Neural Networks, KDD 2021."""

from functools import cached_property

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import elu, leaky_relu, softplus

from harness.layers.dense import Dense
from harness.layers.dropout import dropout
from harness.model import Losses, adam, take_step
from harness.tasks.graph import Graph
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView
from harness.two_rates import TwoRateConfig, TwoRateEncoder

SLOPE = 0.2
DISCRIMINATOR_DROPOUT = 0.5
DISCRIMINATOR_STEPS = 2


class TailGNNConfig(TwoRateConfig):
    patience: int = Field(default=160, ge=0)
    eval_every: int = Field(default=20, ge=1)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Between the two layers."""
    tail_degree: int = Field(default=5, ge=1, le=1_000_000)
    """k: a vertex with more neighbours is a head, and its forged tail keeps 1 to k of them."""
    eta: float = Field(default=0.1, ge=0)
    """The weight of the discriminator's loss on forged tails, which the encoder raises."""
    mu: float = Field(default=1e-3, ge=0)
    """The weight of the penalty on the missing information of heads."""


def forge_tails(graph: Graph, tail_degree: int) -> Graph:
    """A directed copy in which each head keeps a random 1 to `tail_degree` of its incoming edges."""
    device, degree = graph.edge_index.device, graph.degree.long()
    # Sorted first, so that the draw does not depend on the order in which the edges came.
    edges = graph.edge_index[:, (graph.edge_index[1] * graph.n_vertices + graph.edge_index[0]).argsort()]
    edges = edges[:, torch.randperm(edges.shape[1]).to(device)]
    edges = edges[:, edges[1].argsort(stable=True)]
    place = torch.arange(edges.shape[1], device=device) - (degree.cumsum(dim=0) - degree)[edges[1]]
    drawn = torch.randint(1, tail_degree + 1, degree.shape).to(device)
    kept = torch.where(degree > tail_degree, drawn, degree)
    return Graph(edges[:, place < kept[edges[1]]], graph.n_vertices)


class TranslationLayer(nn.Module):
    """A mean over the neighbourhood, to which a tail adds the neighbour that it is predicted to lack."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = Dense(width, width, bias=False)
        self.bias = nn.Parameter(torch.zeros(width))
        self.relation = nn.Parameter(torch.empty(width).uniform_(-(width**-0.5), width**-0.5))
        self.scale, self.shift = (
            Dense(2 * width, width, bias=False),
            Dense(2 * width, width, bias=False),
        )

    def forward(self, features: Tensor, graph: Graph, as_tail: bool) -> tuple[Tensor, Tensor]:
        """The output, and each vertex's missing information."""
        degree = graph.degree[:, None]
        neighbours = graph.adjacency @ features
        mean = neighbours / degree.clamp(min=1)
        both = torch.cat([features, mean], dim=1)
        scale, shift = leaky_relu(self.scale(both), SLOPE), leaky_relu(self.shift(both), SLOPE)
        missing = features + torch.addcmul(shift, 1 + scale, self.relation) - mean
        if as_tail:
            return (self.linear(features + neighbours + missing) + self.bias) / (degree + 2), missing
        return self.linear(features + neighbours) / (degree + 1) + self.bias, missing


class Discriminator(nn.Module):
    """The logit that an embedding is a real head's and not a forged tail's."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.output = Dense(width, width), Dense(width, 1, bias=False)

    def forward(self, embeddings: Tensor) -> Tensor:
        hidden = self.hidden(dropout(elu(embeddings), DISCRIMINATOR_DROPOUT, self.training))
        return self.output(elu(hidden))[:, 0]


class TailGNN(TwoRateEncoder):
    """Learns on heads what a small neighbourhood lacks, and supplies it to every vertex."""

    Config = TailGNNConfig
    trade_off = ("tail_degree", "eta", "mu")

    def __init__(self, config: TailGNNConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.first, self.second = TranslationLayer(config.width), TranslationLayer(config.width)
        self.discriminator = Discriminator(config.width)
        self.forged = forge_tails(view.graph, config.tail_degree)
        self.is_head = (view.graph.degree > config.tail_degree).float()

    @classmethod
    def memory(cls, config: TailGNNConfig, data: TrainingData) -> int:
        return super().memory(config, data) + 4 * 50 * data.n_vertices * config.width

    def encode(self) -> Tensor:
        return self.propagate(self.view.graph, as_tail=True)[0]

    def propagate(self, graph: Graph, as_tail: bool) -> tuple[Tensor, list[Tensor]]:
        """The embeddings, and each layer's missing information."""
        hidden, first_missing = self.first(self.ids, graph, as_tail)
        hidden = dropout(elu(hidden), self.config.dropout, self.training)
        embeddings, second_missing = self.second(hidden, graph, as_tail)
        return embeddings, [first_missing, second_missing]

    def train_step(self) -> Losses:
        heads, missing_by_layer = self.propagate(self.view.graph, as_tail=False)
        tails, _ = self.propagate(self.forged, as_tail=True)
        for _step in range(DISCRIMINATOR_STEPS):
            errors = softplus(-self.discriminator(heads.detach())) + softplus(
                self.discriminator(tails.detach())
            )
            discriminator = self._mean_over_heads(errors) / 2
            take_step(self.discriminator_optimiser, discriminator)

        negatives = self.view.draw_negatives()
        head_link, tail_link = (
            self.view.loss(self.view.score_links(self.decode(each), negatives)) for each in (heads, tails)
        )
        link = (head_link + tail_link) / 2
        fooled = self._mean_over_heads(softplus(self.discriminator(tails)))
        missing = self._mean_over_heads(
            torch.stack([each.norm(dim=1) for each in missing_by_layer]).sum(dim=0)
        )
        loss = link - self.config.eta * fooled + self.config.mu * missing
        take_step(self.optimiser, loss)
        return {
            "loss": loss.detach(),
            "link": link.detach(),
            "missing": missing.detach(),
            "discriminator": discriminator.detach(),
            "head_share": self.is_head.mean(),
        }

    def layer_parameters(self) -> list[nn.Parameter]:
        return [*self.first.parameters(), *self.second.parameters()]

    @cached_property
    def discriminator_optimiser(self) -> torch.optim.Optimizer:
        return adam(self.discriminator.parameters(), self.config.lr, self.config.weight_decay)

    def _mean_over_heads(self, values: Tensor) -> Tensor:
        return (values * self.is_head).sum() / self.is_head.sum().clamp(min=1)
