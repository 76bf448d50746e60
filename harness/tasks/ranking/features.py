"""A side table as numbers, for a ranking model that asks for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from harness.errors import unknown_name


@dataclass(frozen=True)
class FeatureTable:
    """Encoded over the whole table, so that it does not depend on who has events."""

    ids: np.ndarray
    matrix: csr_array
    """One row an id, and a last one for an id that the table lacks."""
    columns: np.ndarray
    """For each column of the matrix, the column of the table that it comes from."""

    def rows(self, ids: np.ndarray, columns: Sequence[str]) -> np.ndarray:
        known = list(dict.fromkeys(self.columns))
        for name in columns:
            if name not in known:
                raise unknown_name("feature column", name, known)
        places = [place for name in columns or known for place in np.flatnonzero(self.columns == name)]
        return self.matrix[pd.Index(self.ids).get_indexer(ids)][:, places].toarray()


@dataclass(frozen=True)
class Features:
    users: FeatureTable | None
    items: FeatureTable | None
