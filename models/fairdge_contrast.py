"""FairDGE's contrastive loss (Eq. 9), which draws items of one group together."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from harness.layers.decoder import pair_products
from harness.tasks.ranking.scorer import Pairs


class GroupContrast:
    """InfoNCE on cosine similarity. An item that is alone in its group is its own partner."""

    def __init__(self, groups: Tensor, negatives: int, temperature: float) -> None:
        self.negatives, self.temperature = negatives, temperature
        # In this order a group is one run of places, so a draw is an offset from the run's start.
        self.by_group = groups.argsort(stable=True)
        sizes = torch.bincount(groups)
        self.size, self.start = sizes[groups, None], (sizes.cumsum(0) - sizes)[groups, None]
        self.place_in_group = self.by_group.argsort()[:, None] - self.start
        self.anchors = torch.arange(len(groups), device=groups.device).repeat_interleave(1 + negatives)

    def draw(self) -> Tensor:
        """For each item, another item of its group and then `negatives` items of the other groups."""
        count = len(self.by_group)
        draws = torch.randint(2**62, (count, 1 + self.negatives), device=self.by_group.device)
        alike = (self.place_in_group + 1 + draws[:, :1] % (self.size - 1).clamp(min=1)) % self.size
        unlike = self.size + draws[:, 1:] % (count - self.size).clamp(min=1)
        return self.by_group[(self.start + torch.cat([alike, unlike], dim=1)) % count]

    def loss(self, items: Tensor, partners: Tensor) -> Tensor:
        unit = normalize(items, dim=1)
        pairs = Pairs(self.anchors, partners.flatten(), len(items), len(items))
        logits = pair_products(unit, unit, pairs).view_as(partners) / self.temperature
        return -logits.log_softmax(dim=1)[:, 0].mean()
