"""Fill in an audit: against a period's real demand, or against the demand that is expected."""

from dataclasses import replace

import numpy as np
import pandas as pd

from harness.audit.exposure import as_forecast, group_exposure, worst_served
from harness.audit.findings import END, Audit, span_of
from harness.audit.forecast import forecast_margins, unforeseeable
from harness.audit.leaks import leak_sign
from harness.audit.placing import place
from harness.data.features import find_title
from harness.data.grouping import MIN_GROUP_SIZE
from harness.data.side_tables import side_table_of
from harness.errors import InputError
from harness.reporting.stats.samples import permutation_null
from harness.tasks.facts import RankingFacts
from harness.tasks.metric import Run, measure
from harness.tasks.ranking.describing import split_facts
from harness.tasks.ranking.group_metrics import RelativeHitRate
from harness.tasks.ranking.heldout import FULL, LIST_LENGTH, PADDING
from harness.tasks.ranking.lists import Lists
from harness.tasks.ranking.periods import make_periods
from harness.tasks.ranking.split import Cut, whole_log
from harness.tasks.ranking.task import RankingTask
from harness.tasks.ranking.timeline import Timeline
from harness.tasks.ranking.training_data import TrainingData

WORST_COUNT = 10
LEAST_SHARE = 0.8
"""Of the active users who must have a list, and of the places that must hold an item of the log."""


def inspect_whole_log(result: Audit, entries: pd.DataFrame, timeline: Timeline) -> None:
    cut, times = whole_log(timeline.events, timeline.settings), timeline.times
    training = timeline.training(cut)
    timeline.groups.require_protected(training.item_groups, training.user_groups)
    is_recent = cut.train if times is None else times >= cut.last_from
    result.as_of, result.history, result.judged = END, span_of(times, cut.train), span_of(times, is_recent)
    active = timeline.user_ids[timeline.active_users(cut)]
    shown = _shown_to(active, result, entries, timeline, training)
    demand = timeline.earlier_demand(cut)
    _add_groups(result, shown, demand, timeline.events["item"][is_recent], timeline, training)
    if (groups := training.item_groups) is None or result.groups.empty:
        return
    unknown = unforeseeable(timeline, cut, groups, demand)
    margins = forecast_margins(timeline, result.groups.set_index("group")["demand"])
    # Without the protected items' share, the others' are too large by an unknown amount.
    margins = margins.mask(margins.index.isin(unknown) | (result.protected in unknown))
    result.groups = as_forecast(result.groups, margins)
    if (line := result.protected_line) is None:
        return
    if line["group"] in unknown:
        result.summary += f" Their demand is unknown: {unknown[line['group']]}."
        result.worst_served = result.worst_served[:0]
    else:
        result.summary = f"{result.summary[:-1]} and are expected to get {line['demand']:.0%} of the demand."


def inspect_period(result: Audit, entries: pd.DataFrame, timeline: Timeline, cut: Cut) -> None:
    """`cut` has the history as `train`, and the judged events as `test`."""
    # The facts of a split count its validation events, of which an audit needs none.
    cut = replace(cut, valid=cut.test if cut.valid is None else cut.valid)
    (period,) = make_periods(timeline, [cut])
    training, test, placed = period.training, period.test, place(entries, period)
    assert test is not None and cut.test is not None
    if not len(test.users):
        raise InputError(
            f"None of the {cut.test.sum():,} judged events of {result.dataset} has both a user and an item "
            "from the history. Judge a longer period, or pass --as-of end to use a forecast."
        )
    facts = split_facts(timeline, [cut], [period])
    timeline.groups.require_protected(training.item_groups, training.user_groups)
    result.protocol, result.k = timeline.settings.protocol, min(result.k, LIST_LENGTH)
    result.evaluated_users = len(placed.listed)
    result.history, result.judged = span_of(timeline.times, cut.train), span_of(timeline.times, cut.test)
    if cut.start is not None:
        result.as_of = pd.Timestamp(cut.start, tz="UTC").isoformat()
    shown = _shown_to(training.user_ids[test.users], result, entries, timeline, training)
    if sign := leak_sign(entries, period):
        result.problems.append(f"They seem to be made from the events by which they are judged: {sign}.")
    if facts.scored_share is not None and facts.scored_share < 1:
        result.notes.append(
            f"{facts.scored_share:.0%} of the judged events count. The others have a new user or a new item"
            f"{'' if training.keeps_repeats else ', or are repeats'}."
        )
    if (by_chance := facts.labelled_by_chance) is not None:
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
        _add_metrics(result, lists, placed.depth, facts)
        users, places = np.nonzero(lists.items[:, : result.k] != PADDING)
        shown = pd.DataFrame({"user": user_ids[users], "item": item_ids[lists.items[users, places]]})
    users, items = part.targets.nonzero()
    held = pd.DataFrame({"user": user_ids[users], "item": item_ids[items]})
    _add_groups(result, shown, _with_groups(held, training), held["item"], timeline, training)
    if (line := result.protected_line) is not None:
        result.summary = f"{result.summary[:-1]} and went on to get {line['demand']:.0%} of the demand."


def _shown_to(
    active: np.ndarray, result: Audit, entries: pd.DataFrame, timeline: Timeline, training: TrainingData
) -> pd.DataFrame:
    """The top places of the active users' lists. A list that nobody comes to see exposes nothing."""
    shown = entries[entries.groupby("user").cumcount() < result.k]
    if not shown["item"].isin(training.item_ids).any():
        raise InputError(
            f"No listed item is in the catalogue of {result.dataset}. The lists have ids like "
            f"{shown['item'].iloc[0]!r}, and the log like {training.item_ids[0]!r}. Ids are compared as text."
        )
    is_active, result.active_users = shown["user"].isin(active), len(active)
    listed = shown["user"][is_active].nunique()
    if listed < LEAST_SHARE * len(active):
        result.problems.append(
            f"Too few users have a list: {shown['user'][shown['user'].isin(training.user_ids)].nunique():,} "
            f"of the history's {training.n_users:,}, and {listed:,} of the {len(active):,} active ones. "
            f"{LEAST_SHARE:.0%} of those need one."
        )
    elif listed < len(active):
        result.notes.append(f"{len(active) - listed:,} of the {len(active):,} active users have no list.")
    shown = shown[is_active] if listed else shown
    if (is_unknown := ~shown["item"].isin(timeline.item_ids)).mean() > 1 - LEAST_SHARE:
        result.problems.append(
            f"{is_unknown.mean():.0%} of the places hold ids that are unknown to the log, such as "
            f"{shown['item'][is_unknown].iloc[0]!r}."
        )
    if (is_outside := ~shown["item"].isin(training.item_ids)).any():
        later = (is_outside & ~is_unknown).sum()
        result.notes.append(
            f"{is_outside.sum():,} of {len(shown):,} places hold items outside the catalogue, which count "
            "as misses." + (f" {later:,} of them first appear after the history." if later else "")
        )
    return shown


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
    result.labeller = timeline.groups.origin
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
    result.protected_word = word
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
    return entries.assign(group=entries["item"].astype(str).map(names))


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


def _add_metrics(result: Audit, lists: Lists, depth: int, facts: RankingFacts) -> None:
    # rHR and rND skip the cut-offs that a list does not reach.
    metrics = [
        each
        for each in RankingTask().standard_metrics(facts.model_copy(update={"k": result.k}))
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
