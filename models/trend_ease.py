"""Trend-EASE, our own method: EASE for what a user likes, and decayed counts for what is wanted now."""

from dataclasses import replace
from math import ceil

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from harness.layers.item_item import HistoryScorer, limit_items, weighted_history
from harness.layers.ridge import RidgeConfig, ridge_memory, ridge_weights
from harness.model import Model, RankingView, Scorer
from harness.models.trend_ease_blend import Signals, learn_blend
from harness.tasks.ranking.events import Events, Sequences, some_users
from harness.tasks.ranking.training_data import TrainingData

REHEARSED_ITEMS, WANTED_HALF_LIFE = 0.6, 0.3
"""The rehearsal's EASE covers this share of the items, the most wanted, at a fifth of the cost."""
REHEARSED_USERS = 1000
TASTE_KNEE, COUNT_FLOOR = 2.0, 0.2
"""Added before taking logarithms: to a score in deviations, and to a count."""
FAINTEST_WEIGHT = 0.01


class TrendEASEConfig(RidgeConfig):
    short_half_life: float = Field(default=0.015, gt=0)
    """In an item's short count, an event counts half once this share of all events has followed it."""
    long_half_life: float = Field(default=0.08, gt=0)
    """The same for its long count."""
    taste_half_life: float = Field(default=5.0, gt=0)
    """In a user's recent taste, an item counts half once so many of theirs have followed it."""
    rehearsal: float = Field(default=0.125, gt=0, le=0.5)
    """The latest share of the training events, by whose prediction the signals are weighed."""


class Taste:
    """EASE on some events, for the `covered` items or all."""

    def __init__(
        self, view: RankingView, events: Events, config: RidgeConfig, covered: np.ndarray | None = None
    ) -> None:
        self.history, self.covered = weighted_history(view, events, torch.ones_like(events.ages)), covered
        self.weights = ridge_weights(config, self.history if covered is None else self.history[:, covered])

    def signal(self, users: np.ndarray, history: csr_array) -> Tensor:
        """From this history of everyone's. It is 0 for an item that is already theirs, or is not covered."""
        if self.covered is None:
            scores = torch.from_numpy(history[users] @ self.weights)
        else:
            scores = torch.zeros(len(users), history.shape[1])
            scores.numpy()[:, self.covered] = history[users][:, self.covered] @ self.weights
        scores.numpy()[self.history[users].nonzero()] = 0
        size = scores.norm(dim=1, keepdim=True).clamp(min=1e-12) / scores.shape[1] ** 0.5
        return scores.clamp_(min=0).div_(TASTE_KNEE * size).add_(1).log_()


class Timing:
    """What the order of some events adds: each user's recent items, and each item's decayed counts."""

    def __init__(self, view: RankingView, events: Events, config: TrendEASEConfig) -> None:
        half_lives = (np.inf, config.short_half_life, config.long_half_life)
        counts = torch.stack([events.decayed_counts(view.n_items, each) for each in half_lives])
        self.demand = (counts.float().cpu() + COUNT_FLOOR).log()
        sequences = Sequences(events, view.n_users)
        recency = 0.5 ** (sequences.later / config.taste_half_life)
        is_recent = recency >= FAINTEST_WEIGHT
        self.recent = weighted_history(view, sequences.events[is_recent], recency[is_recent])


class BlendScorer(Scorer):
    def __init__(self, taste: Taste, timing: Timing, blend: Tensor) -> None:
        self.taste, self.timing, self.blend = taste, timing, blend

    def block(self, users: Tensor) -> Tensor:
        rows = users.numpy(force=True)
        whole, recent = (self.taste.signal(rows, each) for each in (self.taste.history, self.timing.recent))
        return Signals(whole, recent, self.timing.demand).scores(self.blend).to(users.device)


class TrendEASE(Model):
    """Our method: EASE's taste and each item's recent counts, weighed to predict the next period.

    It learns the weights by rehearsing: the earlier training events predict the latest.
    """

    Config = TrendEASEConfig
    deterministic = True
    needs_snapshots = True

    def __init__(self, config: TrendEASEConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.blend = self._rehearse()
        self.taste = Taste(view, view.events, config)

    @classmethod
    def check(cls, config: TrendEASEConfig, data: TrainingData) -> None:
        super().check(config, data)
        limit_items(data)

    @classmethod
    def memory(cls, config: TrendEASEConfig, data: TrainingData) -> int:
        return (
            ridge_memory(config, data.n_items)
            + super().memory(config, data)
            + 30 * REHEARSED_USERS * data.n_items
        )

    def scorer(self) -> Scorer:
        if self.blend is None:
            return HistoryScorer(self.view, self.taste.weights)
        return BlendScorer(self.taste, Timing(self.view, self.view.events, self.config), self.blend)

    def _rehearse(self) -> Tensor | None:
        """None where time does not help, which leaves plain EASE."""
        view, config = self.view, self.config
        is_late = view.events.ages < config.rehearsal
        early, late = view.events[~is_late], view.events[is_late]
        is_known = torch.bincount(early.items, minlength=view.n_items) > 0
        late = late[is_known[late.items] & torch.isin(late.users, early.users)]
        if not len(late):
            return None
        early = Events.in_order(early.users, early.items, early.times, early.ratings)
        wanted = early.decayed_counts(view.n_items, WANTED_HALF_LIFE).argsort(descending=True, stable=True)
        covered = wanted[: ceil(REHEARSED_ITEMS * int(is_known.sum()))].numpy(force=True)
        taste = Taste(view, early, config, covered)
        users = some_users(late.users, REHEARSED_USERS).numpy(force=True)

        order = torch.from_numpy(np.random.default_rng(0).permutation(len(early))).to(view.device)
        shuffled = replace(early, users=early.users[order], items=early.items[order])
        whole = taste.signal(users, taste.history)
        timings = (Timing(view, each, config) for each in (early, shuffled))
        real, placebo = (Signals(whole, taste.signal(users, each.recent), each.demand) for each in timings)
        targets = weighted_history(view, late, torch.ones_like(late.ages))
        is_target, is_seen = (
            torch.from_numpy(each[users].astype(bool).toarray()) for each in (targets, taste.history)
        )
        return learn_blend(real, placebo, is_target, is_seen | ~is_known.cpu())
