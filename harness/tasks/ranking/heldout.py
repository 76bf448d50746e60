"""One fit's data: what it trains on, and the held-out events that it is judged by."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from harness.tasks.ranking.training_data import TrainingData

PADDING = -1
"""An empty place in a list."""
UNKNOWN = -2
"""A place that another system gave to an item outside the catalogue."""
LIST_LENGTH = 100
SAMPLED, FULL = "sampled/", "full/"
"""The scopes of a list: among sampled candidates, or over the whole catalogue."""


@dataclass(frozen=True)
class HeldOut:
    """One row for each evaluated user."""

    users: np.ndarray
    targets: csr_array
    masked: csr_array
    candidates: np.ndarray | None
    """The targets and the sampled negatives in the catalogue's order, padded. None under full ranking."""


@dataclass(frozen=True)
class Period:
    training: TrainingData
    valid: HeldOut | None
    test: HeldOut | None
    split_seed: int


def seeded_keys(ids: pd.Series | pd.DataFrame, seed: int) -> np.ndarray:
    """A random uint64 for each row that depends on its text and the seed alone."""
    return pd.util.hash_pandas_object(ids, index=False, hash_key=f"{seed:016d}").to_numpy()
