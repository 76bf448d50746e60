"""A quota for the protected items: the rival that a fairness method must beat on accuracy."""

from typing import Any

import torch
from torch import Tensor

from harness.tasks.ranking.reranker import Candidates, Reranker


class Quota(Reranker):
    """Every top k holds the protected group's share of the catalogue. Each side keeps its own order."""

    deterministic = True

    @classmethod
    def check(cls, config: Any, data: Any) -> None:
        data.require_protected()

    def rerank(self, candidates: Candidates) -> Tensor:
        is_protected = self.view.protected[candidates.items]
        protected, others = (
            candidates.top(candidates.scores.masked_fill(hidden, -torch.inf))
            for hidden in (~is_protected, is_protected)
        )
        return interleave(protected, others, int(self.view.protected.sum()) / self.view.n_items)


def interleave(protected: Tensor, others: Tensor, share: float) -> Tensor:
    """One list from two, whose first k hold round(share·k) of `protected` while both last."""
    length = protected.shape[1]
    places = torch.arange(length + 1, device=protected.device)
    reserved = (places.double() * share + 0.5).floor().diff() > 0
    # A side's j-th item takes the side's j-th place. Items past its places wait behind the end.
    slots = [torch.cat([places[:-1][mask], places[:-1] + length])[:length] for mask in (reserved, ~reserved)]
    merged = torch.cat([protected, others], dim=1)
    order = torch.cat(slots).expand_as(merged).masked_fill(merged < 0, 3 * length)
    return merged.gather(1, order.argsort(dim=1, stable=True)[:, :length])
