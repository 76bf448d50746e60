"""A linear guess at an item's group, for the adversarial baselines."""

from torch import Tensor, nn
from torch.nn.functional import one_hot

from harness.data.groups import GROUP_NAMES


class GroupDiscriminator(nn.Linear):
    """Logits of FaT, T2H and SfH. Its means count the groups equally, since one can hold most items.

    Embeddings are items by width, or a stack of such tables, over which the results are averaged.
    """

    def __init__(self, width: int, groups: Tensor) -> None:
        super().__init__(width, len(GROUP_NAMES))
        members = one_hot(groups, len(GROUP_NAMES)).float()
        self.shares = nn.Buffer(
            members / members.sum(dim=0).clamp(min=1) / len(GROUP_NAMES), persistent=False
        )

    def loss(self, items: Tensor) -> Tensor:
        """Cross-entropy with the true groups."""
        return -self._mean(self(items).log_softmax(dim=-1))

    def certainty(self, items: Tensor) -> Tensor:
        """The mean squared distance of the probabilities from chance."""
        distances = (self(items).softmax(dim=-1) - 1 / len(GROUP_NAMES)).square()
        return self._mean(distances.mean(dim=-1, keepdim=True))

    def balanced_accuracy(self, items: Tensor) -> Tensor:
        logits = self(items).detach()
        return self._mean(logits == logits.amax(dim=-1, keepdim=True))

    def _mean(self, values: Tensor) -> Tensor:
        return (values * self.shares).sum(dim=(-2, -1)).mean()
