"""A linear guess at an item's group, for the adversarial baselines."""

from torch import Tensor, nn
from torch.nn.functional import one_hot


class GroupDiscriminator(nn.Linear):
    """One logit a group. Its means count the groups equally, since one can hold most items.

    Embeddings are items by width, or a stack of such tables, over which the results are averaged.
    """

    def __init__(self, width: int, groups: Tensor, n_groups: int) -> None:
        super().__init__(width, n_groups)
        members = one_hot(groups, n_groups).float()
        sizes = members.sum(dim=0)
        self.shares = nn.Buffer(members / sizes.clamp(min=1) / sizes.count_nonzero(), persistent=False)

    def loss(self, items: Tensor) -> Tensor:
        """Cross-entropy with the true groups."""
        return -self._mean(self(items).log_softmax(dim=-1))

    def certainty(self, items: Tensor) -> Tensor:
        """The mean squared distance of the probabilities from chance."""
        distances = (self(items).softmax(dim=-1) - 1 / self.out_features).square()
        return self._mean(distances.mean(dim=-1, keepdim=True))

    def balanced_accuracy(self, items: Tensor) -> Tensor:
        logits = self(items).detach()
        return self._mean(logits == logits.amax(dim=-1, keepdim=True))

    def _mean(self, values: Tensor) -> Tensor:
        return (values * self.shares).sum(dim=(-2, -1)).mean()
