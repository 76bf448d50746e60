"""Every ranking metric, from top lists alone. Models and audited lists are scored by the same code."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from harness.data.groups import GROUP_NAMES, MIN_GROUP_SIZE, T2H
from harness.tasks.base import Evaluation
from harness.tasks.ranking.heldout import PADDING

CUTOFFS = np.array([1, 5, 10, 15, 20, 40, 60, 80, 100])
LIST_LENGTH = 100
PAGE = 20
"""The cut-off of the group, coverage and concentration metrics."""


def score_lists(
    lists: np.ndarray, targets: csr_array, groups: np.ndarray | None, prefix: str = ""
) -> Evaluation:
    """Score one padded list of item indices a row against that row of `targets`.

    Beside each metric that is a mean over users, the details hold `top_20`, and `hits_20_<group>` and
    `held_<group>`, from which the others can be recomputed.
    """
    lists = np.pad(lists, ((0, 0), (0, LIST_LENGTH - lists.shape[1])), constant_values=PADDING)
    n_items = targets.shape[1]
    hits = _find_hits(lists, targets)
    per_user = accuracy_per_user(hits, np.diff(targets.indptr))
    if groups is not None:
        per_user |= exposure_per_user(lists, groups)
    metrics = {name: float(values.mean()) for name, values in per_user.items()}

    page = lists[:, :PAGE]
    if groups is not None:
        for group, name in usable_groups(groups).items():
            held = targets @ (groups == group).astype(np.int64)
            found = (hits[:, :PAGE] & (groups[page] == group)).sum(axis=1)
            per_user |= {f"hits_{PAGE}_{name}": found, f"held_{name}": held}
            if held.any():
                metrics[f"hr_{PAGE}_{name}"] = float(found.sum() / held.sum())
    exposure = np.bincount(page[page != PADDING], minlength=n_items)
    metrics |= {f"coverage_{PAGE}": float((exposure > 0).mean()), f"gini_{PAGE}": gini(exposure)}

    details = pd.DataFrame({**per_user, f"top_{PAGE}": list(page.astype(np.int32))})
    return Evaluation({prefix + name: value for name, value in metrics.items()}, details.add_prefix(prefix))


def usable_groups(groups: np.ndarray) -> dict[int, str]:
    """The groups that are large enough to measure, with their names as metrics spell them."""
    sizes = np.bincount(groups, minlength=len(GROUP_NAMES))
    return {group: name.lower() for group, name in enumerate(GROUP_NAMES) if sizes[group] >= MIN_GROUP_SIZE}


def accuracy_per_user(hits: np.ndarray, held: np.ndarray) -> dict[str, np.ndarray]:
    discount = 1 / np.log2(np.arange(2, LIST_LENGTH + 2))
    ideal = discount.cumsum()
    found, gain = _totals_at_cutoffs(hits), _totals_at_cutoffs(hits * discount)
    values = {}
    for column, k in enumerate(CUTOFFS):
        values[f"hr_{k}"] = found[:, column] / held
        values[f"prec_{k}"] = found[:, column] / k
        values[f"ndcg_{k}"] = gain[:, column] / ideal[np.minimum(held, k) - 1]
    return values


def exposure_per_user(lists: np.ndarray, groups: np.ndarray) -> dict[str, np.ndarray]:
    """How each list divides its places among the groups. `lists` has `LIST_LENGTH` columns."""
    listed = np.append(groups, PADDING).astype(np.int8)[lists]
    lengths = (lists != PADDING).sum(axis=1)
    page_lengths = lengths.clip(1, PAGE)
    usable = usable_groups(groups)
    values = {
        f"exposure_{PAGE}_{name}": (listed[:, :PAGE] == group).sum(axis=1) / page_lengths
        for group, name in usable.items()
    }
    if T2H in usable:
        share = (groups == T2H).mean()
        deviation = np.abs(_totals_at_cutoffs(listed == T2H) / CUTOFFS - share)
        reached = lengths.clip(1)[:, None] >= CUTOFFS
        for name, weights in (("rhr", reached), ("rnd", reached / np.log2(CUTOFFS + 1))):
            values[name] = (deviation * weights).sum(axis=1) / (max(share, 1 - share) * weights.sum(axis=1))
        values[f"t2h_gap_{PAGE}"] = values[f"exposure_{PAGE}_t2h"] - share
        values["t2h_top1"] = (listed[:, 0] == T2H).astype(float)
    return values


def gini(exposure: np.ndarray) -> float:
    """0 when every item is shown equally often, and near 1 when one item gets every place."""
    size = len(exposure)
    signed_ranks = 2 * np.arange(1, size + 1) - size - 1
    return float(signed_ranks @ np.sort(exposure) / (size * max(exposure.sum(), 1)))


def _totals_at_cutoffs(values: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, np.append(0, CUTOFFS[:-1]), axis=1, dtype=float).cumsum(axis=1)


def _find_hits(lists: np.ndarray, targets: csr_array) -> np.ndarray:
    rows = np.repeat(np.arange(len(lists)), lists.shape[1])
    return targets[rows, lists.clip(0).ravel()].reshape(lists.shape).astype(bool) & (lists != PADDING)
