"""A quota for the protected items: the rival that a fairness method must beat on accuracy."""

import torch
from pydantic import Field
from torch import Tensor

from harness.settings import Settings
from harness.tasks.ranking.reranker import Candidates, Reranker
from harness.tasks.ranking.training_data import TrainingData


class QuotaConfig(Settings):
    strength: float = Field(default=1.0, ge=0, le=1)
    """How far each top k's count of protected items moves from the model's own to the quota."""


class Quota(Reranker):
    """Every top k holds the protected group's share of the catalogue. Each side keeps its own order."""

    Config = QuotaConfig
    deterministic = True

    @classmethod
    def check(cls, config: QuotaConfig, data: TrainingData) -> None:
        data.require_protected()

    def rerank(self, candidates: Candidates) -> Tensor:
        is_protected, strength = candidates.look_up(self.view.protected), self.config.strength
        protected, others = (
            candidates.top(candidates.scores.masked_fill(hidden, -torch.inf))
            for hidden in (~is_protected, is_protected)
        )
        share = int(self.view.protected.sum()) / self.view.n_items
        counts = torch.arange(1, protected.shape[1] + 1, device=protected.device).double() * share
        if strength < 1:
            own = self.view.protected[candidates.top()].cumsum(dim=1).double()
            counts = (1 - strength) * own + strength * counts
        return interleave(protected, others, counts.expand_as(protected))


def interleave(protected: Tensor, others: Tensor, counts: Tensor) -> Tensor:
    """One list from two, whose first k hold round(counts[k − 1]) of `protected` while both last."""
    length = protected.shape[1]
    reserved = (counts + 0.5).floor().diff(prepend=torch.zeros_like(counts[:, :1])) > 0
    # A side's j-th item takes the side's j-th place. Items past its places wait behind the end.
    places = torch.arange(length, device=protected.device)
    slots = []
    for mask in (reserved, ~reserved):
        past = places - mask.sum(dim=1, keepdim=True)
        slots.append((~mask).argsort(dim=1, stable=True).where(past < 0, length + past))
    merged = torch.cat([protected, others], dim=1)
    order = torch.cat(slots, dim=1).masked_fill(merged < 0, 3 * length)
    return merged.gather(1, order.argsort(dim=1, stable=True)[:, :length])
