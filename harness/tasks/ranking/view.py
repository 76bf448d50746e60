"""The training view: all that a ranking model sees, and the loss that it trains on."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from harness.data.grouping import Grouping, Side
from harness.errors import GroupTooSmall, ImpossiblePairing
from harness.settings import Settings
from harness.tasks.graph import Graph
from harness.tasks.ranking.events import Batch, Events, Sequences
from harness.tasks.ranking.histories import Histories
from harness.tasks.ranking.negatives import NegativeSampler
from harness.tasks.ranking.scorer import LinkLosses, LinkScores, LossName, Pairs, Scorer, Step
from harness.tasks.ranking.training_data import Features, TrainingData

FairGroups = Literal["trend", "degree", "users"]


class FairSettings(Settings):
    """What `+fair` adds to a model's settings."""

    fair_weight: float = Field(default=1.0, ge=0)
    """The weight of the fairness loss against the link loss. The FairDGE paper weights the two equally."""
    fair_groups: FairGroups = "trend"
    """Whose losses are evened out: the protected item group's and its reference's, the head's and the
    tail's by `degree`, or the protected `users`' and the others'."""


class RankingView:
    """Users are vertices 0 to n_users − 1, and item i is vertex first_item + i. Every tensor is a copy."""

    def __init__(
        self,
        data: TrainingData,
        device: torch.device | str = "cpu",
        fair: FairSettings | None = None,
        edge_order_seed: int | None = None,
        features: Features | None = None,
    ) -> None:
        self._data, self._features = data, features
        self.device, self.fair = torch.device(device), fair
        self.n_users, self.n_items, self.n_vertices = data.n_users, data.n_items, data.n_vertices
        self.n_snapshots, self.first_item = data.n_snapshots, data.first_item
        self.n_events, self.k, self.keeps_repeats = data.n_events, data.k, data.keeps_repeats
        self.is_live, self.step_events, self.period_events = (
            data.is_live,
            data.step_events,
            data.period_events,
        )
        self.newcomer: int | None = None
        """Under `live`, the user without an event who stands for everyone who has yet to come."""
        self.has_item_groups = data.item_groups is not None
        self._order: Tensor | None = None
        if edge_order_seed is not None:
            shuffle = np.random.default_rng(edge_order_seed).random(data.n_edges)
            self._order = self._tensor(np.lexsort((shuffle, data.users[data.edges])))
        self.loss_calls = self.steps_taken = 0
        self._fair_sides: dict[str, tuple[Side, Tensor]] = {}

    @cached_property
    def edges(self) -> Pairs:
        """Each pair once."""
        data = self._data
        return self._pairs(self._tensor(data.users[data.edges]), self._tensor(data.items[data.edges]))

    @cached_property
    def item_counts(self) -> Tensor:
        """Each item's events."""
        return self._tensor(np.bincount(self._data.items, minlength=self.n_items))

    @cached_property
    def histories(self) -> Histories:
        return Histories.of_training(self._data)

    @cached_property
    def graph(self) -> Graph:
        """The union of the snapshots."""
        return self._graph(self.edges)

    @cached_property
    def windows(self) -> Tensor:
        """The window of each of `events`."""
        self._data.require_snapshots()
        return self._tensor(np.asarray(self._data.windows)[self._data.in_time_order])

    @cached_property
    def window_edges(self) -> list[Pairs]:
        """The pairs that have an event in each window."""
        return list(self._edges_of_windows(np.equal))

    @cached_property
    def snapshots(self) -> list[Graph]:
        """One graph a window, oldest first, each on all the vertices."""
        return (
            self.cumulative_snapshots if self._data.cumulative else list(map(self._graph, self.window_edges))
        )

    @cached_property
    def cumulative_snapshots(self) -> list[Graph]:
        """The same, each with the edges of the earlier windows too."""
        return list(map(self._graph, self._edges_of_windows(np.less_equal)))

    @cached_property
    def events(self) -> Events:
        """The training events, oldest first."""
        if self._data.times is None:
            raise ImpossiblePairing("it needs the order of the events, and the data has no times")
        return self._events(self._data.times)

    @cached_property
    def sequences(self) -> Sequences:
        """Where only the rows' order is known, every time is 0."""
        events = self._events(np.zeros(self.n_events)) if self._data.rows_in_order else self.events
        return Sequences(events, self.n_users)

    @cached_property
    def ratings(self) -> Tensor:
        """The latest rating of each of `edges`; NaN where there is none."""
        return self._in_edge_order(torch.tensor(self._ratings[self._data.edges], device=self.device))

    @cached_property
    def user_ids(self) -> np.ndarray:
        return self._data.user_ids.copy()

    @cached_property
    def item_ids(self) -> np.ndarray:
        return self._data.item_ids.copy()

    @cached_property
    def item_groups(self) -> Grouping:
        return copy.deepcopy(self._data.require_item_groups())

    @cached_property
    def user_groups(self) -> Grouping | None:
        return copy.deepcopy(self._data.user_groups)

    @cached_property
    def groups(self) -> Tensor:
        """Each item's index in `item_groups.names`."""
        return self._tensor(self.item_groups.codes)

    @cached_property
    def protected(self) -> Tensor:
        """A mask of the protected items. It is empty in a period in which they are too few."""
        members = self.item_groups.usable_members(self.item_groups.protected)
        return self._tensor(np.zeros(self.n_items) if members is None else members).bool()

    @cached_property
    def expected_demand(self) -> Tensor | None:
        """For each item group, the share of demand that the group of one period earlier went on to get."""
        demand = self._expected_demand
        return None if demand is None else torch.tensor(demand, dtype=torch.float32, device=self.device)

    def user_features(self, *columns: str) -> Tensor:
        """These columns of the user table as numbers, or all of them. One row a user."""
        return self._feature_rows("user", self.user_ids, columns)

    def item_features(self, *columns: str) -> Tensor:
        return self._feature_rows("item", self.item_ids, columns)

    def batches(self, size: int, negatives: int = 1) -> Iterator[Batch]:
        """Every training event once, in a fresh order and with fresh negatives."""
        data = self._data
        users, items, places = map(self._tensor, (data.users, data.items, data.in_time_order))
        draw = partial(self._sampler.draw_for, users) if data.keeps_repeats else self._negatives
        drawn = torch.stack([draw() for _ in range(negatives)], dim=1)
        for positions in torch.randperm(data.n_events, device=self.device).split(size):
            chosen = places[positions]
            yield Batch(users[chosen], items[chosen], drawn[chosen], positions)

    def steps(
        self, loss: LossName, size: int | None, softmax_negatives: int, edges: Pairs | None = None
    ) -> Iterator[None]:
        """An epoch in shuffled batches of up to `size` edges. During each, the methods below see it alone."""
        whole, edges = self._step, edges or self.edges
        count = -(-len(edges.users) // size) if size else 1
        try:
            for batch in self._shuffled(edges, count) if count > 1 else [edges]:
                self._step = Step(batch, loss, softmax_negatives)
                self.steps_taken += 1
                yield
        finally:
            self._step = whole

    def loss(self, scorer: Scorer | LinkLosses) -> Tensor:
        """The link loss on fresh negatives, plus the fairness loss under `+fair`."""
        links = scorer if isinstance(scorer, LinkLosses) else self.score_links(scorer)
        self.loss_calls += 1
        loss = links.edge_losses.mean()
        if self.fair is not None:
            loss = loss + self.fair.fair_weight * self.fairness_gap(links, self.fair.fair_groups)
        return loss

    def draw_negatives(self) -> Pairs:
        users = self._step.users_of_negatives()
        if users is self.edges.users:
            return self._pairs(users, self._negatives())
        return Pairs(users, self._sampler.draw_for(users), self.n_users, self.n_items)

    def score_links(self, scorer: Scorer, negatives: Pairs | None = None) -> LinkScores:
        """For a model whose other losses need the same pairs. Pass the result to `loss`."""
        return self._step.score(scorer, negatives or self.draw_negatives())

    def fairness_gap(self, links: LinkLosses, kind: str = "trend") -> Tensor:
        """FairDGE's Eq. 10: how far the link loss of the protected group is from that of its reference.

        It is 0 if either has no edge among these.
        """
        if kind not in self._fair_sides:
            try:
                side, masks = self._data.fair_sides(kind)
            except GroupTooSmall:  # It drops out of this period.
                side, masks = "item", (np.zeros(self.n_items), np.zeros(self.n_items))
            self._fair_sides[kind] = side, self._tensor(np.stack(masks)).float()
        side, members = self._fair_sides[kind]
        chosen = [each.index_select(0, links.users if side == "user" else links.items) for each in members]
        sizes = torch.stack([each.sum() for each in chosen])
        first, second = (each / size for each, size in zip(chosen, sizes.clamp(min=1), strict=True))
        return (links.edge_losses * (first - second)).sum().abs() * sizes.min().sign()

    def _events(self, times: np.ndarray) -> Events:
        data, order = self._data, self._data.in_time_order
        users, items, when = (self._tensor(values[order]) for values in (data.users, data.items, times))
        return Events.in_order(users, items, when, torch.from_numpy(self._ratings[order]).to(self.device))

    def _negatives(self) -> Tensor:
        """One for each edge. The sampler's own pairs are the edges unless they include the self-loops."""
        return (
            self._sampler.draw_for(self.edges.users) if self._data.shared_vertices else self._sampler.draw()
        )

    def _edges_of_windows(self, belongs: Callable[[np.ndarray, int], np.ndarray]) -> Iterator[Pairs]:
        """A snapshot has each pair of which an event belongs to it."""
        data = self._data
        data.require_snapshots()
        for number in range(self.n_snapshots):
            events = belongs(np.asarray(data.windows), number).cumsum()[data.edges]
            chosen = self._in_edge_order(self._tensor(np.diff(events, prepend=0)) > 0)
            yield Pairs(self.edges.users[chosen], self.edges.items[chosen], self.n_users, self.n_items)

    def _graph(self, edges: Pairs) -> Graph:
        return Graph.between(edges.users, edges.items, self.first_item, self.n_vertices)

    def _shuffled(self, edges: Pairs, count: int) -> Iterator[Pairs]:
        for places in torch.randperm(len(edges.users), device=self.device).tensor_split(count):
            chosen = places.sort().values
            yield Pairs(edges.users[chosen], edges.items[chosen], self.n_users, self.n_items)

    @property
    def _expected_demand(self) -> np.ndarray | None:
        return self._data.expected_demand

    @cached_property
    def _step(self) -> Step:
        return Step(self.edges)

    @cached_property
    def _sampler(self) -> NegativeSampler:
        users, items = map(self._tensor, self._data.off_limits.nonzero())
        return NegativeSampler(users, items, self.n_users, self.n_items)

    @cached_property
    def _ratings(self) -> np.ndarray:
        ratings = self._data.ratings
        return np.full(self.n_events, np.nan, np.float32) if ratings is None else ratings

    def _feature_rows(self, side: str, ids: np.ndarray, columns: tuple[str, ...]) -> Tensor:
        if self._features is None:
            raise ValueError("Side tables are read only for a class that sets needs_features = True")
        if (table := self._features.users if side == "user" else self._features.items) is None:
            raise ImpossiblePairing(f"it needs {side} features, and there is no {side} table that gives any")
        return torch.from_numpy(table.rows(ids, columns)).to(self.device)

    def _pairs(self, users: Tensor, items: Tensor) -> Pairs:
        return Pairs(users, self._in_edge_order(items), self.n_users, self.n_items)

    def _in_edge_order(self, values: Tensor) -> Tensor:
        return values if self._order is None else values[self._order]

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.int64)).to(self.device)
