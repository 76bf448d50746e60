"""The ranking task: its parts, its metrics by name, and what a result keeps for them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from harness.data.grouping import GroupNames
from harness.errors import InputError
from harness.tasks.base import Evaluator, Prepared, Task, ViewOptions
from harness.tasks.facts import PAGE, RankingFacts
from harness.tasks.metric import MeanOverAnswers, Metric, Run
from harness.tasks.ranking.group_metrics import (
    CatalogueGap,
    Demand,
    DemandGap,
    Exposure,
    First,
    ForUsers,
    Gap,
    GroupHitRate,
    RelativeDiscounted,
    RelativeHitRate,
    Unmet,
    UserGap,
    WeightedExposure,
    WeightedGap,
    WeightedGroupGap,
)
from harness.tasks.ranking.heldout import LIST_LENGTH, PADDING, HeldOut, Period
from harness.tasks.ranking.layout import RankingLayout
from harness.tasks.ranking.list_metrics import (
    NDCG,
    Coverage,
    Diversity,
    EventReciprocalRank,
    Gini,
    HitRate,
    Novelty,
    OfTargets,
    Precision,
    Recall,
    ReciprocalRank,
)
from harness.tasks.ranking.lists import CUTOFFS, Lists
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.training_data import Features, TrainingData

if TYPE_CHECKING:
    import torch

    from harness.data.log import Log
    from harness.tasks.ranking.reranker import Reranker
    from harness.tasks.ranking.view import RankingView

TOP = 5
"""Every result also stores the weighted gap of so few places."""
ACCURACY = (HitRate, Recall, Precision, NDCG, ReciprocalRank)
AT_CUTOFF = (*ACCURACY, Novelty, Diversity, Coverage, Gini)
OF_ALL_GROUPS = (DemandGap, WeightedGap)
OF_ANY_GROUP = (Exposure, WeightedExposure, Demand, Gap, WeightedGroupGap, GroupHitRate)
OF_PROTECTED = (Unmet, CatalogueGap, First)


class RankingTask(Task[RankingSettings, RankingFacts, Period]):
    name, reference_model, gives_lists = "ranking", "popularity", True
    small_settings: ClassVar = {"protocol": "paper", "snapshots": 4, "user_groups": "gender"}
    settings_type, facts_type, period_type, layout_type = RankingSettings, RankingFacts, Period, RankingLayout

    def prepare(self, log: Log, settings: RankingSettings) -> Prepared:
        from harness.tasks.ranking.preparation import prepare

        return prepare(log, settings)

    def read_features(self, log: Log, settings: RankingSettings) -> Features:
        from harness.tasks.ranking.preparation import read_features

        return read_features(log, settings)

    def make_view(self, training: TrainingData, options: ViewOptions, device: torch.device) -> RankingView:
        from harness.tasks.ranking.view import FairSettings, RankingView

        fair = FairSettings(**options.fair) if options.fair else None
        return RankingView(training, device, fair, options.edge_order_seed, options.features)

    def make_evaluator(
        self,
        period: Period,
        device: torch.device,
        reranker: Reranker | None = None,
        features: Features | None = None,
    ) -> Evaluator:
        from harness.tasks.ranking.evaluation import RankingEvaluator

        return RankingEvaluator(period, device, reranker, features)

    def find_metric(self, name: str, facts: RankingFacts) -> Metric | None:
        items, users = facts.item_groups, facts.user_groups
        for kind in (*AT_CUTOFF, *OF_ALL_GROUPS) if items else AT_CUTOFF:
            if match := re.fullmatch(rf"{kind.family}_(\d+)", name):
                return kind(_cutoff(match[1]))
        if items and (metric := _of_items(name, items)):
            return metric
        if name == EventReciprocalRank.name:
            return EventReciprocalRank()
        for kind in ACCURACY:
            if match := re.fullmatch(rf"{kind.family}_(\d+)_(first|repeat)", name):
                if match[2] == "repeat" and not facts.keeps_repeats:
                    raise InputError(
                        f"{name} needs the repeats, which are dropped here. Pass --set repeats=keep."
                    )
                return OfTargets(kind(_cutoff(match[1])), match[2])
        return self._of_users(name, users, facts) if users else None

    def metric_names(self, facts: RankingFacts) -> list[str]:
        names = [
            metric.name
            for metric in self.standard_metrics(facts)
            if metric.depth in (1, facts.k, LIST_LENGTH)
        ]
        listed = {name for name in names if not re.search(r"_1(00)?$", name)}
        return sorted(listed | {f"{kind.family}_{facts.k}" for kind in AT_CUTOFF})

    def example_metrics(self) -> list[Metric]:
        items = GroupNames(side="item", names=("GROUP", "PROTECTED"), protected="PROTECTED")
        return [
            *(kind(PAGE) for kind in (*AT_CUTOFF, *OF_ALL_GROUPS)),
            *(OfTargets(NDCG(PAGE), kind) for kind in OfTargets.KINDS),
            EventReciprocalRank(),
            *(kind(items, "GROUP", PAGE) for kind in OF_ANY_GROUP),
            *(kind(items, "PROTECTED", PAGE) for kind in OF_PROTECTED),
            *_relative(items),
            ForUsers(NDCG(PAGE), items, "GROUP"),
            UserGap(NDCG(PAGE)),
        ]

    def standard_metrics(self, facts: RankingFacts) -> list[Metric]:
        metrics: list[Metric] = [kind(int(k)) for k in CUTOFFS for kind in (HitRate, Precision, NDCG)]
        metrics += [EventReciprocalRank(), *_of_page(facts, PAGE), *_of_page(facts, facts.k)]
        if items := facts.item_groups:
            metrics += [WeightedGap(TOP), *_relative(items)]
        return list({metric.name: metric for metric in metrics}.values())

    def tracked_metrics(self, facts: RankingFacts) -> list[Metric]:
        metrics: list[Metric] = [NDCG(facts.k), HitRate(facts.k)]
        if items := facts.item_groups:
            metrics += [*_relative(items), *(kind(facts.k) for kind in OF_ALL_GROUPS)]
        return metrics

    def answers_of(self, period: Period, part: HeldOut, answer: np.ndarray) -> Lists:
        return Lists(answer, period.training, part)

    def details(self, run: Run, scope: str, by_user: dict[str, np.ndarray]) -> pd.DataFrame:
        return pd.DataFrame({"user": run.users.astype(str), **by_user})

    def run_from_details(self, details: pd.DataFrame, scope: str, facts: RankingFacts) -> Run:
        return Run([_ListsOfFormat1(details, scope, facts)])

    def _of_users(self, name: str, groups: GroupNames, facts: RankingFacts) -> Metric | None:
        is_gap, (plain, _, label) = name.startswith("user_gap_"), name.partition("_users_")
        group = next((group for group, known in groups.labels.items() if known == label), None)
        if not (is_gap or group):
            return None
        metric = self.find_metric(
            plain.removeprefix("user_gap_"), facts.model_copy(update={"user_groups": None})
        )
        if metric is None or not (metric.is_per_user or isinstance(metric, MeanOverAnswers)):
            return None
        return ForUsers(metric, groups, group) if group else UserGap(metric)


class _ListsOfFormat1(Lists):
    """Format 1 kept the top 20 and each group's hits, enough to test the statistics that it stored."""

    def __init__(self, details: pd.DataFrame, scope: str, facts: RankingFacts) -> None:
        top = np.stack(list(details[f"{scope}top_{PAGE}"]))
        self.items = np.pad(top, ((0, 0), (0, LIST_LENGTH - PAGE)), constant_values=PADDING)
        self.n_items, self.user_ids, self._kept = facts.items, details["user"].to_numpy(), {}
        self._details, self._scope = details, scope

    def group_held(self, name: str) -> np.ndarray:
        return self._details[f"{self._scope}held_{name.lower()}"].to_numpy()

    def group_hits(self, name: str, k: int) -> np.ndarray:
        return self._details[f"{self._scope}hits_{k}_{name.lower()}"].to_numpy()


def _of_page(facts: RankingFacts, k: int) -> list[Metric]:
    """Those that a result stores at one cut-off."""
    metrics: list[Metric] = [
        kind(k) for kind in (HitRate, Precision, NDCG, ReciprocalRank, Novelty, Coverage, Gini)
    ]
    if facts.keeps_repeats:
        metrics += [OfTargets(NDCG(k), kind) for kind in OfTargets.KINDS]
    if items := facts.item_groups:
        metrics += [kind(items, group, k) for group in facts.measured_groups for kind in OF_ANY_GROUP]
        metrics += [kind(k) for kind in OF_ALL_GROUPS]
        if items.protected:
            metrics += [kind(items, items.protected, k) for kind in OF_PROTECTED]
    if users := facts.user_groups:
        for metric in (HitRate(k), NDCG(k)):
            metrics += [
                *(ForUsers(metric, users, group) for group in facts.measured_user_groups),
                UserGap(metric),
            ]
    return metrics


def _relative(groups: GroupNames) -> list[Metric]:
    protected = groups.protected
    return [kind(groups, protected) for kind in (RelativeHitRate, RelativeDiscounted)] if protected else []


def _of_items(name: str, groups: GroupNames) -> Metric | None:
    by_label = {word.lower(): group for group, word in zip(groups.names, groups.words, strict=False)}
    by_label |= {label: group for group, label in groups.labels.items()}
    for kind in (*OF_ANY_GROUP, *OF_PROTECTED):
        match = re.fullmatch(kind.spelling.format(k=r"(?P<k>\d+)", group="(?P<group>.+)"), name)
        if match and match["group"] in by_label:
            return kind(groups, by_label[match["group"]], _cutoff(match.groupdict().get("k", "1")))
    return next((metric for metric in _relative(groups) if metric.name == name), None)


def _cutoff(text: str) -> int:
    if not 1 <= int(text) <= LIST_LENGTH:
        raise InputError(
            f"Lists are kept to {LIST_LENGTH} places, so a cut-off is 1 to {LIST_LENGTH}, not {text}."
        )
    return int(text)
