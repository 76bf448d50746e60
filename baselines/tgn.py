"""TGN: Rossi, Chamberlain, Frasca, Eynard, Monti and Bronstein, Temporal Graph Networks, 2020."""

from functools import cached_property

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn.functional import softplus

from harness.baselines.tgn_networks import Memory, TemporalNetwork
from harness.layers.attention import heads_divide_width
from harness.model import (
    Events,
    LinkLosses,
    Losses,
    Model,
    Pairs,
    RankingView,
    Scorer,
    TrainingConfig,
    adam,
    mean_losses,
    take_step,
)
from harness.tasks.ranking.training_data import TrainingData

VERTICES_PER_PASS = 4096
VALUES_PER_PASS = 2**20
"""Of the decoder's hidden layer, so that it stays in cache."""
BACKBONE_STRETCHES = 20
"""As a backbone, each epoch learns the next of so many stretches of the events."""
Stream = list[np.ndarray]
"""Some events' source vertices, target vertices and seconds."""


class TGNConfig(TrainingConfig):
    epochs: int = Field(default=30, ge=1)
    # Its validation score can stay flat for ten epochs, and then rise by half.
    patience: int = Field(default=20, ge=0)
    eval_every: int = Field(default=1, ge=1)
    lr: float = Field(default=0.0003, gt=0)
    width: int = Field(default=100, ge=1, le=4096)
    """The size of the memory, the time encoding and the embeddings."""
    heads: int = Field(default=2, ge=1)
    """Attention heads, which must divide the width."""
    neighbours: int = Field(default=10, ge=1, le=200)
    """How many of its latest events a vertex attends to."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """On the attention weights."""
    batch_events: int = Field(default=200, ge=1)
    """So many events are scored together, and only then reach the memory."""

    _check_heads = model_validator(mode="after")(heads_divide_width)


class TGN(Model):
    """Each event updates its two vertices' memory, and a vertex attends to its latest neighbours'."""

    Config = TGNConfig
    needs_snapshots = True

    def __init__(self, config: TGNConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.network = TemporalNetwork(config.width, config.heads, config.neighbours, config.dropout)
        self.of_user, self.of_item = (
            nn.Linear(config.width, config.width),
            nn.Linear(config.width, config.width),
        )
        self.output = nn.Linear(config.width, 1)
        self.first_time = int(view.events.times[0])
        self.stream = self.stream_of(view.events)
        self.stretch, self.stretch_memory = BACKBONE_STRETCHES, self.new_memory()

    @classmethod
    def memory(cls, config: TGNConfig, data: TrainingData) -> int:
        read = (config.neighbours + 1) * min(data.n_vertices, max(3 * config.batch_events, VERTICES_PER_PASS))
        return 4 * config.width * (6 * data.n_vertices + 30 * read + 50 * config.width) + 200 * data.n_events

    def vertices_of(self, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Users and items take turns, so that later ones of either side find room."""
        return (2 * users, 2 * items + 1) if self.view.first_item else (users, items)

    def stream_of(self, events: Events) -> Stream:
        users, items, times = (each.numpy(force=True) for each in (events.users, events.items, events.times))
        return [*self.vertices_of(users, items), (times - self.first_time) / 1e9]

    def new_memory(self) -> Memory:
        memory = Memory(self.config.width, self.view.device)
        self.make_room(memory, self.view)
        return memory

    def make_room(self, memory: Memory, view: RankingView) -> None:
        memory.make_room(2 * max(view.n_users, view.n_items) if view.first_item else view.n_vertices)

    def remember(self, memory: Memory, stream: Stream) -> Memory:
        for start in range(0, len(stream[0]), size := self.config.batch_events):
            self.network.take_in(memory, *(each[start : start + size] for each in stream))
        return memory

    def embed(self, memory: Memory, vertices: np.ndarray) -> Tensor:
        parts = np.array_split(vertices, 1 + len(vertices) // VERTICES_PER_PASS)
        return torch.cat([self.network.embed(memory, part)[0] for part in parts])

    def logits(self, users: Tensor, items: Tensor) -> Tensor:
        """From the two sides' projected embeddings. Shapes broadcast."""
        return self.output((users + items).relu_())[..., 0]

    def train_epoch(self) -> Losses:
        memory, size = self.new_memory(), self.config.batch_events
        return mean_losses(
            [self._step(memory, slice(at, at + size)) for at in range(0, self.view.n_events, size)]
        )

    def _step(self, memory: Memory, batch: slice) -> Losses:
        sources, targets, times = (each[batch] for each in self.stream)
        drawn = self.vertices_of(sources, torch.randint(self.view.n_items, (len(sources),)).numpy())[1]
        vertices, inverse = np.unique([sources, targets, drawn], return_inverse=True)
        embeddings, states = self.network.embed(memory, vertices)
        places = torch.from_numpy(inverse.ravel()).to(states.device, non_blocking=True)
        chosen = embeddings.index_select(0, places).view(3, len(sources), -1)
        positive, negative = self.logits(self.of_user(chosen[0]), self.of_item(chosen[1:]))
        events, losses = self.view.events, (softplus(-positive) + softplus(negative)) / 2
        loss = self.view.loss(LinkLosses(events.users[batch], events.items[batch], losses))
        take_step(self.optimiser, loss)
        # Only now do the events reach the memory.
        met = places[: 2 * len(sources)]
        memory.states[torch.from_numpy(vertices).to(met.device, non_blocking=True)[met]] = states.detach()[
            met
        ]
        memory.add(sources, targets, times)
        return {"loss": loss.detach()}

    def epoch_edges(self) -> Pairs:
        """As a backbone: the last stretch reaches the memory, and the next is to be predicted."""
        view, count = self.view, min(BACKBONE_STRETCHES, self.view.n_events)

        def stretch(number: int) -> slice:
            return slice(number * view.n_events // count, (number + 1) * view.n_events // count)

        if self.stretch + 1 >= count:
            self.stretch, self.stretch_memory = 0, self.new_memory()
        else:
            self.remember(self.stretch_memory, [each[stretch(self.stretch)] for each in self.stream])
            self.stretch += 1
        events = view.events[stretch(self.stretch)]
        order = events.users.argsort(stable=True)
        return Pairs(events.users[order], events.items[order], view.n_users, view.n_items)

    def encode(self) -> Tensor:
        """As a backbone: one embedding a vertex."""
        view = self.view
        memory = self.stretch_memory if self.training else self.remember(self.new_memory(), self.stream)
        users, items = self.vertices_of(np.arange(view.n_users), np.arange(view.n_items))
        return self.embed(memory, np.append(users, items) if view.first_item else users)

    def scorer(self) -> Scorer:
        return MemoryScorer(self, self.remember(self.new_memory(), self.stream))

    @cached_property
    def optimiser(self) -> torch.optim.Optimizer:
        return adam(self.parameters(), self.config.lr, self.config.weight_decay)


class MemoryScorer(Scorer):
    def __init__(self, model: TGN, memory: Memory) -> None:
        self.model, self.memory, self.view = model, memory, model.view

    def observe(self, events: Events, view: RankingView) -> None:
        self.view = view
        self.model.make_room(self.memory, view)
        self.model.remember(self.memory, self.model.stream_of(events))
        vars(self).pop("items", None)

    @cached_property
    def items(self) -> Tensor:
        every_item = np.arange(self.view.n_items)
        return self.model.embed(self.memory, self.model.vertices_of(every_item, every_item)[1])

    def block(self, users: Tensor) -> Tensor:
        model, items = self.model, self.model.of_item(self.items)
        parts = model.of_user(self._users(users)).split(max(1, VALUES_PER_PASS // items.numel()))
        return torch.cat([model.logits(part[:, None], items) for part in parts])

    def pairs(self, pairs: Pairs) -> Tensor:
        users, items = self.embeddings()
        return self.model.logits(
            self.model.of_user(users)[pairs.users], self.model.of_item(items)[pairs.items]
        )

    def embeddings(self) -> tuple[Tensor, Tensor]:
        return self._users(torch.arange(self.view.n_users)), self.items

    def _users(self, users: Tensor) -> Tensor:
        numbers = users.numpy(force=True)
        return self.model.embed(self.memory, self.model.vertices_of(numbers, numbers)[0])
