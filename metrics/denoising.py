"""stMVC's denoising (Zuo et al. 2022), and how well it confines marker genes to their classes."""

import numpy as np
from scipy.sparse import csr_array

MARKERS_PER_CLASS = 5


def denoise_values(values: np.ndarray, graph: csr_array) -> np.ndarray:
    """Average values over each spot and its neighbours.

    Args:
        values: A dense array, (spots, genes).
        graph: The result of `build_neighbour_graph`, (spots, spots). Its distances are ignored.

    Returns:
        The means, (spots, genes).
    """
    adjacency = csr_array((np.ones(graph.nnz, dtype=np.float32), graph.indices, graph.indptr), shape=graph.shape)
    return (values + adjacency @ values) / (1 + np.diff(graph.indptr))[:, None]


def compute_gini_index(class_means: np.ndarray) -> np.ndarray:
    """Compute the Gini index of each gene over the classes.

    Args:
        class_means: Non-negative values, (classes, genes).

    Returns:
        The indices, (genes,): 0 if all classes are equal, and (classes − 1) / classes if only one is non-zero.
    """
    class_count = len(class_means)
    rank_weights = 2 * np.arange(class_count) + 1 - class_count
    return rank_weights @ np.sort(class_means, axis=0) / (class_count * class_means.sum(axis=0))


def marker_gini(counts: csr_array, labels: np.ndarray, graph: csr_array) -> float:
    """Measure how specific marker genes are to their classes after denoising (Zuo et al. 2022).

    The markers are chosen from `labels` and the raw `counts`, so they are the same for every method.

    Args:
        counts: Raw counts, (spots, genes).
        labels: Class indices, (spots,), with −1 for an unlabelled spot.
        graph: The result of `build_neighbour_graph` on the method's embedding.

    Returns:
        The mean Gini index of the markers' denoised fraction of the counts, or NaN for fewer than two classes.
    """
    classes, class_sizes = np.unique(labels[labels >= 0], return_counts=True)
    if len(classes) < 2:
        return np.nan
    class_weights = (labels == classes[:, None]) / class_sizes[:, None]
    depths = counts.sum(axis=1)[:, None]
    marker_indices = _select_markers(counts, np.maximum(depths[:, 0], 1), class_weights)
    denoised_counts = denoise_values(counts[:, marker_indices].toarray(), graph)
    fractions = denoised_counts / np.maximum(denoise_values(depths, graph), 1e-9)
    return float(compute_gini_index(class_weights @ fractions).mean())


def _select_markers(counts: csr_array, depths: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
    """Return the indices of the genes whose mean fraction in a class has the highest z-score over the classes."""
    class_means = class_weights / depths @ counts
    class_mean_squares = class_weights / depths**2 @ counts.power(2)
    variances = class_mean_squares.mean(axis=0) - class_means.mean(axis=0) ** 2
    variable_indices = np.flatnonzero(variances > 0)
    z_scores = (class_means - class_means.mean(axis=0))[:, variable_indices] / np.sqrt(variances[variable_indices])
    return variable_indices[np.unique(np.argsort(-z_scores, axis=1, kind="stable")[:, :MARKERS_PER_CLASS])]
