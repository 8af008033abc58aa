"""DeepST's input: each spot's expression is augmented with that of similar neighbours, then reduced by PCA."""

import numpy as np
from scipy.sparse import csr_array, eye_array

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.blocks.neighbour_similarity import find_similar_neighbours
from tissuebench.methods.blocks.pca import compute_principal_components
from tissuebench.methods.blocks.preprocessing import compute_scaled_components, log_normalise
from tissuebench.methods.blocks.spatial import build_directed_graph

PANEL_MAX_GENES = 500  # up to this many, expression is correlated without PCA
NEIGHBOUR_COUNT = 3
MIN_DETECTED_SPOTS = 3
HIGHLY_EXPRESSED_FRACTION = 0.05  # of any one spot's total


def build_augmentation_weights(
    tissue: Tissue, component_count: int, use_lattice: bool = False, morphology: np.ndarray | None = None
) -> csr_array:
    """Weight up to three neighbours of each spot by correlation of raw expression × cosine of morphology.

    The authors keep the four largest weights and drop the first. On a lattice that is the spot itself. Among the
    nearest spots it is the most similar neighbour.

    Args:
        tissue: The sample.
        component_count: The principal components in which expression is correlated.
        use_lattice: Whether to take the candidates within the lattice radius, if the sample has array positions.
        morphology: Shape (spots, features), or None.

    Returns:
        Shape (spots, spots). Each row sums to 1, or is empty.
    """
    use_lattice = use_lattice and tissue.grid is not None

    def reduce_expression(x: csr_array) -> np.ndarray:
        return compute_principal_components(x, component_count) if x.shape[1] > PANEL_MAX_GENES else x.toarray()

    dropped_count = 0 if use_lattice else 1
    neighbour_indices, weights = find_similar_neighbours(
        tissue, reduce_expression, use_lattice, morphology, dropped_count + NEIGHBOUR_COUNT
    )
    neighbour_indices = neighbour_indices[:, dropped_count:]
    weights = weights[:, dropped_count:]
    row_sums = weights.sum(axis=1, keepdims=True)
    return build_directed_graph(neighbour_indices, weights / np.where(row_sums > 0, row_sums, 1))


def compute_tutorial_input(
    tissue: Tissue, neighbour_weights: csr_array, augmentation: float, component_count: int
) -> np.ndarray:
    """Compute the input of the 2025 tutorial: augmentation, totals of 1, log1p, z-scores and PCA.

    Args:
        tissue: The sample.
        neighbour_weights: The result of `build_augmentation_weights`.
        augmentation: The factor of the neighbours' weighted mean.
        component_count: The number of components.

    Returns:
        Scores of shape (spots, components).
    """
    x = _augment_expression(tissue, neighbour_weights, augmentation)
    return compute_scaled_components(log_normalise(x, tissue.values, total=1), tissue.values, component_count)


def compute_paper_input(
    tissue: Tissue, neighbour_weights: csr_array, augmentation: float, component_count: int
) -> np.ndarray:
    """Compute the input of the 2022 code, from the arguments of `compute_tutorial_input`.

    It also drops rarely detected genes, and excludes highly expressed ones from the totals.

    Returns:
        Scores of shape (spots, components). For a panel without array positions, the augmented values themselves.
    """
    x = _augment_expression(tissue, neighbour_weights, augmentation)
    if tissue.grid is None and x.shape[1] <= PANEL_MAX_GENES:
        return x.toarray()
    x = x[:, np.bincount(x.indices, minlength=x.shape[1]) >= MIN_DETECTED_SPOTS]
    totals = x.sum(axis=1)
    depth_weights = np.ones(x.shape[1])
    depth_weights[x.indices[x.data > HIGHLY_EXPRESSED_FRACTION * np.repeat(totals, np.diff(x.indptr))]] = 0
    depth = x @ depth_weights
    # In very sparse data nearly every gene is highly expressed in some spot, and the authors' code would divide by 0.
    depth = np.where(depth > 0, depth, totals)
    return compute_scaled_components(log_normalise(x, tissue.values, 1, depth), tissue.values, component_count)


def _augment_expression(tissue: Tissue, neighbour_weights: csr_array, augmentation: float) -> csr_array:
    smoothing = eye_array(tissue.n_spots, dtype=np.float32) + np.float32(augmentation) * neighbour_weights
    x = csr_array(smoothing @ tissue.x)
    x.eliminate_zeros()
    return x
