"""Audit top-k lists against a log."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from harness.auditing.exposure import group_exposure, worst_served
from harness.auditing.lists import exported_split, read_lists
from harness.data.groups import GROUP_NAMES, MIN_GROUP_SIZE
from harness.data.loading import load_log
from harness.data.log import Log
from harness.errors import InputError, unknown_name
from harness.tasks.ranking.heldout import PADDING
from harness.tasks.ranking.metrics import LIST_LENGTH, score_lists
from harness.tasks.ranking.prepared import RankingData, prepare, training_data
from harness.tasks.ranking.settings import RankingSettings, separate_reading
from harness.tasks.ranking.split import order_events

WHOLE_LOG = "none"
RECENT_SHARE = 0.2
WORST_COUNT = 10


@dataclass
class Audit:
    dataset: str
    protocol: str
    generated: bool
    k: int
    listed_users: int
    evaluated_users: int = 0
    groups: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Each item group's share of exposure beside its shares of the catalogue and of demand."""
    worst_served: pd.DataFrame = field(default_factory=pd.DataFrame)
    metrics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def shortfall(self, reference: str = "demand") -> float:
        """How far T2H's share of exposure is below its share of `demand` or of the `catalogue`."""
        if self.groups.empty or "T2H" not in set(self.groups["group"]):
            raise InputError(
                f"{self.dataset} has under {MIN_GROUP_SIZE} rising items, so no threshold can be checked."
            )
        return -float(self.groups.set_index("group").loc["T2H", f"{reference}_gap"])


def audit(
    dataset: Any,
    lists: Any,
    *,
    protocol: str | None = None,
    k: int = 20,
    settings: Mapping[str, Any] | None = None,
    list_columns: str | None = None,
) -> Audit:
    """`protocol` is the split that the lists were made for, or `none` for the whole log."""
    if protocol not in (None, "paper", "strict", WHOLE_LOG):
        raise unknown_name("protocol", str(protocol), ["paper", "strict", WHOLE_LOG])
    if k < 1:
        raise InputError(f"--k must be at least 1, not {k}.")
    entries, notes = read_lists(lists, list_columns)
    reading, given = separate_reading(settings or {})
    log = load_log(dataset, reading)
    given = {
        **exported_split(lists),
        **given,
        **({"protocol": protocol} if protocol in ("paper", "strict") else {}),
    }
    split = RankingSettings.parse(given, "the data").resolved(log)

    data = None
    if protocol != WHOLE_LOG:
        try:
            data = prepare(log, split)
        except InputError as reason:
            if "protocol" in given:
                raise
            notes.append(f"There are no held-out events, so the whole log counts as history. {reason}")
    places = entries.groupby("user", sort=False).cumcount()
    k = min(k, int(places.max()) + 1)
    name = data.protocol if data else WHOLE_LOG
    result = Audit(log.name, name, log.generated, k, entries["user"].nunique(), notes=notes)
    _add_exposure(result, entries[places < k], log, split, data)
    if data is not None:
        _add_metrics(result, entries, data)
    return result


def _add_exposure(
    result: Audit, shown: pd.DataFrame, log: Log, split: RankingSettings, data: RankingData | None
) -> None:
    events = order_events(log, split.split_seed)
    if data is None:
        item_ids = pd.Index(events["item"].unique()).astype(str).sort_values()
        rows, user_ids = pd.factorize(events["user"])
        indexed = events.assign(row=rows, column=item_ids.get_indexer(events["item"]))
        codes = training_data(log, split, indexed, len(user_ids), item_ids).groups
    else:
        item_ids, codes = pd.Index(data.item_ids), data.training.groups
    outside = ~shown["item"].isin(item_ids)
    if outside.all():
        raise InputError(
            f"No listed item is in the catalogue of {log.name}. The lists have ids like "
            f"{shown['item'].iloc[0]!r}, and the log like {item_ids[0]!r}. Ids are compared as text."
        )
    if outside.any():
        newer = int(shown.loc[outside, "item"].isin(events["item"]).sum())
        advice = (
            f" {newer:,} of them come after the training period; --protocol none includes those."
            if newer
            else ""
        )
        result.notes.append(
            f"{outside.sum():,} of {len(shown):,} places hold items outside the catalogue.{advice}"
        )
    if codes is None:
        result.notes.append("The log has neither times nor a groups file, so there are no item groups.")
        return
    groups = pd.Series(np.array(GROUP_NAMES)[codes], index=item_ids)
    known = events.loc[events["item"].isin(item_ids), ["user", "item"]].astype(str)
    demand = known.iloc[int(len(known) * (1 - RECENT_SHARE)) :] if log.has_times else known
    result.groups = group_exposure(shown, demand, groups)
    result.worst_served = worst_served(shown, demand, groups, WORST_COUNT)
    if small := [name for name in GROUP_NAMES if (groups == name).sum() < MIN_GROUP_SIZE]:
        result.notes.append(f"Left out, with under {MIN_GROUP_SIZE} items: {', '.join(small)}.")


def _add_metrics(result: Audit, entries: pd.DataFrame, data: RankingData) -> None:
    """As the evaluator ranks a model: without the items that the user has seen or the catalogue lacks."""
    test = data.test
    rows = pd.Index(data.user_ids[test.users]).get_indexer(entries["user"])
    items = pd.Index(data.item_ids).get_indexer(entries["item"])
    listed = np.unique(rows[rows >= 0])
    result.evaluated_users = len(listed)
    if missing := len(test.users) - len(listed):
        result.notes.append(
            f"{missing:,} of the {len(test.users):,} test users have no list and are not scored."
        )
    known = (rows >= 0) & (items >= 0)
    if not known.any():
        return
    depth = np.bincount(rows[rows >= 0]).max()
    rows, items = rows[known], items[known]
    seen = test.masked[rows, items].astype(bool)
    if seen.any():
        result.notes.append(
            f"{seen.sum():,} listed items were already seen by their user, and the metrics skip them."
        )
    rows, items = rows[~seen], items[~seen]
    places = pd.Series(rows).groupby(rows).cumcount().to_numpy()
    lists = np.full((len(test.users), LIST_LENGTH), PADDING)
    kept = places < LIST_LENGTH
    lists[rows[kept], places[kept]] = items[kept]

    unlisted = data.training.n_items - np.diff(test.masked.indptr) - (lists != PADDING).sum(axis=1)
    is_exhaustive = not unlisted[listed].any()
    metrics = score_lists(lists[listed], test.targets[listed], data.training.groups, "full/").metrics
    for name, value in metrics.items():
        cutoff = re.search(r"_(\d+)", name)
        if is_exhaustive or cutoff is None or int(cutoff[1]) <= depth:
            result.metrics[name] = value
    if depth < LIST_LENGTH and not is_exhaustive:
        result.notes.append(
            f"The lists hold up to {depth} items, so longer cut-offs are left out, in rhr and rnd too."
        )
