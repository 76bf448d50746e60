"""Recent popularity: the simplest model that knows about time."""

import torch
from pydantic import Field
from torch.nn.functional import pad

from harness.baselines.popularity import ItemScorer
from harness.model import Events, Model, RankingView, Scorer, Settings


class RecentPopularityConfig(Settings):
    half_life: float = Field(default=0.02, gt=0)
    """An event counts half once this share of the training events has followed it."""
    recent: int | None = Field(default=None, ge=1, le=1000)
    """In place of that decay, count the events of so many of the latest snapshots."""


class DecayingScorer(ItemScorer):
    """The half-life stays the number of events that it was at the end of training."""

    def __init__(self, view: RankingView, half_life: float) -> None:
        super().__init__(view.events.decayed_counts(view.n_items, half_life))
        self.half_life = half_life * view.n_events

    def observe(self, events: Events, view: RankingView) -> None:
        earlier = pad(self.scores, (0, view.n_items - len(self.scores))) * 0.5 ** (
            len(events) / self.half_life
        )
        self.scores = earlier + events.decayed_counts(view.n_items, self.half_life / view.n_events)


class RecentPopularity(Model):
    """Items by their number of events, of which the older ones count less."""

    Config = RecentPopularityConfig
    needs_snapshots = True
    deterministic = True

    def scorer(self) -> Scorer:
        view = self.view
        if self.config.recent is None:
            return DecayingScorer(view, self.config.half_life)
        is_recent = view.windows >= view.n_snapshots - self.config.recent
        return ItemScorer(torch.bincount(view.events.items[is_recent], minlength=view.n_items).float())
