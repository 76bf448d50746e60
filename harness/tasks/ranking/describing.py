"""Count the facts of a split."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from harness.data.grouping import NO_GROUP, Grouping
from harness.settings import Values
from harness.tasks.facts import PeriodFacts, RankingFacts
from harness.tasks.ranking.heldout import Period
from harness.tasks.ranking.split import MIN_EVENTS_TO_EVALUATE, Cut
from harness.tasks.ranking.timeline import Timeline, Vocabulary

MOST_MEASURED_GROUPS = 20
"""Every result stores the metrics of this many groups. Those of the others are computed on request."""


def split_facts(timeline: Timeline, cuts: Sequence[Cut], periods: Sequence[Period]) -> RankingFacts:
    log, last = timeline.log, periods[-1].training
    valid = cuts[0].valid
    assert valid is not None
    tested = [(cut.test, period) for cut, period in zip(cuts, periods, strict=True) if cut.test is not None]
    is_test = np.logical_or.reduce([mask for mask, _ in tested])
    evaluated = pd.Index(
        np.concatenate([period.training.user_ids[period.test.users] for _, period in tested if period.test])
    ).unique()
    with_test_event = len(np.unique(timeline.users[is_test]))
    by_last_item = timeline.settings.protocol == "paper" and "part" not in log.events
    not_evaluated = {
        f"under {MIN_EVENTS_TO_EVALUATE} events" if by_last_item else "no test event": (
            len(timeline.user_ids) - with_test_event
        ),
        "test events only with an unseen user or item": with_test_event - len(evaluated),
    }
    scored_valid = periods[0].valid.targets.nnz if periods[0].valid else 0
    scored_test = sum(period.test.targets.nnz for _, period in tested if period.test)
    facts: Values = {
        "generated": log.generated,
        "published_as": log.published_as,
        "ready_made": "part" in log.events,
        "ordered_by": "time" if log.has_times else "rows" if log.has_order else "chance",
        "shared_vertices": log.shared_vertices,
        "log_users": len(timeline.user_ids),
        "log_items": len(timeline.item_ids),
        "users": last.n_users,
        "items": last.n_items,
        "events": {"train": int(cuts[0].train.sum()), "valid": int(valid.sum()), "test": int(is_test.sum())},
        "left_out_unseen": {
            "valid": int(valid.sum() - scored_valid),
            "test": int(is_test.sum() - scored_test),
        },
        "evaluated_users": len(evaluated),
        "users_not_evaluated": {reason: int(count) for reason, count in not_evaluated.items() if count},
        "snapshot_events": (
            [] if last.windows is None else np.bincount(last.windows, minlength=last.n_snapshots).tolist()
        ),
        "periods": [_period_facts(timeline, *each) for each in tested],
        **_item_group_facts(timeline, cuts[-1], [period.training.item_groups for _, period in tested]),
        **_user_group_facts(timeline, evaluated.to_numpy()),
        **_sampling_facts(periods[-1], timeline.settings.negatives),
    }
    return RankingFacts(**facts)


def _period_facts(timeline: Timeline, test: np.ndarray, period: Period) -> PeriodFacts:
    groups = period.training.item_groups
    facts: Values = {
        "training_events": period.training.n_edges,
        "test_events": int(test.sum()),
        "evaluated_users": len(period.test.users) if period.test else 0,
        "group_sizes": groups.sizes if groups else {},
    }
    if timeline.times is not None:
        ends = pd.to_datetime(timeline.times[test][[0, -1]], utc=True)
        facts |= {"first_time": ends[0].isoformat(), "last_time": ends[1].isoformat()}
    return PeriodFacts(**facts)


def _item_group_facts(timeline: Timeline, cut: Cut, groupings: Sequence[Grouping | None]) -> Values:
    sources, known = timeline.groups, [each for each in groupings if each]
    if not known:
        return {"item_groups": None, "group_sizes": {}, "measured_groups": []}
    words = {name: each.word(name) for each in reversed(known) for name in each.names}
    names = replace(known[-1], names=tuple(words), words=tuple(words.values()) if known[-1].words else ())
    return {
        "item_groups": names.without_members(),
        "item_groups_from": sources.origin,
        "item_groups_remark": sources.given_items.remark if sources.given_items else "",
        "group_sizes": known[-1].sizes,
        "measured_groups": _largest(known),
        "labelled_by_chance": sources.labelled_by_chance(Vocabulary(timeline, cut.train).history),
    }


def _user_group_facts(timeline: Timeline, evaluated: np.ndarray) -> Values:
    if (groups := timeline.groups.of_users(evaluated)) is None:
        return {}
    return {
        "user_groups": groups.without_members(),
        "user_group_sizes": groups.sizes,
        "users_without_group": int((groups.codes == NO_GROUP).sum()),
        "measured_user_groups": _largest([groups]),
    }


def _largest(groupings: Sequence[Grouping]) -> list[str]:
    """Those that can be measured in some period: the protected one, and then the largest."""
    sizes = {name: each.sizes[name] for each in groupings for name in each.usable}
    return sorted(sizes, key=lambda name: (name != groupings[-1].protected, -sizes[name]))[
        :MOST_MEASURED_GROUPS
    ]


def _sampling_facts(period: Period, negatives: int) -> Values:
    if period.test is None or period.test.negatives is None:
        return {}
    sampled = period.test.negative_counts
    return {
        "users_short_of_negatives": int((sampled < negatives).sum()),
        "fewest_negatives": int(sampled.min(initial=negatives)),
    }
