"""Matrix factorisation: what the id table learns without a graph."""

from typing import Literal

from pydantic import Field
from torch import Tensor

from harness.model import Encoder, EncoderConfig


class MatrixFactorisationConfig(EncoderConfig):
    init_scale: float = Field(default=0.1, gt=0)
    decoder: Literal["distance", "dot"] = "dot"


class MatrixFactorisation(Encoder):
    """One free vector for each user and item."""

    Config = MatrixFactorisationConfig

    def encode(self) -> Tensor:
        return self.ids
