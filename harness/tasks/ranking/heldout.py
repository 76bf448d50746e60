"""Held-out events, what is masked when they are ranked, and their sampled candidates."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

PADDING = -1


@dataclass(frozen=True)
class HeldOut:
    """One row for each evaluated user."""

    users: np.ndarray
    targets: csr_array
    masked: csr_array
    candidates: np.ndarray | None
    """The targets and the sampled negatives, padded; None when only full ranking is used."""


def hold_out(targets: csr_array, masked: csr_array, negatives: int | None, seed: list[int]) -> HeldOut:
    """From two users-by-items matrices. Negatives are in neither."""
    users = np.flatnonzero(np.diff(targets.indptr))
    targets, masked = targets[users], masked[users]
    candidates = None if negatives is None else _sample_candidates(targets, masked, negatives, seed)
    return HeldOut(users, targets, masked, candidates)


def _sample_candidates(targets: csr_array, masked: csr_array, negatives: int, seed: list[int]) -> np.ndarray:
    random = np.random.default_rng(seed)
    touched = (targets + masked).sorted_indices()
    n_users, n_items = targets.shape
    width = min(n_items, negatives + np.diff(targets.indptr).max(initial=0))
    candidates = np.full((n_users, width), PADDING, dtype=np.int32)
    for row in range(n_users):
        known = touched.indices[touched.indptr[row] : touched.indptr[row + 1]]
        free = n_items - len(known)
        ranks = random.choice(free, min(negatives, free), replace=False)
        # The r-th untouched item is r plus the number of touched items that come before it.
        sampled = ranks + np.searchsorted(known - np.arange(len(known)), ranks, side="right")
        chosen = np.concatenate([targets.indices[targets.indptr[row] : targets.indptr[row + 1]], sampled])
        candidates[row, : len(chosen)] = chosen
    return candidates
