"""Products with a constant matrix, and a linear decoder's mean squared error without its (spots, genes) output."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, issparse
from torch import Tensor, nn

from tissuebench.methods.blocks.nn.edge_ops import multiply_csr_dense

DENSE_MIN_DENSITY = 0.3  # the fraction of non-zeros above which a dense product is faster
TILE_ROW_COUNT = 1024  # of the dense factor
TILE_COLUMN_COUNT = 64  # of the dense factor
MIN_ENTRIES_PER_BAND_ROW = 32  # on average; with fewer, summing the bands costs more than tiling saves
MIN_TILED_SIZE = 256  # rows and columns; a smaller matrix reuses a tile too little to pay for its copy
GRAM_BLOCK_SIZE = 128


class ConstantMatrix:
    """A sparse or dense float32 matrix without a gradient.

    `matrix @ x` is differentiable in x, and deterministic on a GPU.

    Attributes:
        matrix: The SciPy or NumPy array.
        device: The torch device of the products.
        shape: (rows, columns).
        squared_norm: The squared Frobenius norm.
        is_dense: Whether products use `dense_tensor`.
    """

    def __init__(self, matrix: csr_array | np.ndarray, device: str = "cpu") -> None:
        self.matrix: Any = matrix.astype(np.float32, copy=False)
        self.device = device
        self.shape = matrix.shape
        entries: Any = self.matrix.data if issparse(self.matrix) else self.matrix.ravel()
        self.squared_norm = float(np.einsum("i,i->", entries, entries, dtype=np.float64))
        self.is_dense = len(entries) > DENSE_MIN_DENSITY * self.shape[0] * self.shape[1]

    def __matmul__(self, x: Tensor) -> Tensor:
        return _Product.apply(self, x)

    def multiply(self, x: Tensor) -> Tensor:
        """Return A x for `x` of shape (columns, channels). Use `@` where a gradient is needed."""
        return self.dense_tensor @ x if self.is_dense else self._tiled.multiply(x)

    def multiply_transposed(self, x: Tensor) -> Tensor:
        """Return Aᵀ x for `x` of shape (rows, channels). It is not differentiable in general."""
        return self.dense_tensor.T @ x if self.is_dense else self._tiled_transpose.multiply(x)

    @cached_property
    def dense_tensor(self) -> Tensor:
        """The matrix as a dense tensor on the device."""
        return torch.as_tensor(self.matrix.toarray() if issparse(self.matrix) else self.matrix, device=self.device)

    @cached_property
    def column_means(self) -> Tensor:
        """The mean of each column, shape (columns,)."""
        return self.dense_tensor.mean(0)

    @cached_property
    def _tiled(self) -> "_TiledMatrix":
        # One band is enough: a few genes hold most entries, and their rows of the dense factor stay cached.
        return _TiledMatrix(self.matrix, self.device, max_band_width=self.shape[1])

    @cached_property
    def _tiled_transpose(self) -> "_TiledMatrix":
        return _TiledMatrix(self.matrix.T.tocsr(), self.device, max_band_width=TILE_ROW_COUNT)


class _TiledMatrix:
    """A sparse matrix split into bands of columns, so that the tile of x that a band reads stays in the CPU cache.

    The bands are stacked vertically in one CSR matrix. On a GPU there is a single band and a single tile.
    """

    def __init__(self, matrix: csr_array, device: str, max_band_width: int) -> None:
        self.row_count, column_count = matrix.shape
        self.band_count = 1
        self.tile_width: int | None = None
        if device == "cpu" and min(matrix.shape) >= MIN_TILED_SIZE:
            max_band_count = matrix.nnz // (MIN_ENTRIES_PER_BAND_ROW * self.row_count)
            self.band_count = max(1, min(math.ceil(column_count / max_band_width), max_band_count))
            self.tile_width = TILE_COLUMN_COUNT
        band_width = math.ceil(column_count / self.band_count)
        entries = matrix.tocoo()
        stacked_rows = entries.col // band_width * self.row_count + entries.row
        stacked_shape = (self.band_count * self.row_count, column_count)
        stacked = csr_array((entries.data, (stacked_rows, entries.col)), stacked_shape)
        self.indices = torch.as_tensor(stacked.indices, device=device)
        self.indptr = torch.as_tensor(stacked.indptr, device=device)
        self.values = torch.as_tensor(stacked.data, device=device)

    def multiply(self, x: Tensor) -> Tensor:
        tile_width = self.tile_width or x.shape[1]
        if self.band_count == 1 and x.shape[1] <= tile_width:
            return self._multiply_stacked(x)
        product = x.new_empty(self.row_count, x.shape[1])
        for x_columns, out in zip(x.split(tile_width, dim=1), product.split(tile_width, dim=1), strict=True):
            torch.sum(self._multiply_stacked(x_columns).unflatten(0, (self.band_count, -1)), 0, out=out)
        return product

    def _multiply_stacked(self, x: Tensor) -> Tensor:
        return multiply_csr_dense(self.indices, self.indptr, self.values, x)


def compute_linear_mse(x: ConstantMatrix, hidden: Tensor, weight: Tensor, projected: Tensor | None = None) -> Tensor:
    """Compute the mean of (H Wᵀ − X)² from ⟨HᵀH, WᵀW⟩ − 2⟨H, XW⟩ + ‖X‖².

    Args:
        x: The target X, shape (spots, genes).
        hidden: H, shape (spots, channels).
        weight: W, shape (genes, channels).
        projected: XW, if the caller has already computed it.

    Returns:
        A scalar that is differentiable in `hidden` and `weight`.
    """
    if x.shape[1] <= hidden.shape[1]:  # the output is then no larger than H
        return (hidden @ weight.T - x.dense_tensor).square().mean()
    projected = x.multiply(weight.detach()) if projected is None else projected.detach()
    return _LinearMSE.apply(x, hidden, weight, projected)


def compute_affine_mse(x: ConstantMatrix, hidden: Tensor, layer: nn.Linear) -> Tensor:
    """Compute the mean of (layer(H) − X)² as `compute_linear_mse` does. The bias term needs only column means."""
    mean_residual = layer.weight @ hidden.mean(0) - x.column_means
    return compute_linear_mse(x, hidden, layer.weight) + (layer.bias * (layer.bias + 2 * mean_residual)).mean()


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: ConstantMatrix, x: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix.multiply(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix.multiply_transposed(grad)


class _LinearMSE(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: ConstantMatrix, hidden: Tensor, weight: Tensor, projected: Tensor) -> Tensor:
        ctx.x = x
        ctx.entry_count = x.shape[0] * x.shape[1]
        hidden_gram = _compute_gram_matrix(hidden)
        weight_gram = _compute_gram_matrix(weight)
        ctx.save_for_backward(hidden, weight, projected, hidden_gram, weight_gram)
        squared_error = (hidden_gram * weight_gram).sum() - 2 * hidden.ravel().dot(projected.ravel()) + x.squared_norm
        return squared_error / ctx.entry_count

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor, None]:
        hidden, weight, projected, hidden_gram, weight_gram = ctx.saved_tensors
        scale = grad * (2 / ctx.entry_count)
        hidden_grad = torch.addmm(projected, hidden, weight_gram, beta=-1)
        weight_grad = ctx.x.multiply_transposed(hidden).addmm_(weight, hidden_gram, beta=-1)
        return None, hidden_grad.mul_(scale), weight_grad.mul_(scale), None


def _compute_gram_matrix(x: Tensor) -> Tensor:
    """Return xᵀx, computing only the blocks on and above the diagonal."""
    gram = x.new_empty(x.shape[1], x.shape[1])
    for start in range(0, x.shape[1], GRAM_BLOCK_SIZE):
        end = start + GRAM_BLOCK_SIZE
        block_row = x[:, start:end].T @ x[:, start:]
        gram[start:end, start:] = block_row
        gram[start:, start:end] = block_row.T
    return gram
