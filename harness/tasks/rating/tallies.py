"""Accuracy, AUROC and the equalised-odds gap, on NumPy arrays.

Most are computed from tallies, whose last two axes are (ACTUAL, PREDICTED, HITS) and the class.
Tallies add up, so those of users give those of any grouping or resample of the users.
"""

import numpy as np

from harness.tasks.metric import share

ACTUAL, PREDICTED, HITS = range(3)
_CELLS_PER_BLOCK = 500_000


def tally(
    owners: np.ndarray, n_owners: int, labels: np.ndarray, predictions: np.ndarray, n_classes: int
) -> np.ndarray:
    """The tallies of each owner of the events, be it a user or a group."""
    actual, predicted = owners * n_classes + labels, owners * n_classes + predictions
    counts = [
        np.bincount(cells, minlength=n_owners * n_classes).reshape(n_owners, n_classes)
        for cells in (actual, predicted, actual[labels == predictions])
    ]
    return np.stack(counts, axis=1).astype(np.float64)


def group_tallies(by_user: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each group's tallies under each row of `weights`, which says how often every user counts."""
    members = [groups == group for group in np.unique(groups)]
    return np.stack([np.tensordot(weights[:, each], by_user[each], axes=1) for each in members], axis=1)


def accuracy(by_group: np.ndarray) -> np.ndarray:
    totals = by_group.sum(axis=(-3, -1))
    return share(totals[..., HITS], totals[..., ACTUAL])


def rates(tallies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The true-positive and true-negative rate of each class; NaN where there is no such event."""
    actual, predicted, hits = np.moveaxis(tallies, -2, 0)
    others = actual.sum(axis=-1, keepdims=True) - actual
    return share(hits, actual), share(others - (predicted - hits), others)


def eo_gap(by_group: np.ndarray) -> np.ndarray:
    """SP-AD's Eq. 2 for the two groups that are furthest apart. An undefined rate adds nothing."""
    both = np.stack(rates(by_group))
    largest = np.zeros(by_group.shape[:-3])
    for group in range(1, by_group.shape[-3]):
        gaps = np.nansum(np.abs(both[..., :group, :] - both[..., group, None, :]), axis=0)
        largest = np.maximum(largest, gaps.max(axis=(-2, -1)))
    return largest


def shuffled_gaps(by_user: np.ndarray, groups: np.ndarray, seed: int, count: int) -> np.ndarray:
    """The gap each time that the groups are dealt out to the users at random."""
    random = np.random.default_rng(seed)
    starts = np.unique(np.sort(groups), return_index=True)[1]
    shuffled = [np.add.reduceat(random.permutation(by_user), starts) for _ in range(count)]
    return eo_gap(np.stack(shuffled))


def auroc(
    probabilities: np.ndarray, labels: np.ndarray, users: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """One class against the rest, under each row of user weights, averaged over the classes that occur."""
    areas = np.stack(
        [_area(scores, labels == label, users, weights) for label, scores in enumerate(probabilities.T)]
    )
    # Python's sum adds in one order, however many rows of weights there are.
    return share(np.asarray(sum(np.nan_to_num(areas))), np.isfinite(areas).sum(axis=0))


def _area(scores: np.ndarray, is_positive: np.ndarray, users: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted share of (positive, negative) pairs in the right order, with ties as half."""
    order = np.argsort(scores)
    positives, negatives = order[is_positive[order]], order[~is_positive[order]]
    below = np.searchsorted(scores[negatives], scores[positives], side="left")
    not_above = np.searchsorted(scores[negatives], scores[positives], side="right")
    positive_users, negative_users = users[positives], users[negatives]
    areas = []
    step = max(1, _CELLS_PER_BLOCK // len(scores))
    for start in range(0, len(weights), step):
        block = weights[start : start + step]
        passed = np.zeros((len(block), len(negatives) + 1))
        np.cumsum(block.take(negative_users, axis=1), axis=1, out=passed[:, 1:])
        counts = block.take(positive_users, axis=1)
        wins = (counts * (passed.take(below, axis=1) + passed.take(not_above, axis=1))).sum(axis=1) / 2
        areas.append(share(wins, counts.sum(axis=1) * passed[:, -1]))
    return np.concatenate(areas)
