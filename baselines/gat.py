"""GAT: Veličković, Cucurull, Casanova, Romero, Liò and Bengio, Graph Attention Networks, ICLR 2018."""

from functools import cached_property

from pydantic import Field, model_validator
from torch import Tensor
from torch.nn.functional import elu

from harness.layers.attention import GraphAttention, Neighbourhoods, heads_divide_width
from harness.layers.dropout import dropout
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView
from harness.two_rates import TwoRateConfig, TwoRateEncoder


class GATConfig(TwoRateConfig):
    patience: int = Field(default=160, ge=0)
    eval_every: int = Field(default=20, ge=1)
    id_lr: float = Field(default=0.2, gt=0)
    heads: int = Field(default=4, ge=1, le=64)
    """Attention heads in each layer, which share the width equally."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """Between the two layers."""

    _check_heads = model_validator(mode="after")(heads_divide_width)


class GAT(TwoRateEncoder):
    """Two attention layers on the union of the snapshots."""

    Config = GATConfig

    def __init__(self, config: GATConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.first = GraphAttention(config.width, config.heads)
        self.second = GraphAttention(config.width, config.heads)

    @classmethod
    def memory(cls, config: GATConfig, data: TrainingData) -> int:
        return super().memory(config, data) + (150 + 40 * config.heads) * data.n_edges

    @cached_property
    def edges(self) -> Neighbourhoods:
        return Neighbourhoods(self.view.graph)

    def encode(self) -> Tensor:
        hidden = elu(self.first(self.ids, self.edges))
        return self.second(dropout(hidden, self.config.dropout, self.training), self.edges)
