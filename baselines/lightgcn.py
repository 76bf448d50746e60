"""LightGCN: He, Deng, Wang, Li, Zhang and Wang, SIGIR 2020."""

from typing import Literal

from pydantic import Field
from torch import Tensor

from harness.model import Encoder, EncoderConfig


class LightGCNConfig(EncoderConfig):
    lr: float = Field(default=0.1, gt=0)
    init_scale: float = Field(default=0.1, gt=0)
    decoder: Literal["distance", "dot"] = "dot"
    layers: int = Field(default=3, ge=1, le=16)
    """Rounds of propagation."""


class LightGCN(Encoder):
    """The mean of the id table and its propagations, with no weights or activations."""

    Config = LightGCNConfig

    def encode(self) -> Tensor:
        total: Tensor = self.ids
        layer = total
        for _ in range(self.config.layers):
            layer = self.view.graph.normalised_without_loops @ layer
            total = total + layer
        return total / (self.config.layers + 1)
