"""GCN: Kipf and Welling, Semi-Supervised Classification with Graph Convolutional Networks, ICLR 2017."""

from pydantic import Field
from torch import Tensor

from harness.layers.gcn import TwoLayerGCN
from harness.model import Encoder, EncoderConfig
from harness.tasks.ranking.view import RankingView


class GCNConfig(EncoderConfig):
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
