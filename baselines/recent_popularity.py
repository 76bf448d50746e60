"""Recent popularity: the simplest model that knows about time."""

import torch
from pydantic import Field

from harness.baselines.popularity import ItemScorer
from harness.model import Model, Scorer, Settings


class RecentPopularityConfig(Settings):
    recent: int = Field(default=3, ge=1, le=1000)
    """How many of the latest windows count."""


class RecentPopularity(Model):
    """Items by their number of events in the latest windows."""

    Config = RecentPopularityConfig
    needs_snapshots = True
    deterministic = True

    def scorer(self) -> Scorer:
        is_recent = self.view.windows >= self.view.n_snapshots - self.config.recent
        return ItemScorer(
            torch.bincount(self.view.edges.items[is_recent], minlength=self.view.n_items).float()
        )
