"""TALE: Park, Yoon, Choi and Lee, Temporal Linear Item-Item Model, WSDM 2025."""

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from harness.layers.item_item import HistoryScorer, limit_items
from harness.layers.ridge import RidgeConfig, ridge_memory, ridge_weights
from harness.model import Model, RankingView, Scorer
from harness.tasks.ranking.events import Events
from harness.tasks.ranking.histories import later_in_row, weighted_matrix
from harness.tasks.ranking.training_data import TrainingData


class TALEConfig(RidgeConfig):
    ridge: float = Field(default=400.0, ge=0.01, le=1e9)
    interval_days: float = Field(default=0.5, gt=0)
    """τ: an item's weight falls by a factor of e with so many days until the next item."""
    floor: float = Field(default=0.4, ge=0, le=1)
    """c: the least weight of an earlier item, however old."""
    trend_days: float = Field(default=180.0, gt=0)
    """N: an item's popularity at an event is its count over so many days up to it."""
    trend_power: float = Field(default=0.01, ge=0, le=1)
    """Each event is divided by its item's popularity to this power."""
    recency: float = Field(default=8.0, gt=0)
    """In scoring, an item's weight falls by a factor of e with so many later items of the user."""
    length: int = Field(default=50, ge=1, le=1000)
    """How many of a user's latest items it reads."""


class LatestItemsScorer(HistoryScorer):
    def __init__(self, view: RankingView, weights: object, config: TALEConfig) -> None:
        super().__init__(view, weights)
        self.config = config

    def history(self, users: np.ndarray) -> csr_array:
        rows, items, _ = self.view.histories.of(users, latest=self.config.length)
        weights = np.exp(-later_in_row(rows) / self.config.recency, dtype=np.float32)
        return weighted_matrix(rows, items, weights, (len(users), self.n_solved))


class TALE(Model):
    """Ridge regression of each next item on the items before it, weighted by their age and popularity."""

    Config = TALEConfig
    deterministic = True
    needs_snapshots = True

    def __init__(self, config: TALEConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.weights = ridge_weights(config, *self.examples())

    @classmethod
    def check(cls, config: TALEConfig, data: TrainingData) -> None:
        super().check(config, data)
        data.require_sequences()
        limit_items(data)

    @classmethod
    def memory(cls, config: TALEConfig, data: TrainingData) -> int:
        return (
            ridge_memory(config, data.n_items)
            + super().memory(config, data)
            + 60 * config.length * data.n_events
        )

    def examples(self) -> tuple[csr_array, csr_array]:
        """S and T, with a row for each event: its user's earlier items, and its own item."""
        config, sequences = self.config, self.view.sequences
        events = sequences.events
        items, days = events.items.numpy(force=True), events.days.numpy(force=True)
        scale = (recent_counts(events, config.trend_days) ** -config.trend_power).astype(np.float32)
        earlier = (
            (sequences.lengths[events.users] - 1 - sequences.later).clamp(max=config.length).numpy(force=True)
        )
        starts = np.concatenate([[0], earlier.cumsum()])
        rows = np.repeat(np.arange(len(items)), earlier)
        before = rows - 1 - (np.arange(len(rows)) - starts[rows])
        weights = np.exp((days[rows] - days[before]) / config.interval_days).clip(min=config.floor)
        shape = (len(items), self.view.n_items)
        sources = csr_array((weights * scale[before], items[before], starts), shape)
        return sources, csr_array((scale, items, np.arange(len(items) + 1)), shape)

    def scorer(self) -> Scorer:
        return LatestItemsScorer(self.view, self.weights, self.config)


def recent_counts(events: Events, span: float) -> np.ndarray:
    """For each event, its item's events in the `span` days that end with it."""
    days = events.days.double().numpy(force=True)
    # Far enough apart that no item's span reaches into another item's days.
    keys = events.items.numpy(force=True) * (days.max() + 2 * span) + days
    ordered = np.sort(keys)
    return np.searchsorted(ordered, keys + span, side="right") - np.searchsorted(ordered, keys)
