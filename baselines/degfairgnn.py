"""DegFairGNN: Liu, Nguyen and Fang, On Generalized Degree Fairness in Graph Neural Networks, AAAI 2023."""

from functools import cached_property

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from harness.layers.dense import Dense
from harness.layers.dropout import dropout
from harness.model import Losses, take_step
from harness.tasks.graph import Graph
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView
from harness.two_rates import TwoRateConfig, TwoRateEncoder

ENCODING_WIDTH = 32


class DegFairGNNConfig(TwoRateConfig):
    epochs: int = Field(default=700, ge=1)
    patience: int = Field(default=200, ge=0)
    eval_every: int = Field(default=20, ge=1)
    lr: float = Field(default=0.005, gt=0)
    id_lr: float = Field(default=0.05, gt=0)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """After each layer."""
    kappa: float = Field(default=1.0, gt=0)
    """A user or an item is low if its degree is under κ times the mean of its side."""
    omega: float = Field(default=0.1, ge=0)
    """The weight of the debiasing context inside a layer."""
    parity_weight: float = Field(default=300.0, ge=0)
    """The weight of the gap between the mean embeddings of low and high items."""
    context_weight: float = Field(default=1e-4, ge=0)
    """The weight of the penalty on the size of the context and of its modulation."""


class Degrees:
    """What the layers need of the degrees: who is low, and each degree's sinusoidal encoding."""

    def __init__(self, graph: Graph, first_item: int, kappa: float) -> None:
        sides = graph.degree.tensor_split([first_item])
        self.is_low = torch.cat([side < kappa * side.mean() for side in sides])[:, None]
        self.sign = torch.where(self.is_low, 1.0, -1.0)
        # Far fewer degrees than vertices are distinct, so each is encoded and modulated once.
        distinct, self.index = graph.degree.unique(return_inverse=True)
        exponents = torch.arange(0, ENCODING_WIDTH, 2, device=distinct.device) / ENCODING_WIDTH
        angles = distinct[:, None] / 10_000**exponents
        self.encoding = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)


class DebiasingLayer(nn.Module):
    """A mean over the neighbourhood, with context added to low vertices and taken from high ones."""

    def __init__(self, width: int, omega: float) -> None:
        super().__init__()
        self.omega = omega
        self.linear = Dense(width, width)
        self.low, self.high = Dense(width, width, bias=False), Dense(width, width, bias=False)
        self.scale, self.shift = Dense(ENCODING_WIDTH, width), Dense(ENCODING_WIDTH, width)
        for parameter in (*self.scale.parameters(), *self.shift.parameters()):
            nn.init.uniform_(parameter)

    def forward(self, features: Tensor, graph: Graph, degrees: Degrees) -> tuple[Tensor, Tensor]:
        """The output, and the mean of ‖context‖ + ‖scale‖ + ‖shift‖."""
        degree = graph.degree[:, None]
        own = ENCODING_WIDTH**0.5 * self.linear(features)
        neighbours = graph.adjacency @ own
        mean = neighbours / degree.clamp(min=1)
        scale, shift = leaky_relu(self.scale(degrees.encoding)), leaky_relu(self.shift(degrees.encoding))
        context = torch.addcmul(
            shift.index_select(0, degrees.index),
            (1 + scale).index_select(0, degrees.index),
            torch.where(degrees.is_low, self.low(mean), self.high(mean)),
        )
        total = torch.addcmul(own + neighbours, context, degrees.sign, value=self.omega)
        modulation = (scale.norm(dim=1) + shift.norm(dim=1)).index_select(0, degrees.index)
        return leaky_relu(total / (degree + 1)), (context.norm(dim=1) + modulation).mean()


class DegFairGNN(TwoRateEncoder):
    """Two debiasing layers and a linear head, trained towards parity between low and high items."""

    Config = DegFairGNNConfig
    trade_off = ("kappa", "omega", "parity_weight", "context_weight")

    def __init__(self, config: DegFairGNNConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.layers = nn.ModuleList(DebiasingLayer(config.width, config.omega) for _ in range(2))
        self.head = Dense(config.width, config.width)

    @classmethod
    def memory(cls, config: DegFairGNNConfig, data: TrainingData) -> int:
        return super().memory(config, data) + 4 * 20 * data.n_vertices * config.width

    @cached_property
    def degrees(self) -> Degrees:
        return Degrees(self.view.graph, self.view.first_item, self.config.kappa)

    def encode(self) -> Tensor:
        return self._encode_with_context_size()[0]

    def train_step(self) -> Losses:
        embeddings, context = self._encode_with_context_size()
        scorer = self.decode(embeddings)
        # After the decoder's clipping, or lengths that scoring discards could close the gap.
        link, parity = self.view.loss(scorer), self.parity_gap(scorer.embeddings()[1])
        loss = link + self.config.parity_weight * parity + self.config.context_weight * context
        take_step(self.optimiser, loss)
        return {
            "loss": loss.detach(),
            "link": link.detach(),
            "parity": parity.detach(),
            "context": context.detach(),
        }

    def parity_gap(self, items: Tensor) -> Tensor:
        """The mean squared difference of the low and high items' means; zero if either side is empty."""
        low = self.degrees.is_low[self.view.first_item :, 0].to(items.dtype)
        n_low, n_high = low.sum(), (1 - low).sum()
        contrast = (low * n_high - (1 - low) * n_low) / (n_low * n_high).clamp(min=1)
        return (contrast @ items).square().mean()

    def _encode_with_context_size(self) -> tuple[Tensor, Tensor]:
        hidden: Tensor = self.ids
        sizes = []
        for layer in self.layers:
            hidden, size = layer(hidden, self.view.graph, self.degrees)
            hidden = dropout(hidden, self.config.dropout, self.training)
            sizes.append(size)
        return self.head(hidden), torch.stack(sizes).sum()
