"""Audit top-k lists against a log."""

from collections.abc import Mapping
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.audit.filing import file_lists
from harness.audit.findings import END, WHOLE_LOG, Audit, span_of, span_text
from harness.audit.gate import Gate
from harness.audit.inspection import inspect_period, inspect_whole_log
from harness.audit.lists import exported_split, read_lists
from harness.audit.page import write_page
from harness.data.loading import load_log
from harness.data.log import Log
from harness.data.spec import date_nanoseconds, last_nanosecond
from harness.errors import InputError, unknown_name
from harness.messages import slow_step
from harness.tasks.ranking.settings import RankingSettings, separate_reading
from harness.tasks.ranking.split import Cut, cut_events, whole_log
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


@slow_step("Auditing the lists")
def audit(
    dataset: Any,
    lists: Any,
    *,
    as_of: str | date | None = None,
    until: str | date | None = None,
    protocol: str | None = None,
    k: int | None = None,
    max_shortfall: float | None = None,
    max_gap: float | None = None,
    against: str = "demand",
    system: str | None = None,
    settings: Mapping[str, Any] | None = None,
    list_columns: str | None = None,
    list_encoding: str | None = None,
    report: str | Path | None = None,
    out: str | Path | None = None,
    name: str | None = None,
    seed: int = 0,
    sampled_lists: Any = None,
) -> Audit:
    """Say when the lists were made: `as_of` a date or `"end"`, or for the split of a `protocol`.

    With a threshold, the result has `passed` and `failures`. `report` is an HTML page to write. With a
    `name`, the lists are filed as a leaderboard row in `out`.
    """
    gate = Gate(max_shortfall, max_gap, against)
    reading, chosen = separate_reading(settings or {})
    exported = exported_split(lists)
    protocol = (protocol or chosen.pop("protocol", "")).lower() or None
    window = _window(as_of, until, protocol)
    if as_of is not None:
        protocol = "strict" if window else WHOLE_LOG
    if protocol not in (None, exported.get("protocol")):
        exported = {key: value for key, value in exported.items() if key not in PROTOCOLS_OWN}
    protocol = protocol or exported.get("protocol") or ("strict" if name else None)
    if protocol == "live":
        raise InputError(
            "An audit judges one list for each user, and live makes one in every step. Pass lists that were "
            "made once, with --as-of DATE."
        )
    if protocol not in (None, *PROTOCOLS, WHOLE_LOG):
        raise unknown_name("protocol", str(protocol), [*PROTOCOLS, WHOLE_LOG])
    if k is not None and k < 1:
        raise InputError(f"--k must be at least 1, not {k}.")
    if not name and (out is not None or sampled_lists is not None):
        raise InputError("To file the lists as a leaderboard row, give it a label with --name.")
    if name and (window or protocol == WHOLE_LOG):
        raise InputError(
            "A leaderboard row is judged on its table's split, so pass --protocol strict or paper. To only "
            "name the system, use --system in place of --name."
        )
    log = load_log(dataset, reading)
    read = partial(read_lists, catalogue=log.events["item"], columns=list_columns, encoding=list_encoding)
    entries, notes = read(lists)
    require_shared_users(entries, log, notes)
    split = RankingSettings.parse(
        exported | chosen | ({"protocol": protocol} if protocol in PROTOCOLS else {}), "the data"
    )
    last = entries[entries["period"] == entries["period"].max()]
    if len(last) < len(entries):
        notes.append(f"The audit is of the last period's lists, those of period {last['period'].iloc[0]}.")

    # Under `strict`, the last period is the same however many come before it.
    resolved = split.resolved(log)
    timeline = Timeline(log, resolved.model_copy(update={"folds": resolved.folds and 1, "refit": True}))
    if protocol is None:
        raise _ask_when(timeline)
    result = new_audit(timeline, last, k or split.k, notes)
    result.system = system or name or ("the system" if isinstance(lists, pd.DataFrame) else Path(lists).name)
    if window:
        cut = _cut_at(timeline, *window, notes)
    else:
        cut = None if protocol == WHOLE_LOG else cut_events(log.name, timeline.events, timeline.settings)[-1]
    if cut is None:
        inspect_whole_log(result, last, timeline)
    elif not cut.train.any():
        raise InputError(f"{log.name} has no event before the lists were made. {_extent(timeline)}")
    else:
        inspect_period(result, last, timeline, cut)
    gate.judge(result)
    if name:
        sampled = None if sampled_lists is None else read(sampled_lists)[0]
        folds_are_given = "folds" in chosen
        notes += file_lists(out or "runs", name, seed, log, reading, split, entries, sampled, folds_are_given)
    if report is not None:
        write_page(result, Path(report).expanduser())
    return result


def new_audit(timeline: Timeline, entries: pd.DataFrame, k: int, notes: list[str]) -> Audit:
    log, lengths = timeline.log, entries.groupby("user").size()
    return Audit(log.name, WHOLE_LOG, log.generated, min(k, int(lengths.max())), len(lengths), notes=notes)


def _window(as_of: object, until: object, protocol: str | None) -> tuple[int, int | None] | None:
    """The first and the last nanosecond of the judged events, if the lists were made on a date."""
    is_dated = as_of is not None and str(as_of).lower() != END
    if as_of is not None and protocol not in (None, None if is_dated else WHOLE_LOG):
        raise InputError("--as-of and --protocol both say when the lists were made. Keep one.")
    if not is_dated:
        if until is not None:
            raise InputError("--until ends the events that follow the lists, so it needs --as-of DATE.")
        return None
    try:
        first = date_nanoseconds(str(as_of).strip())
        last = None if until is None else last_nanosecond(str(until).strip())
    except ValueError as problem:
        given = " and ".join(repr(str(each)) for each in (as_of, until) if each is not None)
        raise InputError(f"Cannot read {given}: {problem}.") from None
    if last is not None and last < first:
        raise InputError(f"--until {until} is before --as-of {as_of}.")
    return first, last


def _cut_at(timeline: Timeline, first: int, last: int | None, notes: list[str]) -> Cut | None:
    """None if the log has ended by then."""
    if (times := timeline.times) is None:
        raise InputError(f"{timeline.log.name} has no times, so pass --as-of end or --protocol paper.")
    is_earlier = times < first
    if is_earlier.all() and last is None:
        notes.append(
            f"No event follows the lists' date, so they count as made at the end. {_extent(timeline)}"
        )
        return None
    is_judged = ~is_earlier if last is None else ~is_earlier & (times <= last)
    if not is_judged.any():
        raise InputError(f"{timeline.log.name} has no event between those dates. {_extent(timeline)}")
    last_from = whole_log(timeline.events[is_earlier], timeline.settings).last_from
    return Cut(is_earlier, None, is_judged, last_from, first, None if last is None else last + 1)


def _ask_when(timeline: Timeline) -> InputError:
    dated = "" if timeline.times is None else "--as-of DATE if they were made then and the log goes on, "
    return InputError(
        f"Say when the lists were made. {_extent(timeline)} Pass --as-of end if they were made from all of "
        f"it, {dated}or the --protocol of the export for which they were made."
    )


def _extent(timeline: Timeline) -> str:
    span = span_of(timeline.times, np.ones(len(timeline.events), dtype=bool))
    return f"The log runs from {span_text(span)}." if span else "The log has no times."


def require_shared_users(entries: pd.DataFrame, log: Log, notes: list[str]) -> None:
    users = entries["user"].drop_duplicates().astype(str)
    unknown = ~users.isin(log.events["user"].unique())
    if log.shared_vertices:
        unknown &= ~users.isin(log.events["item"].unique())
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
