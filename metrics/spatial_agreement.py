"""The spatially aware adjusted Rand index."""

import numpy as np
from scipy.special import factorial

from tissuebench.datasets.subsample import METRIC_MAX_SPOTS, subsample_indices
from tissuebench.datasets.tissue import iter_group_indices

MAX_DISAGREEMENT_CREDIT = 0.8  # the authors' α
SERIES_TERM_COUNT = 10  # for each axis; the error of a kernel value is under 1e-9


def spari(labels: np.ndarray, domains: np.ndarray, coords: np.ndarray, sections: np.ndarray) -> float:
    """Compute the spatially aware adjusted Rand index (Yan, Feng and Luo 2025), in time linear in the spots.

    As in the Rand index, a pair of spots on which the partitions agree scores 1. At the distance d, a pair that the
    domains wrongly join scores α exp(−d²), and one that they wrongly separate scores α (1 − exp(−d²)). A pair from two
    sections has no distance, and its disagreement scores 0. Above `METRIC_MAX_SPOTS`, the fixed subsample is scored.

    Args:
        labels: Class indices, (spots,), with −1 for a spot that is not scored.
        domains: Domain indices, (spots,).
        coords: Coordinates, (spots, 2 or 3). Each axis of a section's scored spots is scaled to a range of 1.
        sections: Section indices, (spots,).

    Returns:
        1 for identical partitions, and about 0 if both are random. Random domains score below 0 against contiguous
        classes. NaN for fewer than two scored spots.
    """
    indices = np.flatnonzero(labels >= 0)
    indices = indices[subsample_indices(len(indices), METRIC_MAX_SPOTS)]
    if len(indices) < 2:
        return np.nan
    class_indices, domain_indices = (np.unique(groups[indices], return_inverse=True)[1] for groups in (labels, domains))
    cell_indices = np.unique(class_indices * len(indices) + domain_indices, return_inverse=True)[1]
    # Each sum below has an element for the pairs of: any group, one class, one domain, one class and one domain.
    partitions = [np.zeros_like(class_indices), class_indices, domain_indices, cell_indices]
    pair_count, class_pairs, domain_pairs, cell_pairs = map(_count_pairs, partitions)
    join_credits = np.zeros(len(partitions))
    split_credits = np.zeros(len(partitions))
    for members in iter_group_indices(sections[indices]):
        features = _compute_kernel_features(coords[indices[members]])
        for index, groups in enumerate(partitions):
            kernel_sum = _sum_kernel(features, groups[members])
            join_credits[index] += MAX_DISAGREEMENT_CREDIT * kernel_sum
            split_credits[index] += MAX_DISAGREEMENT_CREDIT * (_count_pairs(groups[members]) - kernel_sum)

    false_joins = domain_pairs - cell_pairs - (join_credits[2] - join_credits[3])
    false_splits = class_pairs - cell_pairs - (split_credits[1] - split_credits[3])
    class_fraction = class_pairs / pair_count
    domain_fraction = domain_pairs / pair_count
    expected_joins = (1 - class_fraction) * domain_fraction * (pair_count - join_credits[0])
    expected_splits = class_fraction * (1 - domain_fraction) * (pair_count - split_credits[0])
    expected_loss = expected_joins + expected_splits
    return float(1 - (false_joins + false_splits) / expected_loss) if expected_loss else 1.0


def _count_pairs(groups: np.ndarray) -> int:
    sizes = np.bincount(groups)
    return int((sizes * (sizes - 1)).sum() // 2)


def _compute_kernel_features(coords: np.ndarray) -> np.ndarray:
    """Return (axes, spots, terms), whose inner products on one axis are exp(−(x − y)²), by the series of exp(2xy)."""
    coords = coords.astype(float)
    extents = np.ptp(coords, axis=0)
    scaled_coords = ((coords - coords.min(axis=0)) / np.where(extents > 0, extents, 1) - 0.5).T
    exponents = np.arange(SERIES_TERM_COUNT)
    powers = np.vander(scaled_coords.ravel(), SERIES_TERM_COUNT, increasing=True).reshape(*scaled_coords.shape, -1)
    return np.exp(-(scaled_coords**2))[..., None] * powers * np.sqrt(2.0**exponents / factorial(exponents))


def _sum_kernel(features: np.ndarray, groups: np.ndarray) -> float:
    """Sum exp(−d²) over the pairs of spots that are in one group."""
    total = 0.0
    for members in iter_group_indices(groups):
        first_axis, products, *other_axes = features[:, members]
        for axis in other_axes:
            products = (products[:, :, None] * axis[:, None, :]).reshape(len(members), -1)
        total += (np.square(first_axis.T @ products).sum() - len(members)) / 2
    return total
