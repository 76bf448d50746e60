"""Fill in an audit: against a period's real demand, or against the demand that is expected."""

import numpy as np
import pandas as pd

from harness.audit.exposure import group_exposure, worst_served
from harness.audit.findings import Audit
from harness.audit.placing import place
from harness.data.features import find_title
from harness.data.grouping import MIN_GROUP_SIZE
from harness.data.side_tables import side_table_of
from harness.errors import InputError
from harness.reporting.stats.samples import permutation_null
from harness.tasks.metric import Run, measure
from harness.tasks.ranking.group_metrics import RelativeHitRate
from harness.tasks.ranking.heldout import FULL, LIST_LENGTH, PADDING
from harness.tasks.ranking.lists import Lists
from harness.tasks.ranking.preparation import PreparedRanking
from harness.tasks.ranking.split import whole_log
from harness.tasks.ranking.timeline import Timeline
from harness.tasks.ranking.training_data import TrainingData

WORST_COUNT = 10


def inspect_whole_log(result: Audit, entries: pd.DataFrame, timeline: Timeline) -> None:
    cut = whole_log(timeline.events, timeline.settings)
    training = timeline.training(cut)
    timeline.groups.require_protected(training.item_groups, training.user_groups)
    shown = entries[entries.groupby("user").cumcount() < result.k]
    _check_catalogue(result, shown, timeline, training)
    recent = timeline.events if timeline.times is None else timeline.events[timeline.times >= cut.last_from]
    demand = timeline.earlier_demand(cut)
    _add_groups(result, shown, demand, recent["item"], timeline, training)
    if (line := result.protected_line) is None:
        return
    groups = training.item_groups
    assert groups is not None
    if demand.empty:
        result.summary += " Their demand is unknown: no user of the log's last period came before it."
    elif timeline.groups.given_items is None and not (demand["group"] == line["group"]).any():
        word = groups.word(line["group"])
        result.summary += f" Their demand cannot be foreseen: one period earlier, no {word} item drew any."
        result.groups[[name for name in result.groups if name.startswith(("demand", "weighted_gap"))]] = (
            np.nan
        )
    else:
        result.summary = f"{result.summary[:-1]} and are expected to get {line['demand']:.0%} of the demand."
        return
    result.notes.append("As demand is unknown, --max-shortfall compares with the catalogue.")


def inspect_period(
    result: Audit, entries: pd.DataFrame, timeline: Timeline, prepared: PreparedRanking
) -> None:
    period = prepared.periods[-1]
    training, test, placed = period.training, period.test, place(entries, period)
    assert test is not None
    result.protocol, result.evaluated_users, result.k = (
        prepared.protocol,
        len(placed.listed),
        min(result.k, LIST_LENGTH),
    )
    shown = entries[entries.groupby("user").cumcount() < result.k]
    _check_catalogue(result, shown, timeline, training)
    if missing := len(test.users) - len(placed.listed):
        result.notes.append(
            f"{missing:,} of the {len(test.users):,} test users have no list and are not scored."
        )
    if (by_chance := prepared.facts.labelled_by_chance) is not None:
        result.notes.append(
            f"With the times shuffled, so that nothing rises, this rule labels {by_chance:,} items."
        )
    if placed.seen:
        result.notes.append(f"{placed.seen:,} listed items were already seen by their user, and are skipped.")

    rows = placed.listed if len(placed.listed) else np.arange(len(test.users))
    part = test.taking(rows)
    user_ids, item_ids = training.user_ids[part.users], np.append(training.item_ids, ["", ""])
    if len(placed.listed):
        lists = Lists(placed.lists[rows], training, part)
        _add_metrics(result, lists, placed.depth, prepared)
        users, places = np.nonzero(lists.items[:, : result.k] != PADDING)
        shown = pd.DataFrame({"user": user_ids[users], "item": item_ids[lists.items[users, places]]})
    users, items = part.targets.nonzero()
    held = pd.DataFrame({"user": user_ids[users], "item": item_ids[items]})
    _add_groups(result, shown, _with_groups(held, training), held["item"], timeline, training)
    if (line := result.protected_line) is not None:
        result.summary = f"{result.summary[:-1]} and went on to get {line['demand']:.0%} of the demand."


def _check_catalogue(result: Audit, shown: pd.DataFrame, timeline: Timeline, training: TrainingData) -> None:
    outside = ~shown["item"].isin(training.item_ids)
    if outside.all():
        raise InputError(
            f"No listed item is in the catalogue of {result.dataset}. The lists have ids like "
            f"{shown['item'].iloc[0]!r}, and the log like {training.item_ids[0]!r}. Ids are compared as text."
        )
    if outside.any():
        note = (
            f"{outside.sum():,} of {len(shown):,} places hold items outside the catalogue, which "
            "count as misses."
        )
        if newer := int(shown.loc[outside, "item"].isin(timeline.item_ids).sum()):
            note += f" {newer:,} of them come after the training period; --protocol none includes those."
        result.notes.append(note)


def _add_groups(
    result: Audit,
    shown: pd.DataFrame,
    demand: pd.DataFrame,
    events: pd.Series,
    timeline: Timeline,
    training: TrainingData,
) -> None:
    if (groups := training.item_groups) is None:
        result.summary = "There are no item groups, because the log has no times and none were given."
        return
    result.groups, result.protected = (
        group_exposure(_with_groups(shown, training), demand, groups),
        groups.protected,
    )
    if small := [groups.title(name) for name in groups.names if name not in groups.usable]:
        named = ", ".join(small) if len(small) < 10 else f"{len(small):,} groups"
        result.notes.append(f"Left out, with under {MIN_GROUP_SIZE} items: {named}.")
    if groups.protected is None:
        result.summary = "No item group is protected. Name one with --set protected=NAME."
        return
    word, members = groups.word(groups.protected), groups.members(groups.protected)
    if (line := result.protected_line) is None:
        amount = f"only {members.sum()}" if members.any() else "no"
        result.summary = (
            f"There are {amount} {word} items in {result.dataset}, so none can be shown to be starved."
        )
        return
    result.summary = (
        f"{word.capitalize() if groups.words else word} items get {line['exposure']:.0%} of the places."
    )
    due = np.nan_to_num(line["demand"]) * len(shown)
    result.worst_served = worst_served(
        shown["item"], events, pd.Index(training.item_ids[members]), due, WORST_COUNT
    )
    _add_titles(result, timeline)
    if training.windows is not None and training.times is not None:
        table = pd.DataFrame({"time": training.times, "share": members[training.items]})
        trend = table.groupby(training.windows).agg(time=("time", "max"), share=("share", "mean"))
        result.trend = trend.assign(time=pd.to_datetime(trend["time"], utc=True).map(pd.Timestamp.isoformat))


def _with_groups(entries: pd.DataFrame, training: TrainingData) -> pd.DataFrame:
    groups = training.item_groups
    names = pd.Series(np.array(groups.names, dtype=object)[groups.codes], training.item_ids) if groups else {}
    return entries.assign(group=entries["item"].map(names))


def _add_titles(result: Audit, timeline: Timeline) -> None:
    try:
        table = side_table_of(timeline.log, "item", timeline.settings)
    except InputError as problem:
        if timeline.settings.item_table:
            raise
        result.notes.append(f"Items are shown without their titles. {problem}")
        return
    if table and (column := find_title(table)):
        result.worst_served.insert(
            1, "title", result.worst_served["item"].map(table.cells[column]).fillna("")
        )


def _add_metrics(result: Audit, lists: Lists, depth: int, prepared: PreparedRanking) -> None:
    # rHR and rND skip the cut-offs that a list does not reach.
    metrics = [
        each
        for each in prepared.task.standard_metrics(prepared.facts.model_copy(update={"k": result.k}))
        if each.depth <= depth or isinstance(each, RelativeHitRate)
    ]
    run = Run([lists])
    result.metrics = measure(metrics, run, FULL).values
    for metric in metrics:
        if metric.has_null and (name := FULL + metric.name) in result.metrics:
            result.nulls[name] = permutation_null(metric, [run], result.metrics[name])._asdict()
    if depth < LIST_LENGTH:
        result.notes.append(
            f"The lists hold up to {depth} items, so longer cut-offs are left out, in rhr and rnd too."
        )
