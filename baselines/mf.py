"""Matrix factorisation: what the id table learns without a graph."""

from functools import cached_property
from typing import Literal

from pydantic import Field
from torch import Tensor
from torch.optim import Optimizer

from harness.model import Encoder, EncoderConfig, adam


class MatrixFactorisationConfig(EncoderConfig):
    lr: float = Field(default=0.03, gt=0)
    init_scale: float = Field(default=0.1, gt=0)
    decoder: Literal["distance", "dot"] = "dot"
    ridge: float = Field(default=1.0, ge=0)
    """An L2 penalty against the summed link loss, so that one value suits graphs of any size."""


class MatrixFactorisation(Encoder):
    """One free vector for each user and item."""

    Config = MatrixFactorisationConfig

    def encode(self) -> Tensor:
        return self.ids

    @cached_property
    def optimiser(self) -> Optimizer:
        decay = self.config.weight_decay + self.config.ridge / len(self.view.edges.items)
        return adam(self.parameters(), self.config.lr, decay)
