"""Training an encoder of snapshots to predict the next one."""

from functools import cached_property

import numpy as np

from harness.model import Encoder, Pairs
from harness.tasks.graph import Graph

GOLDEN_RATIO = (5**0.5 - 1) / 2
"""Its multiples spread evenly over any number of epochs."""


class NextSnapshotEncoder(Encoder):
    """An epoch learns one snapshot's edges from those before it. Large snapshots come up more often."""

    needs_snapshots = True
    _epochs, _predicted = 0, None

    @property
    def n_read(self) -> int:
        """How many of the first snapshots `encode` may read: all of them, unless it is training."""
        return self._predicted if self.training and self._predicted is not None else self.view.n_snapshots

    @cached_property
    def empty_snapshot(self) -> Graph:
        return Graph(self.view.edges.users.new_zeros(2, 0), self.view.n_vertices, undirected=True)

    def epoch_edges(self) -> Pairs:
        self._epochs += 1
        ends = np.cumsum([len(edges.users) for edges in self.view.window_edges])
        self._predicted = int(np.searchsorted(ends, self._epochs * GOLDEN_RATIO % 1 * ends[-1], side="right"))
        return self.view.window_edges[self._predicted]
