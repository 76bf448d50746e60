"""harness run --dataset demo --model ease --model ease+examples/boost.py:Boost"""

from typing import ClassVar

from torch import Tensor

from harness import Candidates, Reranker, Settings


class BoostConfig(Settings):
    lift: float = 1.0
    """In deviations of the user's scores."""


class Boost(Reranker):
    """Raise the scores of the protected items."""

    Config = BoostConfig
    deterministic = True
    trade_off = ("lift",)
    search_space: ClassVar = {"lift": {"low": 0.0, "high": 4.0}}

    def rerank(self, candidates: Candidates) -> Tensor:
        scores = candidates.scores
        known = scores.masked_fill(scores.isinf(), float("nan"))
        deviation = (known - known.nanmean(dim=1, keepdim=True)).square().nanmean(dim=1, keepdim=True).sqrt()
        return candidates.top(scores + self.config.lift * deviation * self.view.protected[candidates.items])
