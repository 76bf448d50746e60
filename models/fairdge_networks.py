"""FairDGE's parts: the branches that follow a vertex's degree and structure, and the contrastive loss."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from harness.layers.decoder import pair_products
from harness.layers.dropout import dropout
from harness.layers.gcn import TwoLayerGCN
from harness.layers.gru import LastStateGRU, ScalarSeries
from harness.tasks.graph import Graph
from harness.tasks.ranking.scorer import Pairs


class DegreeTrend(nn.Module):
    """Eq. 1–3: the mean of a GRU and a convolution over a vertex's degrees, at a window's last snapshot."""

    def __init__(self, snapshots: Sequence[Graph], windows: int, width: int, layers: int) -> None:
        super().__init__()
        degrees = torch.stack([graph.degree for graph in snapshots], dim=1).log1p()
        self.windows = [ScalarSeries(part) for part in degrees.tensor_split(windows, dim=1)]
        self.long_term = LastStateGRU(width, layers)
        self.short_term = nn.Conv1d(1, width, kernel_size=3, padding=1)

    def forward(self) -> Tensor:
        return _mean(
            [
                (self.long_term.over_scalars(part) + self._last_convolved(part.values)) / 2
                for part in self.windows
            ]
        )

    def _last_convolved(self, series: Tensor) -> Tensor:
        """At the last step the kernel covers the last two values; its third tap falls on the padding."""
        recent = series[:, -2:]
        taps = self.short_term.weight[:, 0, 2 - recent.shape[1] : 2]
        return nn.functional.linear(recent, taps, self.short_term.bias)


class StructuralEvolution(nn.Module):
    """Eq. 4: one GCN embeds every snapshot, and a GRU reads the embeddings in order."""

    def __init__(
        self, snapshots: Sequence[Graph], windows: int, width: int, layers: int, dropout_rate: float
    ) -> None:
        super().__init__()
        self.stacked, self.steps, self.windows = Graph.stack(snapshots), len(snapshots), windows
        self.gcn = TwoLayerGCN(width, dropout_rate)
        self.gru = LastStateGRU(width, layers)

    def forward(self, ids: Tensor) -> Tensor:
        first, second = self.gcn.first, self.gcn.second
        # The snapshots share their input, so the first layer's weights are applied once, before propagation.
        shared = (ids @ first.weight.T).repeat(self.steps, 1)
        hidden = (self.stacked.normalised @ shared).add_(first.bias).relu_()
        hidden = self.stacked.normalised @ dropout(hidden, self.gcn.dropout_rate, self.training)
        sequences = hidden.view(self.steps, *ids.shape)
        parts = [sequences] if self.windows == 1 else sequences.tensor_split(self.windows)
        return _mean([self.gru.over_vectors(part, second) for part in parts])


def _mean(windows: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(windows)).mean(dim=0)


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
