"""SASRec: Kang and McAuley, Self-Attentive Sequential Recommendation, ICDM 2018, with a sampled softmax."""

from functools import cached_property

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn.functional import pad

from harness.layers.attention import heads_divide_width
from harness.layers.decoder import pair_products
from harness.layers.dense import Dense
from harness.layers.dropout import dropout
from harness.layers.item_item import with_new_items
from harness.model import (
    Events,
    LinkLosses,
    Losses,
    Model,
    Pairs,
    RankingView,
    Scorer,
    TrainingConfig,
    mean_losses,
    take_step,
)
from harness.tasks.ranking.histories import earlier_in_row, later_in_row
from harness.tasks.ranking.training_data import TrainingData

USERS_PER_PASS = 1024


class SASRecConfig(TrainingConfig):
    epochs: int = Field(default=200, ge=1)
    patience: int = Field(default=30, ge=0)
    eval_every: int = Field(default=5, ge=1)
    lr: float = Field(default=0.001, gt=0)
    width: int = Field(default=64, ge=1, le=4096)
    """The size of the embeddings."""
    blocks: int = Field(default=1, ge=1, le=16)
    """Attention blocks."""
    heads: int = Field(default=1, ge=1)
    """Attention heads, which must divide the width."""
    dropout: float = Field(default=0.5, ge=0, lt=1)
    """On the input, the attention weights and the feed-forward layers."""
    length: int = Field(default=50, ge=1, le=1000)
    """How many of a user's latest items it reads."""
    softmax_negatives: int = Field(default=256, ge=1, le=10_000)
    """Items that each next item has to outscore."""
    batch_users: int = Field(default=128, ge=1)
    """About how many users' sequences make one step."""

    _check_heads = model_validator(mode="after")(heads_divide_width)


class Block(nn.Module):
    """Causal attention and a feed-forward layer, on sequences laid end to end in rows of equal length.

    No sequence is longer than a row, so all that an item may see is in its own row or the one before.
    """

    def __init__(self, config: SASRecConfig) -> None:
        super().__init__()
        self.heads, self.rate = config.heads, config.dropout
        self.query, self.key, self.value, self.output, self.inner, self.outer = (
            Dense(config.width, config.width) for _ in range(6)
        )
        self.attention_norm, self.forward_norm = nn.LayerNorm(config.width), nn.LayerNorm(config.width)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        rows, _, length, _ = mask.shape
        normed = self.attention_norm(states)
        query, key, value = (
            each.view(rows, length, self.heads, -1).transpose(1, 2)
            for each in (self.query(normed), self.key(states), self.value(states))
        )
        key, value = (torch.cat([each.roll(1, dims=0), each], dim=2) for each in (key, value))
        weights = (query * query.shape[-1] ** -0.5 @ key.mT + mask).softmax(dim=-1)
        attended = (self._drop(weights) @ value).transpose(1, 2).reshape(states.shape)
        normed = self.forward_norm(normed + self.output(attended))
        return normed + self._drop(self.outer(self._drop(self.inner(normed).relu())))

    def _drop(self, values: Tensor) -> Tensor:
        return dropout(values, self.rate, self.training)


class SASRec(Model):
    """A transformer reads a user's items in order, and learns to predict each next one."""

    Config = SASRecConfig

    def __init__(self, config: SASRecConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.items = nn.Parameter(torch.empty(view.n_items, config.width))
        self.positions = nn.Parameter(torch.empty(config.length, config.width))
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.blocks))
        self.norm = nn.LayerNorm(config.width)
        for parameter in self.parameters():
            if parameter.ndim > 1:
                nn.init.xavier_normal_(parameter)
        self.sequences = view.sequences
        # Each user's last item is only a target.
        self.inputs = (self.sequences.lengths - 1).clamp(0, config.length)
        self.n_inputs, self.n_learners = int(self.inputs.sum()), int(self.inputs.count_nonzero())

    @classmethod
    def check(cls, config: SASRecConfig, data: TrainingData) -> None:
        data.require_sequences()

    @classmethod
    def memory(cls, config: SASRecConfig, data: TrainingData) -> int:
        items_read = min(config.length * max(config.batch_users, USERS_PER_PASS), data.n_events)
        per_item = config.blocks * (30 * config.width + 10 * config.heads * config.length)
        tables = 10 * data.n_items * config.width + data.n_users * (config.width + 8 * config.length)
        return 4 * (tables + items_read * (per_item + 16 * config.softmax_negatives)) + 150 * data.n_events

    def read(self, items: Tensor, earlier: Tensor, later: Tensor) -> Tensor:
        """The state after each item, given how many of its own sequence come before and after it."""
        length, count = self.config.length, len(items)
        states = self.items.index_select(0, items) * self.config.width**0.5 + self.positions.index_select(
            0, later
        )
        states = pad(dropout(states, self.config.dropout, self.training), (0, 0, 0, -count % length))
        places = torch.arange(2 * length, device=items.device)
        distance = places[length:, None] - places
        reach = pad(earlier.minimum(torch.arange(count, device=items.device)), (0, -count % length))
        mask = torch.where((distance >= 0) & (distance <= reach.view(-1, 1, length, 1)), 0.0, -torch.inf)
        for block in self.blocks:
            states = block(states, mask)
        return self.norm(states[:count])

    def train_epoch(self) -> Losses:
        order = torch.randperm(self.view.n_users, device=self.view.device)
        places = _laid_end_to_end(order, self.inputs[order], self.n_inputs)
        steps = -(-self.n_learners // self.config.batch_users)
        batches = zip(*(each.tensor_split(steps) for each in places), strict=True)
        return mean_losses([self._step(*batch) for batch in batches])

    def _step(self, users: Tensor, earlier: Tensor, later: Tensor) -> Losses:
        history, next_places = self.sequences.events.items, self.sequences.ends[users] - 1 - later
        states, targets = self.read(history[next_places - 1], earlier, later), history[next_places]
        drawn = torch.randint(
            self.view.n_items, (len(users), self.config.softmax_negatives), device=users.device
        )
        items = torch.cat([targets[:, None], drawn], dim=1)
        rows = torch.arange(len(users), device=users.device).repeat_interleave(items.shape[1])
        pairs = Pairs(rows, items.flatten(), len(users), self.view.n_items)
        logits = pair_products(states, self.items, pairs).view_as(items)
        loss = self.view.loss(LinkLosses(users, targets, -logits.log_softmax(dim=1)[:, 0]))
        take_step(self.optimiser, loss)
        return {"loss": loss.detach()}

    def scorer(self) -> Scorer:
        return SequenceScorer(self)

    @cached_property
    def optimiser(self) -> torch.optim.Optimizer:
        lr, decay = self.config.lr, self.config.weight_decay
        return torch.optim.Adam(self.parameters(), lr, betas=(0.9, 0.98), weight_decay=decay, fused=True)


class SequenceScorer(Scorer):
    """It reads a user's latest items when asked. Those that came after training have no vector."""

    def __init__(self, model: SASRec) -> None:
        self.model, self.view = model, model.view

    def observe(self, events: Events, view: RankingView) -> None:
        self.view = view

    def block(self, users: Tensor) -> Tensor:
        return with_new_items(self._vectors(users) @ self.model.items.T, self.view)

    def pairs(self, pairs: Pairs) -> Tensor:
        return pair_products(*self.embeddings(), pairs)

    def embeddings(self) -> tuple[Tensor, Tensor]:
        return self._vectors(torch.arange(self.view.n_users)), self.model.items

    def _vectors(self, users: Tensor) -> Tensor:
        return torch.cat([self._read(part.numpy(force=True)) for part in users.split(USERS_PER_PASS)])

    def _read(self, users: np.ndarray) -> Tensor:
        model = self.model
        rows, items, _ = self.view.histories.of(users, latest=model.config.length)
        rows, items = rows[items < len(model.items)], items[items < len(model.items)]
        vectors = model.items.new_zeros(len(users), model.config.width)
        if len(rows):
            places = (rows, items, earlier_in_row(rows), later_in_row(rows))
            owners, read, earlier, later = (torch.from_numpy(each).to(vectors.device) for each in places)
            vectors[owners[later == 0]] = model.read(read, earlier, later)[later == 0]
        return vectors


def _laid_end_to_end(users: Tensor, counts: Tensor, total: int) -> tuple[Tensor, Tensor, Tensor]:
    """For `counts` places a user: whose each is, and how many of theirs come before and after it."""
    ends, places = counts.cumsum(0), torch.arange(total, device=users.device)
    owners = torch.searchsorted(ends, places, right=True)
    later = ends[owners] - 1 - places
    return users[owners], counts[owners] - 1 - later, later
