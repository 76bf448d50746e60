"""Recency: what the user chose last, and then what anyone did. Cornell and co-authors, 2025."""

import numpy as np
import torch
from torch import Tensor

from harness.model import Events, Model, RankingView, Scorer
from harness.tasks.ranking.histories import with_room


class RecencyScorer(Scorer):
    """An event's moment is the number of events up to its time. A user's own stand above all others."""

    def __init__(self, view: RankingView) -> None:
        self.moments, self.latest = np.zeros(0), np.zeros(0)
        """Of each event, and of each item's last."""
        self.observe(view.events, view)

    def observe(self, events: Events, view: RankingView) -> None:
        self.view, earlier = view, view.n_events - len(events)
        self.moments, self.latest = (
            with_room(self.moments, view.n_events),
            with_room(self.latest, view.n_items),
        )
        times = events.times.numpy(force=True)
        self.moments[earlier : view.n_events] = earlier + np.searchsorted(times, times, side="right")
        np.maximum.at(self.latest, events.items.numpy(force=True), self.moments[earlier : view.n_events])

    def block(self, users: Tensor) -> Tensor:
        latest = self.latest[: self.view.n_items]
        if not self.view.keeps_repeats:  # Their own items are hidden.
            return torch.from_numpy(latest).to(users.device).expand(len(users), -1)
        rows, items, positions = self.view.histories.of(users.numpy(force=True))
        scores = np.tile(latest, len(users))
        np.maximum.at(scores, rows * len(latest) + items, self.moments[positions] + self.view.n_events)
        return torch.from_numpy(scores).view(len(users), -1).to(users.device)


class Recency(Model):
    """A user's own items by how lately they chose them, and then all others by how lately anyone did."""

    needs_snapshots = True
    deterministic = True

    def scorer(self) -> Scorer:
        return RecencyScorer(self.view)
