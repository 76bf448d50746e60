"""Calibration: offsets on the scores, so that each item group's weighted exposure meets its demand."""

from functools import cached_property

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from harness.rerankers.calibrate_offsets import Offsets, Pool, solve_offsets
from harness.settings import Settings
from harness.tasks.ranking.events import Events
from harness.tasks.ranking.heldout import LIST_LENGTH
from harness.tasks.ranking.reranker import Candidates, CandidatesOf, Reranker
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView

STAND_INS, STAND_INS_AT_ONCE, MOST_VALUES = 400, 2500, 2**22
"""Who will come next is not known, so the latest users stand in: more where no later step makes up for an
error, and fewer if there are very many groups."""
SOLVES = 25
"""The most in one period."""
REPAID = 0.7
"""The share of what a group is owed that it is to get before the next solve."""
KEPT = 0.85
"""The weight that earlier demand keeps in the forecast at each solve."""
NEWCOMER = -1


class CalibrateConfig(Settings):
    strength: float = Field(default=1.0, ge=0, le=1)
    """How far the target moves from the model's own shares to the demand."""
    depth: int | None = Field(default=None, ge=1, le=LIST_LENGTH)
    """The places whose shares are calibrated; by default the data's `k`."""
    top_gap: float = Field(default=0.06, ge=0, le=1)
    """The weighted gap that the top five places may keep by themselves."""
    spread: float = Field(default=0.1, ge=0, le=0.5)
    """How hard each group's places are spread over its items, by their own recent demand."""


class Calibrate(Reranker):
    """Each item group gets the share of the top places, weighted by rank, that it has of the demand."""

    Config = CalibrateConfig
    deterministic = True
    trade_off = ("top_gap", "spread")

    def __init__(self, config: CalibrateConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.depth, self.solved_at = config.depth or view.k, -view.period_events
        self.offsets: Offsets | None = None
        self.unit = 1.0
        self.recent_users, self.recent_items = _latest_visits(view)
        # The rest are by group, and count lists.
        self.own = self.seen = self.demand = self.owed = np.zeros(0)
        """The model's own shares, the demand since the last solve and before, and what each is still due."""
        self.lists_per_solve = 1.0

    @classmethod
    def check(cls, config: CalibrateConfig, data: TrainingData) -> None:
        data.require_item_groups()

    def observe(self, events: Events, view: RankingView) -> None:
        """The events' demand counts by the groups from which their lists were made."""
        earlier, self.view = self.view, view
        vars(self).pop("members", None)
        users, items = events.users.numpy(force=True), events.items.numpy(force=True)
        known = earlier.n_users if earlier.newcomer is None else earlier.newcomer
        is_ranked = items < (earlier.n_items if earlier.first_item else known)
        pairs = np.unique(users[is_ranked] * earlier.n_items + items[is_ranked])
        users, items = np.divmod(pairs, earlier.n_items)
        visitors, rows, counts = np.unique(users, return_inverse=True, return_counts=True)
        if self.offsets is None:  # These events came before the period.
            self.recent_users, self.recent_items = _latest_visits(view)
            return
        demand = np.bincount(earlier.item_groups.codes[items], 1 / counts[rows], len(self.own))
        own = _fitted(self.own, len(demand)) * len(visitors)
        self.seen = _added(self.seen, demand)
        self.owed = _added(self.owed, own + self.config.strength * (demand - own))
        visitors = np.where(visitors < known, visitors, NEWCOMER)
        self.recent_users = _latest(self.recent_users, visitors, STAND_INS)
        self.recent_items = _latest(self.recent_items, items, view.period_events // 4)

    def fit(self, candidates_of: CandidatesOf) -> None:
        view = self.view
        is_due = (view.n_events - self.solved_at) * SOLVES >= view.period_events
        has_new_group = self.offsets is not None and len(self.own) < len(self.members)
        if not self.config.strength or not (is_due or has_new_group):
            return
        self.solved_at, n_groups = view.n_events, len(self.members)
        most = STAND_INS if view.is_live else STAND_INS_AT_ONCE
        count = min(
            len(self.recent_users), most, 1 + MOST_VALUES // min(n_groups * LIST_LENGTH, view.n_items)
        )
        users = self.recent_users[np.arange(count) * len(self.recent_users) // count]
        users = np.where(users == NEWCOMER, view.n_users - 1, users)
        pools = [Pool.of(each, self.members) for each in candidates_of(torch.from_numpy(users))]
        self.unit = (pool := Pool.joined(pools)).unit
        pool = pool.scaled(self.unit)
        self.own = pool.shares(pool.places(None, self.depth)).numpy(force=True) / count
        target = self._target(self._forecast())
        wanted = np.bincount(self.recent_items, minlength=view.n_items) / max(1, len(self.recent_items))
        self.offsets = solve_offsets(
            pool,
            self.depth,
            torch.from_numpy(target).to(pool.values),
            torch.from_numpy(wanted).to(pool.values),
            self.config.strength * self.config.spread,
            self.config.top_gap,
        )

    def rerank(self, candidates: Candidates) -> Tensor:
        if self.offsets is None:
            return candidates.top()
        pool = Pool.of(candidates, self.members).scaled(self.unit)
        places = pool.places(self.offsets, LIST_LENGTH)
        self.owed = _added(self.owed, -pool.shares(places[:, : self.depth]).numpy(force=True))
        return pool.items.gather(1, places)

    @cached_property
    def members(self) -> tuple[Tensor, ...]:
        """Each group's items."""
        groups = self.view.groups
        sizes = torch.bincount(groups, minlength=len(self.view.item_groups.names))
        return groups.argsort(stable=True).split(sizes.tolist())

    def _forecast(self) -> np.ndarray:
        """Each group's share of the coming demand."""
        own, expected = self.own, self.view.expected_demand
        is_present = np.array([len(each) > 0 for each in self.members])
        if self.seen.any():
            self.lists_per_solve = self.seen.sum()
            self.demand, self.seen = _added(KEPT * self.demand, self.seen), np.zeros(0)
        if (demand := _fitted(self.demand, len(own)) * is_present).any():
            return demand / demand.sum()
        demand = np.zeros(len(own)) if expected is None else expected.numpy(force=True) * is_present
        if not demand.any():
            return own
        # A group without demand in the backtest was empty then. It has no forecast, and keeps its share.
        return np.where(demand > 0, demand / demand.sum() * own[demand > 0].sum(), own)

    def _target(self, forecast: np.ndarray) -> np.ndarray:
        target = self.own + self.config.strength * (forecast - self.own)
        target = (target + REPAID * _fitted(self.owed, len(target)) / self.lists_per_solve).clip(min=0)
        target *= [len(each) > 0 for each in self.members]
        return target / target.sum() if target.any() else self.own


def _latest_visits(view: RankingView) -> tuple[np.ndarray, np.ndarray]:
    """Who would have had a list in the view's latest steps, and the items of its latest events."""
    if not view.n_snapshots:
        return view.edges.users.unique().numpy(force=True), view.edges.items.numpy(force=True)
    users, items = view.events.users.numpy(force=True), view.events.items.numpy(force=True)
    first = max(0, len(users) - view.period_events)
    if not view.is_live:
        return np.unique(users[first:]), items[first:]
    steps = (np.arange(first, len(users)) - first) // view.step_events
    steps, visitors = np.divmod(np.unique(steps * view.n_users + users[first:]), view.n_users)
    arrivals = np.full(view.n_users, len(users))
    np.minimum.at(arrivals, users, np.arange(len(users)))
    is_known = arrivals[visitors] < first + steps * view.step_events
    latest = steps >= steps[-min(STAND_INS, len(steps))]
    return np.where(is_known, visitors, NEWCOMER)[latest], items[-(view.period_events // 4 + 1) :]


def _latest(earlier: np.ndarray, new: np.ndarray, count: int) -> np.ndarray:
    """All the new ones, and enough of the others to make `count`."""
    return np.concatenate([earlier, new])[-max(count, len(new), 1) :]


def _fitted(values: np.ndarray, size: int) -> np.ndarray:
    """A labeller may add groups as time goes on."""
    return np.pad(values, (0, size - len(values))) if len(values) < size else values


def _added(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _fitted(first, len(second)) + _fitted(second, len(first))
