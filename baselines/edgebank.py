"""EdgeBank: Poursafaei, Huang, Pelrine and Rabbany, Towards Better Evaluation for Dynamic Link Prediction,
NeurIPS 2022."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from harness.model import Events, Model, RankingView, Scorer, Settings
from harness.tasks.ranking.histories import with_room


class EdgeBankConfig(Settings):
    window: float | None = Field(default=None, gt=0, le=1)
    """Remember a pair for this share of the training events' duration; by default for ever."""


class BankScorer(Scorer):
    def __init__(self, view: RankingView, window: float | None) -> None:
        self.times = np.zeros(0, dtype=np.int64)
        self.observe(view.events, view)
        self.duration = np.inf if window is None else window * (self.now - self.times[0])

    def observe(self, events: Events, view: RankingView) -> None:
        self.view, self.times = view, with_room(self.times, view.n_events)
        self.times[view.n_events - len(events) : view.n_events] = events.times.numpy(force=True)
        self.now = self.times[: view.n_events][-len(events) - 1 :].max()

    def block(self, users: Tensor) -> Tensor:
        rows, items, positions = self.view.histories.of(users.numpy(force=True))
        is_remembered = self.now - self.times[positions] <= self.duration
        scores = np.zeros((len(users), self.view.n_items), dtype=np.float32)
        scores[rows[is_remembered], items[is_remembered]] = 1
        return torch.from_numpy(scores).to(users.device)


class EdgeBank(Model):
    """A pair scores 1 if it has occurred, and else 0. It has something to say only where repeats are kept."""

    Config = EdgeBankConfig
    needs_snapshots = True
    deterministic = True

    def scorer(self) -> Scorer:
        return BankScorer(self.view, self.config.window)
