"""harness run --dataset demo --model examples/my_model.py:MyModel --model popularity"""

from typing import ClassVar

from torch import Tensor, nn

from harness.model import Encoder, EncoderConfig, RankingView


class MyConfig(EncoderConfig):
    self_weight: float = 0.3
    """How much of its own vector a vertex keeps."""


class MyModel(Encoder):
    Config = MyConfig
    search_space: ClassVar = {
        "lr": {"low": 0.001, "high": 0.05, "log": True},
        "self_weight": {"low": 0.0, "high": 1.0},
    }

    def __init__(self, config: MyConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.linear = nn.Linear(config.width, config.width)

    def encode(self) -> Tensor:
        neighbours = self.view.graph.normalised @ self.ids
        return self.linear(neighbours + self.config.self_weight * self.ids)
