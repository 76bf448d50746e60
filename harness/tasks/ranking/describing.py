"""Count the facts of a split."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from harness.data.grouping import NO_GROUP, Grouping, all_names
from harness.settings import Values
from harness.tasks.facts import PeriodFacts, RankingFacts
from harness.tasks.ranking.heldout import UNSCORED, HeldOut, Period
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
    tests = [(period.test, period.training) for _, period in tested if period.test]
    evaluated = pd.Index(np.concatenate([test.user_ids(training) for test, training in tests])).unique()
    with_test_event = len(np.unique(timeline.users[is_test]))
    by_last_item = timeline.settings.protocol == "paper" and "part" not in log.events
    not_evaluated = {
        f"under {MIN_EVENTS_TO_EVALUATE} events" if by_last_item else "no test event": (
            len(timeline.user_ids) - with_test_event
        ),
        "test events only with an unseen user or item": with_test_event - len(evaluated),
    }
    left_out_valid, left_out_test = _unscored([periods[0].valid]), _unscored([test for test, _ in tests])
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
            part: counts["new items"] + counts["new users"]
            for part, counts in (("valid", left_out_valid), ("test", left_out_test))
        },
        "left_out_test": left_out_test,
        "keeps_repeats": last.keeps_repeats,
        "k": last.k,
        "evaluated_users": len(evaluated),
        "users_not_evaluated": {reason: int(count) for reason, count in not_evaluated.items() if count},
        "snapshot_events": (
            [] if last.windows is None else np.bincount(last.windows, minlength=last.n_snapshots).tolist()
        ),
        "periods": [_period_facts(timeline, *each) for each in tested],
        **_item_group_facts(timeline, cuts[-1], [period.tested_groups for _, period in tested]),
        **_user_group_facts(timeline, evaluated.to_numpy()),
        **_sampling_facts(periods[-1], timeline.settings.negatives),
    }
    return RankingFacts(**facts)


def _unscored(parts: Sequence[HeldOut | None]) -> dict[str, int]:
    counts = np.sum([part.unscored for part in parts if part and part.unscored], axis=0)
    return dict(zip(UNSCORED, counts.tolist(), strict=True))


def _period_facts(timeline: Timeline, test: np.ndarray, period: Period) -> PeriodFacts:
    part, groupings = period.test, period.tested_groups
    assert part is not None
    facts: Values = {
        "training_events": period.training.n_events,
        "test_events": int(test.sum()),
        "evaluated_users": len(np.unique(part.users)),
        "group_sizes": _most_members(groupings),
    }
    if part.observed is not None:
        facts["steps"] = len(np.unique(part.observed))
    if timeline.times is not None:
        ends = pd.to_datetime(timeline.times[test][[0, -1]], utc=True)
        facts |= {"first_time": ends[0].isoformat(), "last_time": ends[1].isoformat()}
    return PeriodFacts(**facts)


def _most_members(groupings: Sequence[Grouping]) -> dict[str, int]:
    """Each group's largest size in one period's labellings."""
    return {
        name: max(each.sizes[name] for each in groupings) for last in groupings[-1:] for name in last.names
    }


def _item_group_facts(timeline: Timeline, cut: Cut, by_period: Sequence[list[Grouping]]) -> Values:
    sources, known = timeline.groups, [each for groupings in by_period for each in groupings]
    if not known:
        return {"item_groups": None, "group_sizes": {}, "measured_groups": []}
    return {
        "item_groups": all_names(known[::-1]),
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
