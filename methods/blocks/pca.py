"""Principal component analysis of a matrix that is densified only a few row blocks at a time."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.linalg import eigh, qr
from scipy.sparse import csr_array

EXACT_MAX_GENES = 2500  # up to this many columns, the covariance matrix is decomposed exactly
LANCZOS_STEPS = 6
BLOCK_ENTRY_COUNT = 2**23  # matrix entries in a row block
MAX_CACHED_BLOCKS = 4  # a matrix with at most this many blocks stays dense between passes
DENSE_MIN_DENSITY = 0.03  # the fraction of non-zeros above which a dense product is faster

BlockFactory = Callable[[], Iterator[Any]]
"""Returns a new iterator over the row blocks of a matrix. It is called once for each pass."""


def compute_moments(x: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Compute the mean and unbiased variance of each column in double precision.

    Args:
        x: Shape (spots, genes).

    Returns:
        The means and the variances, each of shape (genes,).
    """
    spot_count, gene_count = x.shape
    sums = np.zeros(gene_count)
    squared_sums = np.zeros(gene_count)
    for start in range(0, x.nnz, BLOCK_ENTRY_COUNT):
        columns = x.indices[start : start + BLOCK_ENTRY_COUNT]
        values = x.data[start : start + BLOCK_ENTRY_COUNT].astype(np.float64)
        sums += np.bincount(columns, values, gene_count)
        squared_sums += np.bincount(columns, values * values, gene_count)
    return sums / spot_count, _compute_variance(sums, squared_sums, spot_count)


def compute_principal_components(x: csr_array, component_count: int, std: np.ndarray | None = None) -> np.ndarray:
    """Compute the principal component scores of a sparse matrix.

    Args:
        x: Shape (spots, genes). It is centred implicitly.
        component_count: The number of components. It is limited to `min(spots - 1, genes)`.
        std: A divisor for each gene, shape (genes,). By default the genes are not scaled.

    Returns:
        Scores of shape (spots, components).
    """
    spot_count, gene_count = x.shape
    use_dense_blocks = (
        uses_exact_solver(gene_count, component_count) or x.nnz > DENSE_MIN_DENSITY * spot_count * gene_count
    )
    block_size = max(1, BLOCK_ENTRY_COUNT // gene_count)

    @lru_cache(MAX_CACHED_BLOCKS if spot_count <= MAX_CACHED_BLOCKS * block_size else 0)
    def densify_block(start: int) -> np.ndarray:
        return x[start : start + block_size].toarray()

    def iter_blocks() -> Iterator[np.ndarray | csr_array]:
        if use_dense_blocks:
            yield from map(densify_block, range(0, spot_count, block_size))
        else:
            yield x

    mean, _ = compute_moments(x)
    weights = np.ones(gene_count) if std is None else 1 / std
    return compute_blockwise_components(iter_blocks, min(component_count, spot_count - 1), mean, weights)


def compute_standardised_components(iter_blocks: BlockFactory, component_count: int, weights: np.ndarray) -> np.ndarray:
    """Compute the principal component scores of the weighted z-scores of a dense matrix.

    Args:
        iter_blocks: Yields the dense row blocks, each of shape (rows, columns).
        component_count: The number of components. It is limited to `min(rows - 1, columns)`.
        weights: A factor for each column's z-scores, shape (columns,). A constant column is ignored.

    Returns:
        Scores of shape (rows, components), in the order of the blocks.
    """
    row_count = 0
    sums = np.zeros(len(weights))
    squared_sums = np.zeros(len(weights))
    for block in iter_blocks():
        row_count += len(block)
        sums += block.sum(axis=0, dtype=np.float64)
        squared_sums += np.einsum("ij,ij->j", block, block, dtype=np.float64)
    variance = _compute_variance(sums, squared_sums, row_count)
    std = np.sqrt(np.where(variance > 0, variance, np.inf))
    return compute_blockwise_components(
        iter_blocks, min(component_count, row_count - 1), sums / row_count, weights / std
    )


def compute_blockwise_components(
    iter_blocks: BlockFactory, component_count: int, mean: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Compute the principal component scores of `(X - mean) * weights`, given the row blocks of X.

    The solver is exact up to `EXACT_MAX_GENES` columns, and block Lanczos beyond. The sign of each component makes
    its largest loading positive.

    Args:
        iter_blocks: Yields the row blocks of X. Unless `uses_exact_solver`, they may be sparse or linear operators.
        component_count: The number of components. It is limited to the number of columns.
        mean: The column means, shape (columns,).
        weights: A factor for each column, shape (columns,).

    Returns:
        Scores of shape (rows, components), in the order of the blocks.
    """
    column_count = len(mean)
    component_count = min(component_count, column_count)
    mean = mean.astype(np.float32)
    column_weights = weights.astype(np.float32)[:, None]

    def project_block(block: np.ndarray | csr_array, axes: np.ndarray) -> np.ndarray:
        return block @ axes - mean @ axes

    def multiply_scatter(axes: np.ndarray) -> np.ndarray:
        product = np.zeros_like(axes)
        axes = column_weights * axes
        for block in iter_blocks():
            scores = project_block(block, axes)
            product += block.T @ scores - np.outer(mean, scores.sum(axis=0))
        return column_weights * product

    if uses_exact_solver(column_count, component_count):
        scatter = np.zeros((column_count, column_count))  # float64: raw counts exceed the range of float32
        for block in iter_blocks():
            standardised = (block - mean.astype(np.float64)) * column_weights.T
            scatter += standardised.T @ standardised
        axes = _compute_leading_eigenvectors(scatter, component_count)
    else:
        axes = _run_block_lanczos(multiply_scatter, column_count, component_count)
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(component_count)])
    return np.vstack([project_block(block, column_weights * axes) for block in iter_blocks()])


def _compute_variance(sums: np.ndarray, squared_sums: np.ndarray, row_count: int) -> np.ndarray:
    """Return unbiased variances. One that is within rounding error of 0 is exactly 0."""
    squared_deviations = squared_sums - sums**2 / row_count
    return np.where(squared_deviations > 1e-12 * squared_sums, squared_deviations, 0) / max(row_count - 1, 1)


def uses_exact_solver(column_count: int, component_count: int) -> bool:
    """Return whether `compute_blockwise_components` decomposes the covariance exactly, which needs dense blocks."""
    return column_count <= max(EXACT_MAX_GENES, (component_count + 10) * LANCZOS_STEPS)


def _compute_leading_eigenvectors(matrix: np.ndarray, count: int) -> np.ndarray:
    """Return the eigenvectors of the `count` largest eigenvalues as columns, in descending order."""
    _, eigenvectors = eigh(matrix, subset_by_index=(len(matrix) - count, len(matrix) - 1))
    return eigenvectors[:, ::-1].astype(np.float32)


def _run_block_lanczos(operator: Callable[[np.ndarray], np.ndarray], size: int, count: int) -> np.ndarray:
    """Approximate a symmetric operator's leading eigenvectors in a block Krylov space (Musco and Musco 2015)."""
    block_width = max(count + 10, 100)
    basis_size = block_width * LANCZOS_STEPS
    basis = np.empty((size, basis_size), dtype=np.float32, order="F")
    projected_operator = np.zeros((basis_size, basis_size), dtype=np.float32)
    rng = np.random.default_rng(0)
    block = rng.standard_normal((size, block_width), dtype=np.float32)
    for start in range(0, basis_size, block_width):
        end = start + block_width
        previous_basis = basis[:, :start]
        # The Krylov space of a low-rank matrix is soon exhausted. The noise adds directions, and the second pass
        # orthogonalises them.
        block += 1e-6 * block.std(axis=0) * rng.standard_normal((size, block_width), dtype=np.float32)
        for _ in range(2):
            block = qr(block - previous_basis @ (previous_basis.T @ block), mode="economic", check_finite=False)[0]
        basis[:, start:end] = block
        block = operator(block)
        projected_operator[start:end, :end] = block.T @ basis[:, :end]  # eigh reads only the lower triangle
    return basis @ _compute_leading_eigenvectors(projected_operator, count)
