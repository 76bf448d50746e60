"""Label items by how their degree evolves over the training snapshots."""

import numpy as np

GROUP_NAMES = ("FaT", "T2H", "SfH")
FAT, T2H, SFH = range(3)
MIN_GROUP_SIZE = 5
"""A smaller group cannot support a loss or a gap."""


def head_items(degrees: np.ndarray, ratio: float, tie_keys: np.ndarray) -> np.ndarray:
    """A mask of the top `ratio` of items by degree. An item of degree 0 is never in it."""
    head = np.zeros(len(degrees), dtype=bool)
    head[np.lexsort((tie_keys, -degrees))[: int(len(degrees) * ratio + 1e-9)]] = True
    return head & (degrees > 0)


def slope_groups(series: np.ndarray, head_ratio: float, rho: int, tie_keys: np.ndarray) -> np.ndarray:
    """FairDGE's Algorithm 1, with the head ranked by the first snapshot."""
    rising = series.argmax(axis=1) - series.argmin(axis=1) > rho
    return np.select([head_items(series[:, 0], head_ratio, tie_keys), rising], [SFH, T2H], FAT)


def threshold_groups(series: np.ndarray, theta: int) -> np.ndarray:
    """FairDGE's Section 3: SfH starts at `theta` or above, and T2H gets there later."""
    return np.select([series[:, 0] >= theta, series.max(axis=1) >= theta], [SFH, T2H], FAT)


def group_sizes(groups: np.ndarray) -> dict[str, int]:
    return dict(zip(GROUP_NAMES, np.bincount(groups, minlength=3).tolist(), strict=True))
