"""Sparse products whose index work is done once."""

import warnings
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


class RowIndex:
    """Entries (row, column) grouped by row, keeping their order within a row."""

    def __init__(self, rows: Tensor, columns: Tensor, n_rows: int, *, is_sorted: bool = False) -> None:
        self.order: Tensor | None = None
        if not is_sorted:
            # The sort is a radix sort, so narrow keys are several times faster.
            rows, self.order = rows.to(torch.int16 if n_rows < 2**15 else torch.int32).sort(stable=True)
        self.columns = self.arrange(columns)
        self.starts = torch.searchsorted(rows, torch.arange(n_rows + 1, device=rows.device).to(rows.dtype))

    def arrange(self, values: Tensor) -> Tensor:
        """Per-entry values in this index's order."""
        return values if self.order is None else values.index_select(0, self.order)

    def as_csr(self, arranged_values: Tensor, n_columns: int) -> Tensor:
        shape = (len(self.starts) - 1, n_columns)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # CSR tensors are "in beta"
            return torch.sparse_csr_tensor(
                self.starts,
                self.columns.contiguous(),
                arranged_values.contiguous(),
                shape,
                check_invariants=False,
            )

    def multiply(self, arranged_values: Tensor, dense: Tensor) -> Tensor:
        dense, values = dense.detach().contiguous(), arranged_values.to(dense.dtype)
        # cuSPARSE refuses more entries than the matrix has cells.
        if dense.is_cuda and 0 < len(values) <= (len(self.starts) - 1) * len(dense):
            return self.as_csr(values, len(dense)) @ dense
        # On a CPU this kernel is about three times faster than torch's CSR product.
        return embedding_bag(
            self.columns,
            dense,
            self.starts,
            mode="sum",
            per_sample_weights=values,
            include_last_offset=True,
        )


class SparseMatrix:
    """A constant matrix. `matrix @ dense` is differentiable in `dense`."""

    def __init__(
        self, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int], symmetric: bool = False
    ) -> None:
        self.shape = shape
        self._entries = None if symmetric else (rows, columns, values)
        self._index = RowIndex(rows, columns, shape[0])
        self._values = self._index.arrange(values)

    @cached_property
    def transposed(self) -> "SparseMatrix":
        if self._entries is None:
            return self
        rows, columns, values = self._entries
        return SparseMatrix(columns, rows, values, (self.shape[1], self.shape[0]))

    def __matmul__(self, dense: Tensor) -> Tensor:
        if len(dense) != self.shape[1]:
            raise ValueError(f"Cannot multiply a {self.shape} matrix by one of shape {tuple(dense.shape)}")
        return _Product.apply(self, dense)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: SparseMatrix, dense: Tensor) -> Tensor:
        context.matrix = matrix
        return matrix._index.multiply(matrix._values, dense)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, context.matrix.transposed @ gradient
