"""harness run --dataset demo --model examples/recent_taste.py:RecentTaste --model popularity"""

import torch
from torch import nn
from torch.nn.functional import softplus

from harness.model import DotScorer, Model, RankingView, TrainingConfig, adam, take_step


class RecentTasteConfig(TrainingConfig):
    epochs: int = 20
    eval_every: int = 2
    width: int = 32
    half_life: float = 0.2
    """An event counts half once this share of the training events has followed it."""


class RecentTaste(Model):
    """Pairwise matrix factorisation that favours recent events, and reads the item table."""

    Config = RecentTasteConfig
    needs_features = True
    needs_snapshots = True

    def __init__(self, config: RecentTasteConfig, view: RankingView) -> None:
        super().__init__(config, view)
        self.features = view.item_features()
        self.weights = 0.5 ** (view.events.ages / config.half_life)
        self.users = nn.Parameter(0.1 * torch.randn(view.n_users, config.width))
        self.items = nn.Parameter(0.1 * torch.randn(view.n_items, config.width))
        self.project = nn.Linear(self.features.shape[1], config.width)
        self.to(view.device)
        self.optimiser = adam(self.parameters(), config.lr, config.weight_decay)

    def scorer(self) -> DotScorer:
        return DotScorer(self.users, self.items + self.project(self.features))

    def train_epoch(self) -> dict[str, torch.Tensor]:
        losses = []
        for batch in self.view.batches(1024):
            users, items = self.scorer().embeddings()
            margins = (users[batch.users] * (items[batch.items] - items[batch.negatives[:, 0]])).sum(dim=1)
            loss = (self.weights[batch.positions] * softplus(-margins)).mean()
            take_step(self.optimiser, loss)
            losses.append(loss.detach())
        return {"loss": torch.stack(losses).mean()}
