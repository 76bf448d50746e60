"""The arrays that a rating model may see, and those that it is judged by."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from harness.errors import ImpossiblePairing


@dataclass(frozen=True)
class Ratings:
    """Events as row numbers of the users and items, and positions in the list of classes."""

    users: np.ndarray
    items: np.ndarray
    labels: np.ndarray

    @cached_property
    def raters(self) -> tuple[np.ndarray, np.ndarray]:
        """The users who occur, and each event's place among them."""
        return np.unique(self.users, return_inverse=True)


@dataclass(frozen=True)
class TrainingData:
    ratings: Ratings
    user_features: csr_array
    item_features: csr_array
    groups: np.ndarray
    """Each user's value of the sensitive attribute, numbered from 0."""
    n_groups: int
    n_classes: int
    n_snapshots: int = 0

    @property
    def n_users(self) -> int:
        return self.user_features.shape[0]

    @property
    def n_items(self) -> int:
        return self.item_features.shape[0]

    @property
    def n_vertices(self) -> int:
        return self.n_users + self.n_items

    @property
    def n_edges(self) -> int:
        return len(self.ratings.users)

    @property
    def evaluation_memory(self) -> int:
        """Bytes for the held-out ratings' probabilities, which are fewer than the training ones."""
        return 30 * self.n_classes * self.n_edges

    def require_snapshots(self) -> None:
        raise ImpossiblePairing("The rating task has no snapshots.")

    def require_fair_groups(self, kind: str) -> None:
        raise ImpossiblePairing("The rating task has no fairness loss to add.")


@dataclass(frozen=True)
class Period:
    training: TrainingData
    valid: Ratings
    test: Ratings
    user_ids: np.ndarray
    item_ids: np.ndarray
    classes: np.ndarray
    """The rating values, in rising order."""
    group_names: tuple[str, ...]
    split_seed: int


def class_name(rating: float) -> str:
    """`4` or `4.5`."""
    return np.format_float_positional(rating + 0.0, trim="-")
