"""A learning rate of its own for the id table, for encoders whose weights need a much lower one."""

from collections.abc import Iterable
from functools import cached_property

import torch
from pydantic import Field
from torch import nn

from harness.model import Encoder, EncoderConfig, adam


class TwoRateConfig(EncoderConfig):
    lr: float = Field(default=0.003, gt=0)
    """Adam's learning rate for everything but the id table."""
    id_lr: float | None = Field(default=0.1, gt=0)
    """Adam's learning rate for the id table. None gives it `lr`."""


class TwoRateEncoder(Encoder):
    def layer_parameters(self) -> Iterable[nn.Parameter]:
        """What the optimiser trains besides the id table."""
        return [parameter for parameter in self.parameters() if parameter is not self.ids]

    @cached_property
    def optimiser(self) -> torch.optim.Optimizer:
        optimiser = adam(self.layer_parameters(), self.config.lr, self.config.weight_decay)
        optimiser.add_param_group({"params": [self.ids], "lr": self.config.id_lr or self.config.lr})
        return optimiser
