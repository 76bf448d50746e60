"""The rating task, as the trial loop sees it."""

import torch

from harness.tasks.base import Variant
from harness.tasks.rating.evaluator import RatingEvaluator
from harness.tasks.rating.prepared import RatingData, prepare
from harness.tasks.rating.settings import RatingSettings
from harness.tasks.rating.training_data import TrainingData
from harness.tasks.rating.view import RatingView

__all__ = ["SETTINGS", "make_evaluator", "make_view", "prepare"]

SETTINGS = RatingSettings


def make_view(training: TrainingData, variant: Variant, device: torch.device) -> RatingView:
    return RatingView(training, device, variant.edge_order_seed)


def make_evaluator(prepared: RatingData, variant: Variant, device: torch.device) -> RatingEvaluator:
    return RatingEvaluator(prepared, device)
