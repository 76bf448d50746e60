"""Ridge regression of items on items, exact for a small catalogue and truncated for a large one."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field
from scipy.linalg.lapack import spotrf, spotri
from scipy.sparse import csr_array, vstack

from harness.errors import Diverged
from harness.layers.item_item import largest_entries, products, row_blocks
from harness.settings import Settings

MOST_HEAD_ITEMS, NEIGHBOURS = 6000, 200
TILE = 256


class RidgeConfig(Settings):
    ridge: float = Field(default=500.0, ge=1, le=1e9)
    """λ, the L2 penalty on the weights. It also keeps the inversion stable in float32."""
    dense_items: int = Field(default=25_000, ge=1, le=100_000)
    """The largest catalogue that is solved exactly, in 4 bytes for each pair of items."""


@dataclass(frozen=True)
class TruncatedWeights:
    """A dense block among the head items, and the largest weights of every other pair."""

    head: np.ndarray
    dense: np.ndarray
    sparse: csr_array

    def __rmatmul__(self, history: csr_array) -> np.ndarray:
        scores = (history @ self.sparse).toarray()
        scores[:, self.head] = scores.take(self.head, axis=1) + history[:, self.head] @ self.dense
        return scores


def ridge_weights(
    config: RidgeConfig, sources: csr_array, targets: csr_array | None = None
) -> "np.ndarray | TruncatedWeights":
    """B with `sources` @ B close to `targets`. Without targets, each item is regressed on the others."""
    n_items = sources.shape[1]
    if n_items <= config.dense_items:
        return _solve(_inverse(sources, config.ridge), sources, targets)

    sizes = sources.power(2).sum(axis=0)
    head = np.sort(np.argsort(-sizes, kind="stable")[: min(config.dense_items, MOST_HEAD_ITEMS)])
    is_head = np.isin(np.arange(n_items), head)
    inverse, blocks = _inverse(sources[:, head], config.ridge), []
    # A tail item has so few users beside λ that its overlap with the others can be left out of the inverse.
    tail_inverse = torch.from_numpy(~is_head / (sizes + config.ridge)).float()
    for rows, shared in products(sources if targets is None else targets, sources):
        if targets is None:
            shared.diagonal(rows.start).zero_()
        weights, tail_targets = shared * tail_inverse, np.flatnonzero(~is_head[rows])
        with_head = largest_entries(shared[:, head][tail_targets], NEIGHBOURS)
        weights.numpy()[np.ix_(tail_targets, head)] = with_head @ inverse
        blocks.append(largest_entries(weights, NEIGHBOURS))
    dense = _solve(inverse, sources[:, head], None if targets is None else targets[:, head])
    return TruncatedWeights(head, dense, vstack(blocks).T.tocsr())


def largest_weights(weights: "np.ndarray | TruncatedWeights", count: int) -> csr_array:
    """So many from each item, and only positive ones."""
    if isinstance(weights, np.ndarray):
        blocks = (torch.from_numpy(weights[rows].clip(min=0)) for rows in row_blocks(*weights.shape))
        return vstack([largest_entries(block, count) for block in blocks]).tocsr()
    head, shape = largest_weights(weights.dense, count).tocoo(), weights.sparse.shape
    places = weights.head[head.row].astype(np.int32), weights.head[head.col].astype(np.int32)
    both = (weights.sparse + csr_array((head.data, places), shape)).maximum(0)
    for row in np.flatnonzero(np.diff(both.indptr) > count):
        values = both.data[both.indptr[row] : both.indptr[row + 1]]
        values[values.argpartition(-count)[:-count]] = 0
    both.eliminate_zeros()
    return both


def ridge_memory(config: RidgeConfig, n_items: int) -> int:
    if n_items <= config.dense_items:
        return 5 * n_items**2
    return 5 * min(config.dense_items, MOST_HEAD_ITEMS) ** 2 + 30 * NEIGHBOURS * n_items


def _inverse(sources: csr_array, ridge: float) -> np.ndarray:
    """(XᵀX + λI)⁻¹, in the memory of one such matrix."""
    size = sources.shape[1]
    matrix = np.empty((size, size), dtype=np.float32)
    by_item = sources.T.tocsr()
    for rows in row_blocks(size, size):  # As `products`, but without a copy of each block.
        (by_item[rows] @ sources).toarray(out=matrix[rows])
    np.fill_diagonal(matrix, matrix.diagonal() + ridge)
    # LAPACK works in place on the column-major view, which holds the same symmetric matrix.
    _, failed = spotrf(matrix.T, overwrite_a=True, clean=False)
    if failed or spotri(matrix.T, overwrite_c=True)[1]:
        raise Diverged(f"the item matrix cannot be inverted at ridge={ridge:g}. Raise it")
    for start in range(0, size, TILE):  # It fills the lower half only.
        end = start + TILE
        matrix[start:end, end:] = matrix[end:, start:end].T
        corner = matrix[start:end, start:end]
        corner[:] = np.tril(corner) + np.tril(corner, -1).T
    return matrix


def _solve(inverse: np.ndarray, sources: csr_array, targets: csr_array | None) -> np.ndarray:
    """The weights, in the inverse's place."""
    if targets is None:
        inverse /= -inverse.diagonal()
        np.fill_diagonal(inverse, 0)
        return inverse
    shared = sources.T @ targets
    for rows in row_blocks(*inverse.shape):
        inverse[rows] = inverse[rows] @ shared
    return inverse
