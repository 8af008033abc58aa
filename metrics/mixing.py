"""How well the sections of a joint fit mix in its embedding. Noise mixes perfectly, so read these beside the ARI."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from tissuebench.datasets.subsample import QUADRATIC_METRIC_MAX_SPOTS, subsample_indices
from tissuebench.datasets.tissue import iter_group_indices
from tissuebench.metrics.separation import compute_silhouette_samples, is_nontrivial_partition

PERPLEXITY = 30
BISECTION_STEPS = 30


def ilisi(embedding: np.ndarray, sections: np.ndarray, labels: np.ndarray) -> float:
    """Compute the median effective number of sections around a spot (Korsunsky et al. 2019), scaled as in scIB.

    The median is over a fixed subsample of 5,000 spots, whose neighbours are searched among all spots.

    Args:
        embedding: Shape (spots, dimensions).
        sections: Section indices, (spots,).
        labels: Unused. All integration metrics have the same parameters.

    Returns:
        A score from 0, for separate sections, to 1, for mixed ones.
    """
    search = NearestNeighbors(n_neighbors=min(3 * PERPLEXITY, len(sections))).fit(embedding)
    query_indices = subsample_indices(len(sections), QUADRATIC_METRIC_MAX_SPOTS)
    distances, neighbour_indices = search.kneighbors(embedding[query_indices])
    weights = _compute_kernel_weights(distances[:, 1:])  # the first neighbour is the spot itself
    neighbour_sections = sections[neighbour_indices[:, 1:]]
    unique_sections = np.unique(sections)
    simpson_index = sum((weights * (neighbour_sections == section)).sum(axis=1) ** 2 for section in unique_sections)
    return float((np.median(1 / simpson_index) - 1) / (len(unique_sections) - 1))


def batch_silhouette(embedding: np.ndarray, sections: np.ndarray, labels: np.ndarray) -> float:
    """Compute the mean of 1 − |silhouette width by section| within each class (Luecken et al. 2022).

    It uses a fixed subsample of 5,000 spots.

    Args:
        embedding: Shape (spots, dimensions).
        sections: Section indices, (spots,).
        labels: Class indices, (spots,), with −1 for an unlabelled spot. If none is labelled, all form one class.

    Returns:
        The mean over the classes, from 0, for separate sections, to 1, or NaN if no class spans two sections.
    """
    indices = subsample_indices(len(sections), QUADRATIC_METRIC_MAX_SPOTS)
    if (labels >= 0).any():
        indices = indices[labels[indices] >= 0]
    class_scores = []
    for group_indices in iter_group_indices(labels[indices]):
        members = indices[group_indices]
        if is_nontrivial_partition(sections[members]):
            class_scores.append(1 - np.abs(compute_silhouette_samples(embedding[members], sections[members])).mean())
    return float(np.mean(class_scores)) if class_scores else np.nan


def _compute_kernel_weights(distances: np.ndarray) -> np.ndarray:
    """Return weights with `PERPLEXITY` in each row of the sorted `distances`, by bisecting the kernel's log rate."""
    distances = (distances - distances[:, :1]) / np.maximum(distances[:, -1:] - distances[:, :1], 1e-30)
    lower_bounds = np.full((len(distances), 1), -10.0)
    upper_bounds = np.full((len(distances), 1), 20.0)
    for _ in range(BISECTION_STEPS):
        log_rates = (lower_bounds + upper_bounds) / 2
        energies = np.exp(log_rates) * distances
        normalisers = np.exp(-energies).sum(axis=1, keepdims=True)
        weights = np.exp(-energies) / normalisers
        entropies = np.log(normalisers) + (weights * energies).sum(axis=1, keepdims=True)
        is_too_wide = entropies > np.log(PERPLEXITY)
        lower_bounds = np.where(is_too_wide, log_rates, lower_bounds)
        upper_bounds = np.where(is_too_wide, upper_bounds, log_rates)
    return weights
