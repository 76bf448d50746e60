"""Turn a log into the arrays that training and evaluation share."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from harness.data.features import encode_features, find_title
from harness.data.grouping import MIN_GROUP_SIZE, Side
from harness.data.labellers import degree_trends
from harness.data.log import Log
from harness.data.side_tables import side_table_of
from harness.data.snapshots import degree_series
from harness.errors import ImpossiblePairing, InputError
from harness.tasks.base import Prepared, Selection
from harness.tasks.facts import PAGE, RankingFacts
from harness.tasks.ranking.describing import split_facts
from harness.tasks.ranking.heldout import FULL, SAMPLED, Period
from harness.tasks.ranking.layout import RankingLayout
from harness.tasks.ranking.periods import make_periods
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.split import MIN_EVENTS_TO_EVALUATE, cut_events
from harness.tasks.ranking.task import RankingTask
from harness.tasks.ranking.timeline import Timeline
from harness.tasks.ranking.training_data import Features, FeatureTable
from harness.tasks.selection import find_goal

PreparedRanking = Prepared[RankingFacts, Period]


def prepare(log: Log, settings: RankingSettings) -> PreparedRanking:
    return prepare_timeline(Timeline(log, settings.resolved(log)))


def prepare_timeline(timeline: Timeline) -> PreparedRanking:
    log, settings = timeline.log, timeline.settings
    cuts = cut_events(log.name, timeline.events, settings)
    if not cuts[0].train.any():
        raise InputError(f"{log.name} has no training events: most of its events share the first time.")
    if settings.k != PAGE and settings.k > len(timeline.item_ids):
        raise InputError(f"k={settings.k} is more than the {len(timeline.item_ids):,} items of {log.name}.")
    periods = make_periods(timeline, cuts)
    _require_held_out(log, settings, periods)
    facts, accuracy = split_facts(timeline, cuts, periods), f"ndcg_{settings.k}"
    timeline.groups.require_protected(facts.item_groups, periods[-1].training.user_groups)
    scopes = (SAMPLED, FULL) if settings.protocol == "paper" else (FULL,)
    goal, source = find_goal(RankingTask(), settings.select or accuracy, facts)
    fairness = _fairness_metric(settings, facts)
    recorded = settings.recorded() | {"labeller": timeline.groups.labeller.portable_request}
    recorded |= {"select": source.portable_request if source else goal.name}
    recorded |= {"protected": settings.protected.strip().casefold()} if settings.protected else {}
    if goal.name == accuracy:
        del recorded["select"]
    return Prepared(
        task=RankingTask(),
        protocol=settings.protocol,
        fingerprint=timeline.fingerprint,
        settings=recorded,
        periods=periods,
        facts=facts,
        accuracy_metric=scopes[0] + accuracy,
        fairness_metric=fairness and scopes[0] + fairness,
        selection=Selection(scopes[0] + goal.name, goal.direction or "maximize", source),
        tuned_for=scopes[0] + goal.name,
        scopes=scopes,
        refits=settings.refit,
    )


def read_features(log: Log, settings: RankingSettings) -> Features:
    features = Features(_feature_table(log, "user", settings), _feature_table(log, "item", settings))
    if features.users is None and features.items is None:
        raise ImpossiblePairing(
            "it needs features, and there is no user or item table. Put users.csv or items.csv beside the "
            "log, or name one with --set item_table=PATH"
        )
    return features


def _feature_table(log: Log, side: Side, settings: RankingSettings) -> FeatureTable | None:
    if (table := side_table_of(log, side, settings)) is None:
        return None
    table.require_some_of(pd.Index(log.events[side].unique()), side)
    ids = table.cells.index.difference([""]).sort_values()
    title = find_title(table) if side == "item" else None
    encoded = encode_features(replace(table, cells=table.cells.loc[ids]), title, settings.titles)
    if not encoded.widths:
        return None
    encoded.matrix.resize((len(ids) + 1, encoded.matrix.shape[1]))
    columns = np.repeat(np.array(list(encoded.widths), dtype=object), list(encoded.widths.values()))
    return FeatureTable(ids.to_numpy(), encoded.matrix, columns)


def _fairness_metric(settings: RankingSettings, facts: RankingFacts) -> str | None:
    groups = facts.item_groups
    if groups and groups.protected and settings.protocol == "paper":
        return "rnd" if facts.group_sizes[groups.protected] >= MIN_GROUP_SIZE else None
    family = "demand_gap" if settings.protocol == "paper" else "weighted_gap"
    return f"{family}_{settings.k}" if len(facts.measured_groups) > 1 else None


def _require_held_out(log: Log, settings: RankingSettings, periods: tuple[Period, ...]) -> None:
    if "part" in log.events:
        rule = "A held-out event counts only if its user and item also have a training event."
    elif settings.protocol == "paper":
        rule = f"A user needs {MIN_EVENTS_TO_EVALUATE} events, and the held-out item a training event."
    elif settings.period:
        rule = f"It has no event that can be ranked. Take a longer period than {settings.period}."
    elif settings.protocol == "live":
        rule = "No event of that period has an item from before its step. Take a smaller step or fewer folds."
    else:
        fewer = "--set folds=1 trains on more of the log, and " if len(periods) > 2 else ""
        rule = (
            "No event of that period has both a user and an item from before it. "
            f"{fewer}--protocol paper holds out each user's last item instead."
        )
    for number, period in reversed(list(enumerate(periods))):
        for name, part in (("test", period.test), ("validation", period.valid)):
            if part is not None and not len(part.users):
                which = f" in period {number}" if len(periods) > 2 and number > 0 else ""
                raise InputError(
                    f"The {name} set of {log.name} is empty{which} under the {settings.protocol} "
                    f"protocol. {rule}"
                )


def describe_split(log: Log, settings: RankingSettings) -> dict[str, Any]:
    """The split's facts, and under `trends` the statistics of FairDGE's Table 1."""
    data = prepare(log, settings)
    last, recorded = data.periods[-1].training, data.settings
    trends = {}
    if last.windows is not None:
        series = degree_series(last.items, last.windows, last.n_items, last.n_snapshots)
        trends = degree_trends(series, settings.theta)
    layout = RankingLayout(data.protocol, data.facts, recorded, data.accuracy_metric, data.fairness_metric)
    return {
        "protocol": data.protocol,
        "windows": recorded["windows"],
        "labeller": data.facts.item_groups_from or recorded["labeller"],
        **data.facts.model_dump(mode="json"),
        "title": layout.title,
        "scored_share": data.facts.scored_share,
        "scored_note": layout.scored_note(),
        "split_note": layout.split_note(),
        "group_notes": layout.group_notes(),
        "theta": settings.theta,
        "trends": trends,
    }
