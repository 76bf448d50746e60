"""Put items into groups by how their events evolve over the training period."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import bdtrc

from harness.data.grouping import Grouping, GroupNames
from harness.data.snapshots import degree_series

TRENDS = GroupNames(
    side="item",
    names=("FaT", "T2H", "SfH"),
    words=("tail", "rising", "head"),
    protected="T2H",
    reference="SfH",
)
TAIL, RISING, HEAD = range(3)
AGES = GroupNames(side="item", names=("old", "new"), protected="new")
RECENT_FROM = (4, 5)
"""Events count as recent from the time of the event at this fraction."""
FEWEST_EVENTS, LEAST_LIFT, FALSE_DISCOVERY_RATE = 3, 1.5, 0.1
GROUP_MEANINGS = {
    "trend": {
        "head": "The items with the most events before the last fifth of the training events.",
        "rising": "Other items, with more events in that last fifth than chance explains.",
        "tail": "All the remaining items.",
    },
    "slope": {
        "head": "The items with the most events in the first snapshot.",
        "rising": "Other items, whose busiest snapshot comes after their quietest.",
        "tail": "All the remaining items.",
    },
    "threshold": {
        "head": "The items with at least theta events in the first snapshot.",
        "rising": "Other items, which reach theta events in a later snapshot.",
        "tail": "All the remaining items.",
    },
    "new": {
        "new": "The items whose first event is in the last fifth of the training events.",
        "old": "All the other items.",
    },
}
"""By labeller, and by each group's plain word."""


@dataclass(frozen=True)
class History:
    """The training events in time order, as a labeller sees them."""

    item_ids: np.ndarray
    items: np.ndarray
    """Each event's index in `item_ids`."""
    times: np.ndarray
    windows: np.ndarray
    """Each event's snapshot."""
    n_windows: int
    tie_keys: np.ndarray
    """A seeded random number for each item, to break ties."""

    def counts(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Each item's events, or those that a mask chooses."""
        return np.bincount(self.items[chosen], minlength=len(self.item_ids))

    @property
    def is_recent(self) -> np.ndarray:
        """A mask of the last fifth of the events."""
        return self.times >= self.times[len(self.times) * RECENT_FROM[0] // RECENT_FROM[1]]

    def degree_series(self) -> np.ndarray:
        return degree_series(self.items, self.windows, len(self.item_ids), self.n_windows)

    def shuffled(self, seed: int) -> "History":
        """The same items with the times dealt out at random, so that nothing rises."""
        return replace(self, items=np.random.default_rng(seed).permutation(self.items))


class Labeller(ABC):
    """Gives the items' groups for one period, from the events before it."""

    finds_noise = False
    """Whether it also labels items on shuffled times, so that tables should say how many."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings
        """Those of the data, such as `head_ratio`."""

    @abstractmethod
    def label(self, history: History) -> Grouping: ...


class Trend(Labeller):
    """Rising items have more recent events than chance explains."""

    def label(self, history: History) -> Grouping:
        is_recent = history.is_recent
        rate, events, recent = is_recent.mean(), history.counts(), history.counts(is_recent)
        head = head_items(events - recent, self.settings.head_ratio, history.tie_keys)
        tested = ~head & (events >= FEWEST_EVENTS)
        rising = tested & (recent >= LEAST_LIFT * rate * events)
        rising[tested] &= _benjamini_hochberg(bdtrc(recent[tested] - 1, events[tested], rate))
        return trend_groups(head, rising)


class New(Labeller):
    """New items have no event before the recent ones."""

    def label(self, history: History) -> Grouping:
        return AGES.with_members((history.counts(~history.is_recent) == 0).astype(np.int64))


class Slope(Labeller):
    """FairDGE's Algorithm 1, with the head ranked by the first snapshot."""

    finds_noise = True

    def label(self, history: History) -> Grouping:
        series = history.degree_series()
        rising = series.argmax(axis=1) - series.argmin(axis=1) > self.settings.rho
        return trend_groups(head_items(series[:, 0], self.settings.head_ratio, history.tie_keys), rising)


class Threshold(Labeller):
    """FairDGE's Section 3: the head starts at `theta` or above, and a rising item gets there later."""

    def label(self, history: History) -> Grouping:
        series = history.degree_series()
        return trend_groups(series[:, 0] >= self.settings.theta, series.max(axis=1) >= self.settings.theta)


def trend_groups(head: np.ndarray, rising: np.ndarray) -> Grouping:
    return TRENDS.with_members(np.select([head, rising], [HEAD, RISING], TAIL))


def head_items(degrees: np.ndarray, ratio: float, tie_keys: np.ndarray) -> np.ndarray:
    """A mask of the top `ratio` of items by degree. An item of degree 0 is never in it."""
    head = np.zeros(len(degrees), dtype=bool)
    head[np.lexsort((tie_keys, -degrees))[: int(len(degrees) * ratio + 1e-9)]] = True
    return head & (degrees > 0)


def degree_trends(series: np.ndarray, theta: int) -> dict[str, dict[str, float]]:
    """The statistics of FairDGE's Table 1."""
    starts, reaches, stays = series[:, 0] >= theta, series.max(axis=1) >= theta, series.min(axis=1) >= theta
    members = {"FaT": ~reaches, "T2H": reaches & ~starts, "H2T": starts & ~stays, "FaH": stays}
    trends = {}
    for name, mask in members.items():
        trends[name] = statistics = {"items": int(mask.sum()), "share": float(mask.mean())}
        for end, degrees in (("first", series[mask, 0]), ("last", series[mask, -1])) if mask.any() else ():
            statistics |= {f"{end}_mean": float(degrees.mean()), f"{end}_std": float(degrees.std())}
    return trends


def _benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    """scipy.stats has it too, but takes a second to import."""
    ordered = np.sort(p_values)
    passing = ordered[ordered <= FALSE_DISCOVERY_RATE * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)]
    return p_values <= passing.max(initial=-1)
