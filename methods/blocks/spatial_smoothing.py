"""Weighted sums of expression over spatial neighbours. They are dense, so they are computed in blocks of spots."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.blocks.pca import BLOCK_ENTRY_COUNT
from tissuebench.methods.blocks.spatial import normalise_coordinates


def partition_spots(tissue: Tissue, column_count: int) -> list[np.ndarray]:
    """Partition the spots into spatially compact blocks, so that few neighbours lie outside a spot's block.

    Args:
        tissue: The sample.
        column_count: The dense columns per spot. A block has at most `BLOCK_ENTRY_COUNT` entries.

    Returns:
        The spot indices of each block.
    """
    order = KDTree(np.c_[normalise_coordinates(tissue.coords), 2 * tissue.sections]).indices
    block_size = max(1, BLOCK_ENTRY_COUNT // column_count)
    return np.split(order, range(block_size, len(order), block_size))


def restore_spot_order(blocks: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Reorder `rows`, which follow the concatenated spot indices of `blocks`, by spot index."""
    return rows[np.argsort(np.concatenate(blocks))]


def compute_weighted_sums(weights: csr_array, x: csr_array) -> np.ndarray:
    """Compute `weights @ x`, densifying only the rows of `x` that have a weight.

    Args:
        weights: Shape (rows, spots).
        x: Shape (spots, genes).

    Returns:
        A dense array of shape (rows, genes).
    """
    used_spots, local_indices = np.unique(weights.indices, return_inverse=True)
    shape = (weights.shape[0], len(used_spots))
    compact_weights = csr_array((weights.data, local_indices, weights.indptr), shape, dtype=np.float32)
    return compact_weights @ x[used_spots].toarray()
