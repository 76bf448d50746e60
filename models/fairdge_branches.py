"""The two things that FairDGE learns of a vertex: how its degree and its neighbourhood change."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harness.layers.dropout import dropout
from harness.layers.gcn import TwoLayerGCN
from harness.layers.gru import LastStateGRU, ScalarSeries
from harness.tasks.graph import Graph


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
