"""FairGNN: Dai and Wang, Say No to the Discrimination, WSDM 2021."""

from functools import cached_property

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from harness.layers.discriminator import GroupDiscriminator
from harness.layers.gcn import TwoLayerGCN
from harness.model import Encoder, EncoderConfig, Losses, adam, take_step
from harness.tasks.ranking.scorer import LinkScores
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView


class FairGNNConfig(EncoderConfig):
    epochs: int = Field(default=1200, ge=1)
    patience: int = Field(default=400, ge=0)
    eval_every: int = Field(default=20, ge=1)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Between the two layers."""
    alpha: float = Field(default=1.0, ge=0)
    """The weight of the covariance between item group and link probability."""
    beta: float = Field(default=0.02, ge=0)
    """The weight of the adversary's loss, which the encoder raises."""
    least_accuracy: float = Field(default=0.95, ge=0, le=1)
    """The fairest epoch is selected among those with this share of the best validation accuracy."""


class FairGNN(Encoder):
    """A GCN that hides an item's group from an adversary, and keeps it out of the link probabilities."""

    Config = FairGNNConfig
    trade_off = ("alpha", "beta", "least_accuracy")

    def __init__(self, config: FairGNNConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.network = TwoLayerGCN(config.width, config.dropout)
        self.adversary = GroupDiscriminator(config.width, view.groups, len(view.item_groups.names))

    @classmethod
    def check(cls, config: FairGNNConfig, data: TrainingData) -> None:
        data.require_groups()

    def encode(self) -> Tensor:
        return self.network(self.ids, self.view.graph)

    def train_step(self) -> Losses:
        scorer = self.decode(self.encode())
        # Clipped by the decoder, or the encoder could beat the adversary by growing without bound.
        _, items = scorer.embeddings()
        scores = self.view.score_links(scorer)
        link, covariance = self.view.loss(scores), self.covariance(scores)
        loss = link + self.config.alpha * covariance - self.config.beta * self.adversary.loss(items)
        take_step(self.optimiser, loss)

        adversary = self.adversary.loss(items.detach())
        take_step(self.adversary_optimiser, adversary)
        return {
            "loss": loss.detach(),
            "link": link.detach(),
            "covariance": covariance.detach(),
            "adversary": adversary.detach(),
            "adversary_accuracy": self.adversary.balanced_accuracy(items),
        }

    def select_epoch(self, accuracy: np.ndarray, unfairness: np.ndarray) -> int:
        return int(
            np.where(accuracy >= self.config.least_accuracy * accuracy.max(), unfairness, np.inf).argmin()
        )

    def covariance(self, scores: LinkScores) -> Tensor:
        """½ Σ_g |cov(the item is in g, link probability)|, over the edges and their negatives."""
        probabilities = torch.cat([scores.positive_logits, scores.negative_logits]).sigmoid()
        items = torch.cat([scores.items, scores.negatives.items])
        centred = probabilities - probabilities.mean()
        by_item = centred.new_zeros(self.view.n_items).index_add(0, items, centred)
        by_group = centred.new_zeros(self.adversary.out_features).index_add(0, self.view.groups, by_item)
        return by_group.abs().sum() / (2 * len(centred))

    @cached_property
    def optimiser(self) -> torch.optim.Optimizer:
        return adam([self.ids, *self.network.parameters()], self.config.lr, self.config.weight_decay)

    @cached_property
    def adversary_optimiser(self) -> torch.optim.Optimizer:
        return adam(self.adversary.parameters(), self.config.lr, self.config.weight_decay)
