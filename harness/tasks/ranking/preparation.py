"""Turn a log into the arrays that training and evaluation share."""

from dataclasses import replace

import numpy as np
import pandas as pd

from harness.data.features import encode_features, find_title
from harness.data.grouping import MIN_GROUP_SIZE, GroupNames, Side
from harness.data.log import Log
from harness.data.side_tables import side_table_of
from harness.errors import ImpossiblePairing, InputError
from harness.tasks.base import TASKS, Facts, Prepared, Selection
from harness.tasks.ranking.facts import split_facts
from harness.tasks.ranking.features import Features, FeatureTable
from harness.tasks.ranking.heldout import FULL, SAMPLED, Period
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.split import MIN_EVENTS_TO_EVALUATE, cut_events
from harness.tasks.ranking.timeline import Timeline
from harness.tasks.selection import find_goal

SETTINGS = RankingSettings
SMALL = {"protocol": "paper", "snapshots": 4, "user_groups": "gender"}
TASK = TASKS["ranking"]


def prepare(log: Log, settings: RankingSettings) -> Prepared:
    return prepare_timeline(Timeline(log, settings.resolved(log)))


def prepare_timeline(timeline: Timeline) -> Prepared:
    log, settings = timeline.log, timeline.settings
    cuts = cut_events(log.name, timeline.events, settings)
    if not cuts[0].train.any():
        raise InputError(f"{log.name} has no training events: most of its events share the first time.")
    periods = tuple(map(timeline.period, cuts))
    _require_held_out(log, settings, periods)
    timeline.groups.require_protected(periods[-1].training.item_groups, periods[-1].training.user_groups)
    facts = split_facts(timeline, cuts, periods)
    scopes = (SAMPLED, FULL) if settings.protocol == "paper" else (FULL,)
    goal, source = find_goal(TASK, settings.select or "ndcg_20", facts)
    fairness = _fairness_metric(settings, facts)
    recorded = settings.recorded() | {"labeller": timeline.groups.labeller.portable_request}
    recorded |= {"select": source.portable_request if source else goal.name}
    recorded |= {"protected": settings.protected.strip().casefold()} if settings.protected else {}
    if goal.name == "ndcg_20":
        del recorded["select"]
    return Prepared(
        task=TASK.name,
        protocol=settings.protocol,
        fingerprint=timeline.groups.fingerprint,
        settings=recorded,
        periods=periods,
        facts=facts,
        accuracy_metric=f"{scopes[0]}ndcg_20",
        fairness_metric=fairness and scopes[0] + fairness,
        selection=Selection(scopes[0] + goal.name, source),
        tuned_for=scopes[0] + goal.name,
        scopes=scopes,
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


def _fairness_metric(settings: RankingSettings, facts: Facts) -> str | None:
    groups = GroupNames.from_facts(facts["item_groups"])
    if groups and groups.protected and settings.protocol == "paper":
        return "rnd" if facts["group_sizes"][groups.protected] >= MIN_GROUP_SIZE else None
    return "demand_gap_20" if len(facts["measured_groups"]) > 1 else None


def _require_held_out(log: Log, settings: RankingSettings, periods: tuple[Period, ...]) -> None:
    if "part" in log.events:
        rule = "A held-out event counts only if its user and item also have a training event."
    elif settings.protocol == "paper":
        rule = f"A user needs {MIN_EVENTS_TO_EVALUATE} events, and the held-out item a training event."
    else:
        fewer = "--set folds=1 trains on more of the log, and " * (len(periods) > 2)
        rule = (
            "No event of that period has both a user and an item from before it. "
            f"{fewer}--protocol paper holds out each user's last item instead."
        )
    for number, period in reversed(list(enumerate(periods))):
        for name, part in (("test", period.test), ("validation", period.valid)):
            if part is not None and not len(part.users):
                which = f" in period {number}" * (len(periods) > 2 and number > 0)
                raise InputError(
                    f"The {name} set of {log.name} is empty{which} under the {settings.protocol} "
                    f"protocol. {rule}"
                )
