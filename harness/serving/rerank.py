"""Apply a re-ranker to another system's scored candidates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from harness.audit.audit import require_shared_users
from harness.audit.forecast import unforeseeable
from harness.audit.lists import read_lists
from harness.errors import InputError
from harness.messages import note, slow_step
from harness.methods.lookup import find_method
from harness.plan.assignments import assign, require_used
from harness.run.training import seeded
from harness.serving.lists import check_target, list_frame, make_lists, write_lists
from harness.serving.whole_log import WholeLog, users_code
from harness.tasks.ranking.evaluation import tie_keys
from harness.tasks.ranking.heldout import PADDING
from harness.tasks.ranking.histories import ranges
from harness.tasks.ranking.lists import DISCOUNT
from harness.tasks.ranking.reranker import EXCLUDED, Candidates
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView

CANDIDATES_PER_BLOCK = 200_000
NEGLIGIBLE = 0.01
"""Of the weighted exposure."""


@slow_step("Re-ranking the lists")
def rerank(
    dataset: Any,
    lists: Any,
    reranker: str | type = "calibrate",
    *,
    k: int | None = None,
    to: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    list_columns: str | None = None,
    list_encoding: str | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """The `user`, `item` and `rank` of each user's top k among their candidates in `lists`.

    The frame's `attrs["exposure"]` has each item group's demand, and its weighted exposure before and after.
    """
    # A model that has no settings carries the re-ranker's.
    method = find_method(
        "popularity", reranker=reranker.lstrip("+") if isinstance(reranker, str) else reranker
    )
    require_used(settings or {}, [method])
    assigned = assign(method, [settings or {}])
    method = method.with_settings(assigned.model)
    path = check_target(to, [dataset, lists])

    whole = WholeLog.read(dataset, assigned, k)
    check_target(to, whole.log.files)
    features, log = whole.features_for(method), whole.log
    entries, notes = read_lists(lists, log.events["item"], list_columns, list_encoding)
    require_shared_users(entries, log, notes)
    given = Given.of(entries, whole, notes)
    training, users = given.training, given.listed
    with users_code(method) as loaded, seeded(seed):
        built = loaded.build_reranker(RankingView(training, features=features))
        after = make_lists(given.candidates_of, users, built, training)

    result = list_frame(training.user_ids[users], after, training.item_ids)
    result.attrs["exposure"] = _exposure(given, after, whole, notes)
    for remark in notes:
        note(remark)
    if path:
        write_lists(result, path)
    return result


@dataclass(frozen=True)
class Given:
    """The candidates, best first, with each user's together."""

    training: TrainingData
    items: np.ndarray
    scores: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    """These two are by user."""
    listed: np.ndarray
    """The users who have any, in the file's order."""
    active: np.ndarray
    """Those of them who chose something in the log's last period, or else all of them."""

    @classmethod
    def of(cls, entries: pd.DataFrame, whole: WholeLog, notes: list[str]) -> "Given":
        if entries["period"].nunique() > 1:
            raise InputError("The lists are for several periods. Give one list for each user.")
        if not entries["item"].isin(whole.training.item_ids).any():
            raise InputError(
                f"No candidate is an item of the log. They have ids like {entries['item'].iloc[0]!r}, and "
                f"the log like {whole.training.item_ids[0]!r}. Ids are compared as text."
            )
        user_ids, item_ids = (entries[role].cat.remove_unused_categories().cat for role in ("user", "item"))
        new_items = item_ids.categories.difference(whole.training.item_ids)
        training = whole.with_newcomers(user_ids.categories.difference(whole.training.user_ids), new_items)
        if len(new_items):
            notes.append(
                f"{len(new_items):,} of the candidate items are not in the log, such as {new_items[0]!r}. "
                "They form a group of their own, which has no forecast."
            )
        users = pd.Index(training.user_ids).get_indexer(user_ids.categories)[user_ids.codes]
        items = pd.Index(training.item_ids).get_indexer(item_ids.categories)[item_ids.codes]
        order = user_ids.codes.to_numpy().argsort(stable=True)
        users, items, scores = users[order], items[order], entries["score"].to_numpy()[order]

        firsts = np.flatnonzero(np.diff(users, prepend=-1))
        starts, lengths = np.zeros(training.n_users, int), np.bincount(users, minlength=training.n_users)
        starts[users[firsts]] = firsts
        places = np.arange(len(users)) - starts[users]
        if np.isfinite(scores).all() and (np.diff(scores)[places[1:] > 0] <= 0).all():
            # Tied items keep their order.
            scores = scores - places * 1e-13 * (np.abs(scores).max() or 1)
        else:
            notes.append("The lists' order stands in for their scores.")
            scores = -np.log1p(places)
        listed = users[firsts]
        active = np.intersect1d(listed, whole.active_users)
        return cls(training, items, scores, starts, lengths, listed, active if len(active) else listed)

    def candidates_of(self, users: Tensor) -> Iterator[Candidates]:
        """An active user stands in for one who has none."""
        rows = np.asarray(users)
        rows = np.where(self.lengths[rows] > 0, rows, np.random.default_rng(0).choice(self.active, len(rows)))
        rows, keys = rows[(-self.lengths[rows]).argsort(stable=True)], tie_keys(self.training, 0)
        while len(rows):
            width = self.lengths[rows[0]]
            block, rows = np.split(rows, [max(1, CANDIDATES_PER_BLOCK // width)])
            items, scores = self.first(block, width), np.full((len(block), width), EXCLUDED)
            scores[items != PADDING] = self.scores[ranges(self.starts[block], self.lengths[block])]
            own, columns, values = map(torch.from_numpy, (block, items.clip(min=0), scores))
            yield Candidates(own, columns, values, keys._replace(users=keys.users[block]))

    def first(self, users: np.ndarray, count: int) -> np.ndarray:
        """These users' best items, padded."""
        items, lengths = np.full((len(users), count), PADDING), self.lengths[users].clip(max=count)
        items[np.arange(count) < lengths[:, None]] = self.items[ranges(self.starts[users], lengths)]
        return items


def _exposure(given: Given, after: np.ndarray, whole: WholeLog, notes: list[str]) -> list[dict[str, Any]]:
    """One line a group, over the active users, as an audit has it."""
    training, timeline = given.training, whole.timeline
    if (groups := training.item_groups) is None:
        return []
    assert whole.training.item_groups is not None
    unknown = unforeseeable(
        timeline, whole.cut, whole.training.item_groups, timeline.earlier_demand(whole.cut)
    )
    before = given.first(given.active, training.k)
    weights = DISCOUNT[: training.k] * (before != PADDING)
    weights /= weights.sum(axis=1, keepdims=True) * len(given.active)
    after = after[pd.Index(given.listed).get_indexer(given.active)]
    shares = [
        np.bincount(groups.codes[lists].ravel(), (weights * (lists != PADDING)).ravel(), len(groups.names))
        for lists in (before, after)
    ]
    lengths = given.lengths[given.active]
    owners = np.arange(len(lengths)).repeat(lengths)
    codes = groups.codes[given.items[ranges(given.starts[given.active], lengths)]]
    lines = []
    for code, name in enumerate(groups.names):
        if name not in groups.usable:
            continue
        counts = np.bincount(owners[codes == code], minlength=len(lengths))
        most = float(weights[np.arange(training.k) < counts[:, None]].sum())
        is_known = training.expected_demand is not None and name in whole.training.item_groups.names
        is_known = is_known and not {name, groups.protected} & unknown.keys()
        demand = float(np.asarray(training.expected_demand)[code]) if is_known else None
        line = {"group": name, "title": groups.title(name), "demand": demand, "most": most}
        lines.append(line | {"before": float(shares[0][code]), "after": float(shares[1][code])})
        if demand is not None and most < demand - NEGLIGIBLE:
            notes.append(
                f"The candidates hold too few {groups.word(name)} items to close the gap. With all of them "
                f"first, they would get {most:.0%} of the weighted exposure for {demand:.0%} of the demand. "
                "Give more candidates for each user, or have the system score those items too."
            )
    notes += [
        f"The demand for the {groups.word(name)} items is unknown: {why}." for name, why in unknown.items()
    ]
    if groups.protected and groups.protected not in groups.usable:
        notes.append(f"The log has too few {groups.word(groups.protected)} items to protect.")
    return lines
