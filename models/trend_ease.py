"""Trend-EASE, our own method: EASE for what a user likes, and decayed counts for what is wanted now."""

from collections.abc import Iterator

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from harness.layers.item_item import limit_items
from harness.layers.ridge import RidgeConfig, largest_weights, ridge_memory, ridge_weights
from harness.model import Events, Model, RankingView, Scorer
from harness.models.trend_ease_network import Network, train_network
from harness.models.trend_ease_signals import SHORTLIST, Signals
from harness.tasks.ranking.histories import pair_matrix, weighted_matrix
from harness.tasks.ranking.scorer import Shortlist
from harness.tasks.ranking.training_data import SCORES_PER_BLOCK, TrainingData

REHEARSED_LISTS, FEWEST_STEPS = 12_000, 12
"""With longer steps than that, the rehearsed ones overlap."""
MOST_STEPS = 6000
USERS_PER_BLOCK = 500


class TrendEASEConfig(RidgeConfig):
    dense_items: int = Field(default=5000, ge=1, le=100_000)
    neighbours: int = Field(default=200, ge=1, le=2000)
    """How many of an item's largest EASE weights are kept."""
    rehearsal: float = Field(default=0.3, gt=0, le=0.5)
    """The latest share of the training events, by whose prediction the signals are weighed."""


class TrendScorer(Scorer):
    def __init__(self, signals: Signals, network: Network | None) -> None:
        self.signals, self.network = signals, network

    def observe(self, events: Events, view: RankingView) -> None:
        self.signals.observe(*_columns(events), view.n_items)

    def block(self, users: Tensor) -> Tensor:
        own = self.shortlist(users)
        return (own.offsets + own.shared).scatter_(1, own.items, own.scores).to(users.device)

    def shortlist(self, users: Tensor) -> Shortlist:
        """The other items follow it, by demand."""
        blocks = [self._scored(block) for block in _blocks(users.numpy(force=True), self.signals.n_items)]
        items, logits, lowest = map(torch.cat, zip(*blocks, strict=True))
        demand = torch.from_numpy(self.signals.demand).log()
        return Shortlist(items, logits, demand - demand.max(), lowest)

    def _scored(self, users: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        lists = self.signals.shortlists(users)
        logits = self.network(lists.signals) if self.network else lists.signals[..., 0]
        return lists.items, logits, logits.where(lists.is_candidate, logits[:, :1]).amin(dim=1, keepdim=True)


class TrendEASE(Model):
    """Our method: EASE's taste, recent counts and repeats, weighed to predict what comes next.

    It learns the weights by rehearsing: the latest training events are replayed, and predicted.
    """

    Config = TrendEASEConfig
    deterministic = True
    needs_snapshots = True

    def __init__(self, config: TrendEASEConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.users, self.items, self.times = _columns(view.events)
        rehearsed = list(self._rehearse())
        with torch.enable_grad():
            self.network = train_network(*map(torch.cat, zip(*rehearsed, strict=True))) if rehearsed else None
        self.taste = self._taste(view.n_events)

    @classmethod
    def check(cls, config: TrendEASEConfig, data: TrainingData) -> None:
        super().check(config, data)
        limit_items(data)

    @classmethod
    def memory(cls, config: TrendEASEConfig, data: TrainingData) -> int:
        rehearsal = 2 * 4 * 60 * SHORTLIST * min(REHEARSED_LISTS, data.n_events // 4)
        return ridge_memory(config, data.n_items) + 400 * data.n_events + 2000 * data.n_items + rehearsal

    def scorer(self) -> Scorer:
        return TrendScorer(self._signals(self.taste, self.view.n_events), self.network)

    def _taste(self, count: int) -> csr_array:
        """EASE on the first `count` events."""
        shape = (self.view.n_users, self.view.n_items)
        history = pair_matrix(self.users[:count], self.items[:count], shape)
        return largest_weights(ridge_weights(self.config, history), self.config.neighbours)

    def _signals(self, taste: csr_array, count: int) -> Signals:
        view = self.view
        signals = Signals(taste, view.n_events, view.keeps_repeats, one_vertex_set=not view.first_item)
        signals.observe(self.users[:count], self.items[:count], self.times[:count], view.n_items)
        return signals

    def _rehearse(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Shortlists from the latest training events: their signals, their candidates and their targets."""
        view, times, random = self.view, self.times, np.random.default_rng(0)
        first = int(np.searchsorted(times, times[int(len(times) * (1 - self.config.rehearsal))]))
        if not first:
            return
        count = int(np.clip((len(times) - first) // view.step_events, FEWEST_STEPS, MOST_STEPS))
        starts = np.unique(
            np.searchsorted(times, times[first + np.arange(count) * (len(times) - first) // count])
        )
        signals = self._signals(self._taste(first), first)
        for start in starts.tolist():
            since = slice(signals.n_events, start)
            signals.observe(self.users[since], self.items[since], times[since], view.n_items)
            last = times[min(start + view.step_events, len(times)) - 1]
            step = slice(start, np.searchsorted(times, last, side="right"))
            users, rows = np.unique(self.users[step], return_inverse=True)
            events = weighted_matrix(rows, self.items[step], np.ones(len(rows)), (len(users), view.n_items))
            # Only live has lists for new users.
            listed = np.flatnonzero(view.is_live | (signals.chosen.lengths(users) > 0))
            for block in _blocks(
                random.permutation(listed)[: -(-REHEARSED_LISTS // len(starts))], view.n_items
            ):
                lists, chosen = signals.shortlists(users[block]), torch.from_numpy(events[block].toarray())
                # Square roots, or a few busy users would decide for all.
                weights = (chosen.gather(1, lists.items) / chosen.count_nonzero(dim=1)[:, None]).sqrt()
                targets = weights * lists.is_candidate
                if (has_target := targets.any(dim=1)).any():
                    yield lists.signals[has_target], lists.is_candidate[has_target], targets[has_target]


def _blocks(rows: np.ndarray, n_items: int) -> list[np.ndarray]:
    size = max(1, min(USERS_PER_BLOCK, SCORES_PER_BLOCK // n_items))
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _columns(events: Events) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return events.users.numpy(force=True), events.items.numpy(force=True), events.times.numpy(force=True)
