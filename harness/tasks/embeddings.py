"""A model's embeddings as tables to keep."""

import numpy as np
import pandas as pd
from torch import Tensor


def embedding_tables(
    embeddings: tuple[Tensor, Tensor] | None, user_ids: np.ndarray, item_ids: np.ndarray
) -> dict[str, pd.DataFrame]:
    """By output name, with the original ids. A model without embeddings has none."""
    if embeddings is None:
        return {}
    tables = {}
    for side, ids, vectors in zip(("user", "item"), (user_ids, item_ids), embeddings, strict=True):
        table = pd.DataFrame(vectors.numpy(force=True).copy()).add_prefix("dim_")
        table.insert(0, side, ids)
        tables[f"{side}_embeddings"] = table
    return tables
