"""Audit top-k lists against a log."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.audit.filing import file_lists
from harness.audit.findings import WHOLE_LOG, Audit
from harness.audit.inspection import inspect_period, inspect_whole_log
from harness.audit.lists import exported_split, read_lists
from harness.audit.placing import place
from harness.data.loading import load_log
from harness.data.log import Log
from harness.errors import InputError, unknown_name
from harness.messages import slow_step
from harness.tasks.ranking.heldout import Period
from harness.tasks.ranking.preparation import prepare_timeline
from harness.tasks.ranking.settings import RankingSettings, separate_reading
from harness.tasks.ranking.timeline import Timeline

PROTOCOLS = ("paper", "strict")
PROTOCOLS_OWN = (
    "protocol",
    "folds",
    "period_share",
    "period",
    "refit",
    "repeats",
    "reads_validation",
    "labeller",
    "windows",
)
"""Settings whose defaults follow from the protocol."""
ENOUGH_HITS = 20
"""Where chance alone gives so many hits, a quarter as many has a probability under 1 in 10,000."""


@slow_step("Auditing the lists")
def audit(
    dataset: Any,
    lists: Any,
    *,
    protocol: str | None = None,
    k: int | None = None,
    settings: Mapping[str, Any] | None = None,
    list_columns: str | None = None,
    list_encoding: str | None = None,
    report: str | Path | None = None,
    out: str | Path | None = None,
    name: str | None = None,
    seed: int = 0,
    sampled_lists: Any = None,
) -> Audit:
    """`protocol` is the split that the lists were made for, or `none` for the whole log. `k` is by default
    the setting of that name.

    `report` is an HTML page to write. With a `name`, the lists are filed as a leaderboard row in `out`.
    """
    reading, chosen = separate_reading(settings or {})
    exported = exported_split(lists)
    if "live" in (protocol, (exported | chosen).get("protocol")):
        raise InputError(
            "An audit judges one list for each user, and live makes one in every step. Pass lists that were "
            "made once, with --protocol strict, paper or none."
        )
    if protocol not in (None, *PROTOCOLS, WHOLE_LOG):
        raise unknown_name("protocol", str(protocol), [*PROTOCOLS, WHOLE_LOG])
    if k is not None and k < 1:
        raise InputError(f"--k must be at least 1, not {k}.")
    if not name and (out is not None or sampled_lists is not None):
        raise InputError("To file the lists as a leaderboard row, give it a label with --name.")
    if name and protocol == WHOLE_LOG:
        raise InputError("A leaderboard row needs held-out events, so pass --protocol strict or paper.")
    log = load_log(dataset, reading)
    read = partial(read_lists, catalogue=log.events["item"], columns=list_columns, encoding=list_encoding)
    entries, notes = read(lists)
    _require_shared_users(entries, log, notes)
    if protocol not in (None, exported.get("protocol")):
        exported = {key: value for key, value in exported.items() if key not in PROTOCOLS_OWN}
    given = exported | chosen | ({"protocol": protocol} if protocol in PROTOCOLS else {})
    split = RankingSettings.parse(given, "the data")
    last = entries[entries["period"] == entries["period"].max()]
    if len(last) < len(entries):
        notes.append(f"The audit is of the last period's lists, those of period {last['period'].iloc[0]}.")

    # Under `strict`, the last period is the same however many come before it.
    resolved, k = split.resolved(log), k or split.k
    timeline = Timeline(log, resolved.model_copy(update={"folds": resolved.folds and 1, "refit": True}))
    result = Audit(log.name, WHOLE_LOG, log.generated, k, last["user"].nunique(), notes=notes)
    result.k = min(k, int(last.groupby("user").size().max()))
    prepared = None
    if protocol != WHOLE_LOG:
        try:
            prepared = prepare_timeline(timeline)
        except InputError as reason:
            if "protocol" in given or name:
                raise
            notes.append(f"There are no held-out events, so the whole log counts as history. {reason}")
    if prepared:
        if "protocol" not in given:
            refuse_hindsight(last, prepared.periods[-1], timeline.item_ids)
            notes.append("The lists are taken to predate the last period. If not, pass --protocol none.")
        inspect_period(result, last, timeline, prepared)
    else:
        inspect_whole_log(result, last, timeline)
    if name:
        sampled = None if sampled_lists is None else read(sampled_lists)[0]
        folds_are_given = "folds" in chosen
        notes += file_lists(out or "runs", name, seed, log, reading, split, entries, sampled, folds_are_given)
    if report is not None:
        from harness.audit.page import write_page

        write_page(result, Path(report).expanduser())
    return result


def _require_shared_users(entries: pd.DataFrame, log: Log, notes: list[str]) -> None:
    users = entries["user"].drop_duplicates()
    unknown = ~users.isin(log.events["user"].unique())
    if unknown.all():
        raise InputError(
            f"No user of the lists is in {log.name}. The lists have ids like {users.iloc[0]!r}, and the log "
            f"like {log.events['user'].iloc[0]!r}. Ids are compared as text."
        )
    if unknown.any():
        example = users[unknown].iloc[0]
        notes.append(
            f"{unknown.sum():,} of the {len(users):,} listed users are not in the log, such as {example!r}."
        )


def refuse_hindsight(entries: pd.DataFrame, period: Period, all_items: np.ndarray) -> None:
    if sign := _hidden_choices(entries, period) or _later_items(entries, period, all_items):
        raise InputError(
            f"These lists seem to be made from the whole log: {sign}. If they are, pass --protocol none. "
            "If they were made without its last period, pass --protocol strict."
        )


def _hidden_choices(entries: pd.DataFrame, period: Period) -> str | None:
    """A system that has seen a user's choices leaves them out, so it does worse than chance."""
    assert period.test is not None
    placed = place(entries, period)
    lists, targets = placed.lists[placed.listed], period.test.targets[placed.listed]
    users, places = np.nonzero(lists >= 0)
    if not len(users):
        return None
    items = lists[users, places]
    hits = targets[users, items].sum()
    # The hits if the lists were dealt out to the users at random.
    by_chance = np.ravel(targets.sum(axis=0))[items].sum() / len(lists)
    if by_chance < ENOUGH_HITS or hits > by_chance / 4:
        return None
    return f"they hold {hits:,.0f} of their users' latest choices, where chance gives {by_chance:,.0f}"


def _later_items(entries: pd.DataFrame, period: Period, all_items: np.ndarray) -> str | None:
    later = entries["item"].isin(all_items) & ~entries["item"].isin(period.training.item_ids)
    if not later.any():
        return None
    return f"they hold items that first appear in its last period, such as {entries['item'][later].iloc[0]!r}"
