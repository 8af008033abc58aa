"""A method-independent space in which domains can be compared without labels, and their score in it."""

import numpy as np

from tissuebench.datasets.tissue import iter_group_indices

RANK_TOLERANCE = 1e-5  # relative to the largest singular value


def compute_spatial_factors(components: np.ndarray, neighbour_means: np.ndarray, sections: np.ndarray) -> np.ndarray:
    """Extract the spatially autocorrelated part of expression.

    The factors are the maximum autocorrelation factors (Switzer and Green 1984) of `neighbour_means`. Each is weighted
    by its Moran's I, which removes noise. Each section is centred, which removes a batch effect.

    Args:
        components: The principal components of each spot, (spots, components).
        neighbour_means: The mean of the components over each spot's spatial neighbours, (spots, components).
        sections: Section indices, (spots,).

    Returns:
        The factors as float32, (spots, rank of `components`).
    """
    components = components.astype(float)
    neighbour_means = neighbour_means.astype(float)
    for indices in iter_group_indices(sections):
        section_mean = components[indices].mean(axis=0)
        components[indices] -= section_mean
        neighbour_means[indices] -= section_mean
    whitened, singular_values, axes = np.linalg.svd(components, full_matrices=False)
    rank_mask = singular_values > RANK_TOLERANCE * singular_values[0]
    whitened_means = neighbour_means @ axes[rank_mask].T / singular_values[rank_mask]
    lagged_covariance = whitened[:, rank_mask].T @ whitened_means
    morans_i, loadings = np.linalg.eigh((lagged_covariance + lagged_covariance.T) / 2)
    return (whitened_means @ loadings * np.maximum(morans_i, 0) * np.sqrt(len(components))).astype(np.float32)


def coherence(space: np.ndarray, domains: np.ndarray) -> float:
    """Compute the fraction of the variance in `space` that lies between domains.

    Args:
        space: The result of `compute_spatial_factors`, (spots, factors).
        domains: Domain indices, (spots,).

    Returns:
        A score from 0 to 1, which grows with the number of domains, or NaN if `space` is constant.
    """
    centred = space - space.mean(axis=0, dtype=np.float64)
    domain_sizes = np.maximum(np.bincount(domains), 1)
    between_squares = sum((np.bincount(domains, factor) ** 2 / domain_sizes).sum() for factor in centred.T)
    total_squares = (centred**2).sum()
    return float(between_squares / total_squares) if total_squares else np.nan
