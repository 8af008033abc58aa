"""How well domains are separated in an embedding."""

import numpy as np
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score
from sklearn.utils import gen_batches

from tissuebench.datasets.subsample import QUADRATIC_METRIC_MAX_SPOTS, subsample_indices

BLOCK_ROW_COUNT = 32


def silhouette(embedding: np.ndarray, domains: np.ndarray) -> float:
    """Compute the mean silhouette width (Rousseeuw 1987), on a fixed subsample of at most 5,000 spots.

    Args:
        embedding: Shape (spots, dimensions).
        domains: Domain indices, (spots,).

    Returns:
        A score from −1 to 1, or NaN for a trivial partition.
    """
    indices = subsample_indices(len(domains), QUADRATIC_METRIC_MAX_SPOTS)
    if not is_nontrivial_partition(domains[indices]):
        return np.nan
    return float(compute_silhouette_samples(embedding[indices], domains[indices]).mean())


def compute_silhouette_samples(embedding: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Compute each spot's silhouette width.

    Distances are computed in blocks that fit the CPU cache, which is about three times as fast as scikit-learn.

    Args:
        embedding: Shape (spots, dimensions).
        domains: Domain indices, (spots,), which need not be consecutive.

    Returns:
        The widths, (spots,). A spot that is alone in its domain has 0.
    """
    _, domains, domain_sizes = np.unique(domains, return_inverse=True, return_counts=True)
    centred = embedding - embedding.mean(axis=0, dtype=np.float64)
    spot_indices = np.arange(len(domains))
    # |a − b|² = (−2a, 1, |a|²) · (b, |b|², 1), so one matrix product gives a block of squared distances.
    norm_columns = np.c_[np.vecdot(centred, centred), np.ones(len(centred))]
    left_factor = np.c_[-2 * centred, norm_columns[:, ::-1]]
    right_factor = np.c_[centred, norm_columns][np.argsort(domains, kind="stable")].T.copy()
    domain_starts = np.cumsum(domain_sizes) - domain_sizes
    distance_sums = np.empty((len(centred), len(domain_sizes)))
    for rows in gen_batches(len(centred), BLOCK_ROW_COUNT):
        squared_distances = left_factor[rows] @ right_factor
        distances = np.sqrt(np.abs(squared_distances, out=squared_distances), out=squared_distances)
        distance_sums[rows] = np.add.reduceat(distances, domain_starts, axis=1)
    intra_distances = distance_sums[spot_indices, domains] / np.maximum(domain_sizes[domains] - 1, 1)
    distance_sums[spot_indices, domains] = np.inf
    inter_distances = (distance_sums / domain_sizes).min(axis=1)
    denominators = np.maximum(np.maximum(inter_distances, intra_distances), 1e-300)
    return (domain_sizes[domains] > 1) * (inter_distances - intra_distances) / denominators


def davies_bouldin(embedding: np.ndarray, domains: np.ndarray) -> float:
    """Compute the mean overlap of each domain with its most similar one (Davies and Bouldin 1979).

    Args:
        embedding: Shape (spots, dimensions).
        domains: Domain indices, (spots,).

    Returns:
        A non-negative score, for which lower is better, or NaN for a trivial partition.
    """
    return float(davies_bouldin_score(embedding, domains)) if is_nontrivial_partition(domains) else np.nan


def calinski_harabasz(embedding: np.ndarray, domains: np.ndarray) -> float:
    """Compute the ratio of between-domain to within-domain variance (Calinski and Harabasz 1974).

    Args:
        embedding: Shape (spots, dimensions).
        domains: Domain indices, (spots,).

    Returns:
        The ratio, with each variance divided by its degrees of freedom, or NaN for a trivial partition.
    """
    return float(calinski_harabasz_score(embedding, domains)) if is_nontrivial_partition(domains) else np.nan


def is_nontrivial_partition(domains: np.ndarray) -> bool:
    """Whether `domains`, (spots,), has more than one domain, and fewer domains than spots."""
    return 1 < len(np.unique(domains)) < len(domains)
