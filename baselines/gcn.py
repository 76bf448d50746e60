"""GCN: Kipf and Welling, Semi-Supervised Classification with Graph Convolutional Networks, ICLR 2017."""

from pydantic import Field
from torch import Tensor

from harness.layers.gcn import TwoLayerGCN
from harness.model import Encoder, EncoderConfig
from harness.tasks.ranking.view import RankingView


class GCNConfig(EncoderConfig):
    epochs: int = Field(default=1200, ge=1)
    patience: int = Field(default=300, ge=0)
    eval_every: int = Field(default=20, ge=1)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Between the two layers."""


class GCN(Encoder):
    """Two graph convolutions on the union of the snapshots."""

    Config = GCNConfig

    def __init__(self, config: GCNConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.network = TwoLayerGCN(config.width, config.dropout)

    def encode(self) -> Tensor:
        return self.network(self.ids, self.view.graph)
