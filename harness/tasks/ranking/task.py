"""The ranking task, as the trial loop sees it."""

import torch

from harness.tasks.base import Variant
from harness.tasks.ranking.evaluator import RankingEvaluator
from harness.tasks.ranking.prepared import RankingData, prepare
from harness.tasks.ranking.settings import FairSettings, RankingSettings
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView

__all__ = ["SETTINGS", "make_evaluator", "make_view", "prepare"]

SETTINGS = RankingSettings


def make_view(training: TrainingData, variant: Variant, device: torch.device) -> RankingView:
    fair = FairSettings(**variant.fair) if variant.fair else None
    return RankingView(training, device, fair, variant.edge_order_seed)


def make_evaluator(prepared: RankingData, variant: Variant, device: torch.device) -> RankingEvaluator:
    return RankingEvaluator(prepared, device, variant.quota)
