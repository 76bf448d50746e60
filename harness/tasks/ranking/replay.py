"""Meet a stream's events step by step. What a model is handed holds copies of past events, and no others."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from harness.data.grouping import NO_GROUP, Grouping
from harness.data.snapshots import cut_windows
from harness.tasks.ranking.events import Events
from harness.tasks.ranking.heldout import Stream
from harness.tasks.ranking.histories import Histories, with_room
from harness.tasks.ranking.training_data import Features, TrainingData
from harness.tasks.ranking.view import RankingView

NEWCOMER_ID = ""
COLUMNS = ("users", "items", "times", "ratings")


@dataclass
class Past:
    """The training data, and the events that have been observed since."""

    training: TrainingData
    windows: str
    user_ids: list[str] = field(default_factory=list)
    item_ids: list[str] = field(default_factory=list)
    user_groups: list[int] = field(default_factory=list)
    """These three are of the users and items that are new."""
    steps: list[dict[str, np.ndarray]] = field(default_factory=list)
    """Each step's events, by column."""

    def __post_init__(self) -> None:
        self.n_events = self.training.n_events
        self.item_counts = np.bincount(self.training.items, minlength=self.training.n_items)

    def add(self, step: dict[str, np.ndarray], n_items: int) -> None:
        self.steps.append(step)
        self.n_events += len(step["users"])
        self.item_counts = with_room(self.item_counts, n_items)
        np.add.at(self.item_counts, step["items"], 1)
        if "histories" in vars(self):
            self.histories.add(step["users"], step["items"])

    @cached_property
    def histories(self) -> Histories:
        histories = Histories.of_training(self.training)
        histories.add(self.since_training("users"), self.since_training("items"))
        return histories

    def since_training(self, column: str, n_steps: int | None = None) -> np.ndarray:
        return np.concatenate([step[column] for step in self.steps[:n_steps]])


class LaterView(RankingView):
    """A view after some steps. Whatever covers the whole log is built on first use."""

    def __init__(
        self,
        past: Past,
        groups: Grouping | None,
        expected_demand: np.ndarray | None,
        device: torch.device,
        features: Features | None,
    ) -> None:
        super().__init__(training := past.training, device, features=features)
        del self._data
        self._past, self._n_steps, self._groups, self._demand = past, len(past.steps), groups, expected_demand
        self._new_users, self._new_items = len(past.user_ids), len(past.item_ids)
        self.n_events = past.n_events
        self.n_users = training.n_users + self._new_users + int(training.is_live)
        self.newcomer = self.n_users - 1 if training.is_live else None
        self.n_items = self.n_users if training.shared_vertices else training.n_items + self._new_items
        self.first_item = 0 if training.shared_vertices else self.n_users
        self.n_vertices = self.first_item + self.n_items

    @cached_property
    def item_counts(self) -> Tensor:
        return self._tensor(self._past.item_counts[: self.n_items])

    @cached_property
    def histories(self) -> Histories:
        return self._past.histories

    @cached_property
    def item_groups(self) -> Grouping:
        return copy.deepcopy(self._groups or self._data.require_item_groups())

    @property
    def _expected_demand(self) -> np.ndarray | None:
        return self._demand

    @cached_property
    def _data(self) -> TrainingData:  # type: ignore[override]
        past, training = self._past, self._past.training
        events = {
            name: np.concatenate([values[training.in_time_order], past.since_training(name, self._n_steps)])
            for name in COLUMNS
            if (values := getattr(training, name)) is not None
        }
        if "times" in events:
            # Under `paper`, one user's validation item can precede another's training items.
            order = events["times"].argsort(stable=True)
            events = {name: values[order] for name, values in events.items()}
            events["windows"] = cut_windows(events["times"], training.n_snapshots, past.windows)
        if user_groups := training.user_groups:
            new = past.user_groups[: self._new_users]
            user_groups = user_groups.with_members(_filled(user_groups.codes, new, NO_GROUP, self.n_users))
        # Its counts and switches, such as `k`.
        unchanged = {name: value for name, value in vars(training).items() if isinstance(value, int)}
        return TrainingData.in_order(
            events.pop("users"),
            events.pop("items"),
            dict(events),
            user_ids=_filled(training.user_ids, past.user_ids[: self._new_users], NEWCOMER_ID, self.n_users),
            item_ids=_filled(training.item_ids, past.item_ids[: self._new_items], NEWCOMER_ID, self.n_items),
            head=_filled(training.head, [], False, self.n_items),
            item_groups=self._groups,
            user_groups=user_groups,
            expected_demand=self._demand,
            **unchanged,
        )


class Replay:
    """It holds the whole stream, so nothing that a model or a re-ranker is given may refer to it."""

    def __init__(
        self, training: TrainingData, stream: Stream, device: torch.device, features: Features | None
    ) -> None:
        self.training, self.stream, self.device, self.features = training, stream, device, features
        self.past, self.observed = Past(training, stream.windows), 0
        self.user_counts, self.item_counts = stream.vertex_counts(training)
        self.n_users, self.n_items = training.n_users, training.n_items
        """Those that have had an event."""
        self.groups: Grouping | None = None
        self.labelling = -1

    def advance(self, count: int) -> Events:
        """Observe the stream's events up to this many, and return the new ones."""
        stream, past, rows = self.stream, self.past, slice(self.observed, count)
        n_users, n_items = int(self.user_counts[count]), int(self.item_counts[count])
        past.user_ids += stream.user_ids[self.n_users : n_users].tolist()
        past.item_ids += stream.item_ids[self.n_items : n_items].tolist()
        if stream.user_groups:
            past.user_groups += stream.user_groups.codes[self.n_users : n_users].tolist()
        size = count - self.observed
        step = {"users": stream.users[rows].copy(), "items": stream.items[rows].copy()}
        step["times"] = np.zeros(size, np.int64) if stream.times is None else stream.times[rows].copy()
        step["ratings"] = (
            np.full(size, np.nan, np.float32) if stream.ratings is None else stream.ratings[rows].copy()
        )
        users, items, times, ratings = (
            torch.from_numpy(step[name].copy()).to(self.device) for name in COLUMNS
        )
        events = Events.in_order(users, items, times, ratings, earlier=past.n_events)
        past.add(step, n_items + 1)

        labelling = int(stream.labelling_at(count))
        if (labelling, n_items) != (self.labelling, self.n_items):
            self.groups, self.labelling = self._groups(labelling, n_items), labelling
        self.observed, self.n_users, self.n_items = count, n_users, n_items
        return events

    def view(self) -> RankingView:
        demand = self.stream.expected_demand
        if demand is not None and self.groups:
            demand = demand[: len(self.groups.names)].copy()
        return LaterView(self.past, self.groups, demand, self.device, self.features)

    def _groups(self, labelling: int, n_items: int) -> Grouping | None:
        names, labellings, at_fit = self.stream.item_groups, self.stream.labellings, self.training.item_groups
        if names is None or labellings is None or at_fit is None:
            return None
        codes = labellings[labelling, :n_items].astype(np.int64)
        if self.training.is_live and self.training.shared_vertices:  # The newcomer is an item too.
            codes = np.append(codes, np.bincount(codes).argmax())
        # A group that only a later labelling has must not show yet.
        count = max(len((self.groups or at_fit).names), codes.max() + 1)
        return replace(names, names=names.names[:count], words=names.words[:count]).with_members(codes)


def _filled(known: np.ndarray, new: Sequence[object], filler: object, size: int) -> np.ndarray:
    added = [*new, *[filler] * (size - len(known) - len(new))]
    return np.concatenate([known, np.array(added, dtype=known.dtype if known.dtype.kind != "U" else object)])
