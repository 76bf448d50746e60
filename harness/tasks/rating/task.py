"""The rating task: its settings, its parts, its metrics by name, and what a result keeps for them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pydantic import Field

from harness.data.grouping import Grouping
from harness.data.spec import TableSettings
from harness.settings import ClassName
from harness.tasks.base import Evaluator, Prepared, Task, ViewOptions
from harness.tasks.facts import RatingFacts
from harness.tasks.metric import Metric, Run
from harness.tasks.rating.layout import RatingLayout
from harness.tasks.rating.metrics import (
    AUROC,
    PROBABILITY,
    Accuracy,
    EqualisedOddsGap,
    MeanShuffledGap,
    Predictions,
    Rate,
)
from harness.tasks.rating.training_data import Period, Ratings, TrainingData

if TYPE_CHECKING:
    import torch

    from harness.data.log import Log
    from harness.tasks.rating.view import RatingView


class RatingSettings(TableSettings):
    split_seed: int = Field(default=0, ge=0, lt=2**32)
    """Draws the split, and the shuffles behind `eo_gap_floor`."""
    attribute: str = Field(default="gender", min_length=1)
    """The column of the user table that holds the sensitive attribute."""
    titles: bool = True
    """Whether the items' titles are embedded as features."""
    accuracy_floor: float | None = Field(default=None, ge=0, le=1)
    """The validation accuracy that an epoch must exceed to be selected. The default is the paper's 0.40
    on MovieLens-100K, and elsewhere 0.06 above the commonest rating's share of the training set."""
    select: ClassName | None = None
    """The metric that chooses the best epoch and tuning trials. By default the best epoch is the fairest
    one above the accuracy floor, and tuning is for accuracy."""


class RatingTask(Task[RatingSettings, RatingFacts, Period]):
    """Every rating model gets the features, so they are part of the prepared data."""

    name, reference_model, gives_lists = "rating", "majority", False
    settings_type, facts_type, period_type, layout_type = RatingSettings, RatingFacts, Period, RatingLayout

    def prepare(self, log: Log, settings: RatingSettings) -> Prepared:
        from harness.tasks.rating.preparation import prepare

        return prepare(log, settings)

    def make_view(self, training: TrainingData, options: ViewOptions, device: torch.device) -> RatingView:
        from harness.tasks.rating.view import RatingView

        return RatingView(training, device, options.edge_order_seed)

    def make_evaluator(
        self, period: Period, device: torch.device, reranker: object = None, features: object = None
    ) -> Evaluator:
        from harness.tasks.rating.evaluation import RatingEvaluator

        return RatingEvaluator(period, device)

    def find_metric(self, name: str, facts: RatingFacts) -> Metric | None:
        return next((metric for metric in self.standard_metrics(facts) if metric.name == name), None)

    def metric_names(self, facts: RatingFacts) -> list[str]:
        return [metric.name for metric in self.example_metrics()]

    def example_metrics(self) -> list[Metric]:
        return [Accuracy(), AUROC(), EqualisedOddsGap(), MeanShuffledGap()]

    def standard_metrics(self, facts: RatingFacts) -> list[Metric]:
        rates = [
            Rate(kind, group, label, rating)
            for kind in Rate.KINDS
            for group, label in facts.group_labels.items()
            for rating in facts.classes
        ]
        return [*self.example_metrics(), *rates]

    def tracked_metrics(self, facts: RatingFacts) -> list[Metric]:
        return [Accuracy(), EqualisedOddsGap()]

    def answers_of(self, period: Period, part: Ratings, answer: np.ndarray) -> Predictions:
        users, rows = part.raters
        groups = Grouping(side="user", names=period.group_names, codes=period.training.groups[users])
        return Predictions(
            period.user_ids[users], groups, rows, part.labels, answer, period.classes, period.split_seed
        )

    def details(self, run: Run, scope: str, by_user: dict[str, np.ndarray]) -> pd.DataFrame:
        return run.periods[0].table().add_prefix(scope)

    def run_from_details(self, details: pd.DataFrame, scope: str, facts: RatingFacts) -> Run:
        rows, user_ids = pd.factorize(details[f"{scope}user"], sort=True)
        names = tuple(facts.group_labels)
        codes = np.empty(len(user_ids), dtype=np.int64)
        codes[rows] = pd.Index(names).get_indexer(details[f"{scope}group"])
        classes = np.array(facts.classes, dtype=float)
        labels = np.searchsorted(classes, details[f"{scope}rating"])
        probabilities = details[[scope + PROBABILITY + name for name in facts.classes]].to_numpy()
        groups = Grouping(side="user", names=names, codes=codes)
        return Run([Predictions(user_ids.to_numpy(), groups, rows, labels, probabilities, classes)])
