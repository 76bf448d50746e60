"""FairVGNN: Wang, Zhao, Dong, Chen, Li and Derr, KDD 2022. The V is for view: nothing here is variational."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import gumbel_softmax

from harness.kernels.linear import linear
from harness.layers.dense import Dense
from harness.layers.discriminator import GroupDiscriminator
from harness.layers.gcn import GraphConvolution
from harness.model import Encoder, EncoderConfig, Losses, Pairs, Scorer, adam
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView


class FairVGNNConfig(EncoderConfig):
    epochs: int = Field(default=600, ge=1)
    patience: int = Field(default=160, ge=0)
    eval_every: int = Field(default=20, ge=1)
    lr: float = Field(default=0.03, gt=0)
    masks: int = Field(default=2, ge=1, le=100)
    """K: the soft masks over which each training loss is averaged."""
    scoring_masks: int = Field(default=10, ge=1, le=100)
    """The hard masks over which scores are averaged."""
    discriminator_steps: int = Field(default=1, ge=1, le=100)
    """Steps a batch in which the discriminator learns the groups."""
    link_steps: int = Field(default=1, ge=1, le=100)
    """Steps a batch on the link loss."""
    generator_steps: int = Field(default=1, ge=1, le=100)
    """Steps a batch in which the masks learn to hide the groups."""
    adversary_weight: float = Field(default=0.5, gt=0)
    """How much the discriminator's and the generator's losses move the encoder, against the link loss."""
    keep_weight: float = Field(default=0.15, ge=0)
    """λ: how much the generator is asked to keep every channel."""
    clamp: float = Field(default=0.5, gt=0)
    """ε: a weight that leaves a channel is at most ε times the channel's mean mask."""
    gap_weight: float = Field(default=1.0, ge=0)
    """The selected epoch has the most accuracy, as a share of the best, minus this times its unfairness."""


class MeanScorer(Scorer):
    def __init__(self, scorers: Sequence[Scorer]) -> None:
        self.scorers = scorers

    def block(self, users: Tensor) -> Tensor:
        first, *others = self.scorers
        return sum((scorer.block(users) for scorer in others), first.block(users)) / len(self.scorers)

    def pairs(self, pairs: Pairs) -> Tensor:
        return torch.stack([scorer.pairs(pairs) for scorer in self.scorers]).mean(dim=0)


class FairVGNN(Encoder):
    """One linear graph convolution, whose input channels are masked and clamped where they leak the group."""

    Config = FairVGNNConfig
    trade_off = ("adversary_weight", "keep_weight", "clamp", "gap_weight")

    def __init__(self, config: FairVGNNConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.convolution = GraphConvolution(config.width, config.width)
        self.head = Dense(config.width, config.width)
        self.discriminator = GroupDiscriminator(config.width, view.groups, len(view.item_groups.names))
        # Each channel's logits of being kept and of being dropped.
        self.generator = nn.Parameter(nn.init.xavier_uniform_(torch.empty(config.width, 2)))
        # Gumbel noise drawn once, so that scoring twice gives the same result.
        self.scoring_noise = nn.Buffer(
            -torch.empty(config.scoring_masks, config.width, 2).exponential_().log()
        )

    @classmethod
    def check(cls, config: FairVGNNConfig, data: TrainingData) -> None:
        data.require_groups()

    @classmethod
    def memory(cls, config: FairVGNNConfig, data: TrainingData) -> int:
        tables = 8 * config.masks + 3 * config.scoring_masks
        extra = 4 * tables * data.n_vertices * config.width + 40 * config.masks * data.n_edges
        return super().memory(config, data) + extra

    def draw_masks(self) -> Tensor:
        """Masks by channels: fresh and soft in training, seeded and hard otherwise."""
        if self.training:
            return gumbel_softmax(self.generator.expand(self.config.masks, -1, -1))[..., 0]
        keep, drop = (self.generator + self.scoring_noise).unbind(dim=-1)
        return (keep > drop).to(keep.dtype)

    def propagate(self) -> Tensor:
        return self.view.graph.normalised @ self.ids

    def masked_views(self, propagated: Tensor, masks: Tensor) -> list[Tensor]:
        """Â(X⊙m)W + b for each mask m, from ÂX. Masking W in place of X needs no further propagation."""
        return [linear(propagated, self.convolution.weight * mask, self.convolution.bias) for mask in masks]

    def encode(self) -> Tensor:
        mean_mask = self.draw_masks().mean(dim=0, keepdim=True)
        return self.head(self.masked_views(self.propagate(), mean_mask)[0])

    def scorer(self) -> Scorer:
        return MeanScorer(self._scorers(self.draw_masks()))

    def train_step(self) -> Losses:
        config, first_item = self.config, self.view.first_item
        masks = self.draw_masks().detach()
        # The encoder helps the discriminator here. The ids must not, or they would spell out the group.
        features = self.propagate()[first_item:].detach()
        for _ in range(config.discriminator_steps):
            items = torch.stack(self.masked_views(features, masks))
            discriminator = self.discriminator.loss(items)
            self._step("discriminator", config.adversary_weight * discriminator)
        accuracy = self.discriminator.balanced_accuracy(items)

        for _ in range(config.link_steps):
            negatives = self.view.draw_negatives()
            scores = [self.view.score_links(scorer, negatives) for scorer in self._scorers(masks)]
            link = torch.stack([self.view.loss(each) for each in scores]).mean()
            self._step("head", link)

        for _ in range(config.generator_steps):
            fresh = self.draw_masks()
            items = torch.stack(self.masked_views(self.propagate()[first_item:], fresh))
            generator = self.discriminator.certainty(items) + config.keep_weight * (fresh - 1).square().mean()
            self._step("generator", config.adversary_weight * generator)

        with torch.no_grad():
            bound = config.clamp * masks.mean(dim=0)
            self.convolution.weight.clamp_(-bound, bound)
        return {
            "loss": link.detach(),
            "discriminator": discriminator.detach(),
            "discriminator_accuracy": accuracy,
            "generator": generator.detach(),
            "kept": masks.mean(),
        }

    def select_epoch(self, accuracy: np.ndarray, unfairness: np.ndarray) -> int:
        return int((accuracy - self.config.gap_weight * accuracy.max() * unfairness).argmax())

    @cached_property
    def optimisers(self) -> dict[str, torch.optim.Optimizer]:
        lr, decay = self.config.lr, self.config.weight_decay
        return {
            "encoder": adam([self.ids, *self.convolution.parameters()], lr, decay),
            "head": adam(self.head.parameters(), lr, decay),
            "discriminator": adam(self.discriminator.parameters(), lr),
            "generator": adam([self.generator], lr),
        }

    def _step(self, part: str, loss: Tensor) -> None:
        """Every step updates the encoder, and one other part."""
        self.zero_grad()
        loss.backward()
        self.optimisers["encoder"].step()
        self.optimisers[part].step()

    def _scorers(self, masks: Tensor) -> list[Scorer]:
        return [self.decode(self.head(view)) for view in self.masked_views(self.propagate(), masks)]
