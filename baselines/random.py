"""Random ranking: chance-level accuracy, and the fairness scores that indifference gets."""

import torch
from torch import Tensor

from harness.model import Model, Scorer, Settings
from harness.tasks.ranking.reranker import pair_keys
from harness.tasks.ranking.view import RankingView


class RandomScorer(Scorer):
    def __init__(self, user_keys: Tensor, item_keys: Tensor) -> None:
        self.user_keys, self.item_keys = user_keys, item_keys

    def block(self, users: Tensor) -> Tensor:
        return pair_keys(self.user_keys[users, None], self.item_keys).float()


class Random(Model):
    """An independent random order for each user, fixed by the seed."""

    def __init__(self, config: Settings, view: RankingView) -> None:
        super().__init__(config, view)
        self.keys = torch.randint(2**62, (view.n_users + view.n_items,)).to(view.device)

    def scorer(self) -> Scorer:
        return RandomScorer(*self.keys.split([self.view.n_users, self.view.n_items]))
