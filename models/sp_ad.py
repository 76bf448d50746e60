"""SP-AD and its ablations EP, AD and WN-AD.

Wang, Khalili and Zhang, Towards Fair Representation Learning in Knowledge Graph with Stable Adversarial
Debiasing.

The discriminator sees only a user and a rating, so it runs on one weighted cell for each such pair.
"""

from functools import cached_property
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm, weight_norm

from harness.model import Losses, Model, Settings, TrainingConfig, adam, take_step
from harness.models.sp_ad_networks import Discriminator, EdgeScorer, Predictor, SageEncoder
from harness.tasks.rating.training_data import TrainingData
from harness.tasks.rating.view import RatingView


class EPConfig(TrainingConfig):
    epochs: int = Field(default=2000, ge=1)
    """The epochs to train."""
    patience: int = Field(default=0, ge=0)
    """Stop after this many epochs without a fairer one above the accuracy floor; 0 never stops early."""
    eval_every: int = Field(default=1, ge=1)
    """Epochs between validations. The last epoch is always validated."""
    lr: float = Field(default=0.005, gt=0)
    """Adam's learning rate for the encoder and the predictor."""
    width: int = Field(default=32, ge=1, le=1024)
    """The size of the embeddings and of every hidden layer."""
    layers: int = Field(default=2, ge=1, le=8)
    """SAGE layers."""


class ADConfig(EPConfig):
    alpha: float = Field(default=0.5, ge=0)
    """The weight of the discriminator's loss, which the encoder tries to raise."""
    discriminator_steps: int = Field(default=20, ge=1, le=1000)
    """The discriminator's steps after each step of the encoder."""
    discriminator_lr: float = Field(default=0.001, gt=0)
    """Adam's learning rate for the discriminator."""


class WNADConfig(ADConfig):
    epochs: int = Field(default=5000, ge=1)
    """The epochs to train."""


class SPADConfig(ADConfig):
    epochs: int = Field(default=4000, ge=1)
    """The epochs to train."""
    power_iterations: int = Field(default=1, ge=1, le=100)
    """Refinements of each spectral norm's running estimate after every update."""


class EP(Model):
    """The edge predictor: a SAGE encoder and a dense predictor, with no debiasing."""

    Config: ClassVar[type[Settings]] = EPConfig
    task = "rating"
    view: RatingView

    def __init__(self, config: EPConfig, view: RatingView) -> None:
        super().__init__(config, view)
        self.encoder = SageEncoder(view, config.width, config.layers, self.normalise)
        self.predictor = Predictor(config.width, view.n_classes)
        self._latest: EdgeScorer | None = None
        self.register_load_state_dict_post_hook(_forget_encoding)

    @classmethod
    def memory(cls, config: EPConfig, data: TrainingData) -> int:
        features = data.user_features.shape[1] + data.item_features.shape[1]
        rows = (
            data.n_edges + data.n_users * data.n_classes + data.n_vertices * 4 * config.layers + 4 * features
        )
        return super().memory(config, data) + 16 * config.width * rows + 16 * data.item_features.nnz

    def normalise(self, layer: nn.Linear) -> Any:
        """Applied to every weight matrix of the encoder."""
        return layer

    def scorer(self) -> EdgeScorer:
        return self._latest or EdgeScorer(self.predictor, *self.encoder())

    def train_epoch(self) -> Losses:
        loss = self.view.loss(self.scorer())
        self.step(loss)
        return {"loss": loss.detach()}

    def step(self, loss: Tensor) -> EdgeScorer:
        """Update, and encode once for the discriminator, the validation and the next epoch."""
        take_step(self.optimiser, loss)
        self._latest = EdgeScorer(self.predictor, *self.encoder())
        return self._latest

    @cached_property
    def optimiser(self) -> torch.optim.Optimizer:
        parameters = [*self.encoder.parameters(), *self.predictor.parameters()]
        return adam(parameters, self.config.lr, self.config.weight_decay)


def _forget_encoding(model: EP, _: object) -> None:
    model._latest = None


class AD(EP):
    """Adversarial debiasing (Eq. 15): the encoder also learns to hide the user's group."""

    Config: ClassVar[type[Settings]] = ADConfig
    trade_off = ("alpha", "discriminator_steps", "discriminator_lr")

    def __init__(self, config: ADConfig, view: RatingView) -> None:
        super().__init__(config, view)
        self.discriminator = Discriminator(view, config.width)

    def train_epoch(self) -> Losses:
        scorer = self.scorer()
        task_loss, discriminator_loss = self.view.loss(scorer), self.discriminator.loss(scorer.users)
        loss = task_loss - self.config.alpha * discriminator_loss
        self.train_discriminator(self.step(loss).users.detach())
        return {
            "loss": loss.detach(),
            "task_loss": task_loss.detach(),
            "discriminator_loss": discriminator_loss.detach(),
        }

    def train_discriminator(self, users: Tensor) -> None:
        for _ in range(self.config.discriminator_steps):
            self.discriminator.set_gradients(users)
            self.discriminator_optimiser.step()

    @cached_property
    def discriminator_optimiser(self) -> torch.optim.Optimizer:
        return adam(self.discriminator.parameters(), self.config.discriminator_lr)


class WNAD(AD):
    """AD with weight normalisation in the encoder."""

    Config = WNADConfig

    def normalise(self, layer: nn.Linear) -> Any:
        return weight_norm(layer)


class SPAD(AD):
    """AD with every encoder weight divided by its spectral norm (Eqs. 13 and 14)."""

    Config = SPADConfig

    def normalise(self, layer: nn.Linear) -> Any:
        return spectral_norm(layer, n_power_iterations=self.config.power_iterations)
