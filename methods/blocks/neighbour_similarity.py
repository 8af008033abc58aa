"""Similarity of spatial neighbours in expression and morphology, by which stLearn and DeepST weight their smoothing."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import gen_batches

from tissuebench.datasets.tissue import Tissue, iter_group_indices
from tissuebench.methods.blocks.spatial import compute_neighbour_distances, nearest

CANDIDATE_COUNT = 30
LATTICE_CANDIDATE_COUNT = 40  # before the radius is applied
COSINE_BATCH_SIZE = 32  # spots whose candidates fit in a CPU cache


def find_similar_neighbours(
    tissue: Tissue,
    reduce_expression: Callable[[csr_array], np.ndarray],
    use_lattice: bool,
    morphology: np.ndarray | None,
    neighbour_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the most similar other spots among each spot's spatial neighbours.

    The weight of a pair is the Pearson correlation of their reduced expression, times the cosine similarity of their
    morphology features. Each factor is clipped at 0.

    Args:
        tissue: The sample.
        reduce_expression: Maps one section's expression matrix to a dense array with a row for each spot.
        use_lattice: Whether the candidates are the spots within the lattice radius, instead of the 30 nearest.
        morphology: Shape (spots, features). It is ignored if it is None or has no columns.
        neighbour_count: The number of neighbours to return.

    Returns:
        Spot indices and their weights, each of shape (spots, neighbour_count), by descending weight.
    """
    candidates = nearest(tissue.coords, tissue.sections, LATTICE_CANDIDATE_COUNT if use_lattice else CANDIDATE_COUNT)
    weights = np.zeros(candidates.shape, dtype=np.float32)
    for spots in iter_group_indices(tissue.sections):
        profiles = reduce_expression(tissue.x[spots])
        local_candidates = np.searchsorted(spots, candidates[spots])
        correlations = _compute_cosines(profiles - profiles.mean(axis=1, keepdims=True), local_candidates)
        weights[spots] = np.maximum(correlations, 0)
        if use_lattice and tissue.grid is not None:
            coords = tissue.coords[spots]
            radius = _compute_lattice_radius(coords, tissue.grid[spots])
            weights[spots] *= compute_neighbour_distances(coords, local_candidates) < radius
    if morphology is not None and morphology.size:
        weights *= np.maximum(_compute_cosines(morphology, candidates), 0)
    weights[candidates == np.arange(len(candidates))[:, None]] = 0
    top_columns = np.argsort(-weights, axis=1, kind="stable")[:, :neighbour_count]
    return np.take_along_axis(candidates, top_columns, axis=1), np.take_along_axis(weights, top_columns, axis=1)


def _compute_cosines(x: np.ndarray, neighbour_indices: np.ndarray) -> np.ndarray:
    """Return the cosine similarity of each row i of `x` to the rows `neighbour_indices[i]`."""
    batches = gen_batches(len(x), COSINE_BATCH_SIZE)
    products = np.vstack([np.matvec(x[neighbour_indices[rows]], x[rows]) for rows in batches])
    norms = np.sqrt(np.vecdot(x, x))
    return products / np.maximum(norms[:, None] * norms[neighbour_indices], 1e-30)


def _compute_lattice_radius(coords: np.ndarray, grid: np.ndarray) -> float:
    """Return 3u on Visium's lattice and 1.5u on a square one, where u² = (row step)² + (column step)²."""
    step_vectors = np.linalg.lstsq(grid - grid.mean(axis=0), coords - coords.mean(axis=0))[0]
    is_hexagonal = np.ptp(grid.sum(axis=1) % 2) == 0
    return float(np.linalg.norm(step_vectors)) * (3 if is_hexagonal else 1.5) * (1 - 1e-9)
