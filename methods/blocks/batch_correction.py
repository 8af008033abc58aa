"""Batch correction of a joint embedding, by translating each section onto the others.

A translation preserves every distance within a section, so it cannot merge a domain that only some sections have into
another domain of those sections.
"""

import numpy as np
from scipy.spatial.distance import cdist

from tissuebench.datasets.subsample import subsample_indices
from tissuebench.datasets.tissue import iter_group_indices

MATCHED_SPOT_COUNT = 1000  # of a section, and of the reference
NEIGHBOUR_FRACTION = 0.02  # of the other side's spots
MAX_ITERATIONS = 30
CONVERGENCE_TOLERANCE = 0.005  # of the mean distance between mutual neighbours


def align_sections(embedding: np.ndarray, sections: np.ndarray) -> np.ndarray:
    """Add a vector to each section, so that its mutual nearest neighbours with the other sections coincide on average.

    The sections are aligned from the largest to the smallest, each to all those before it. Spots without a counterpart
    have no mutual neighbours (Haghverdi et al. 2018), so unlike the section's mean they do not bias the vector.

    Args:
        embedding: Shape (spots, dimensions).
        sections: The section index of each spot, shape (spots,).

    Returns:
        The corrected embedding, float32, with the same shape. The largest section is unchanged.
    """
    corrected = embedding.astype(np.float32)
    aligned_spots, *remaining_groups = sorted(iter_group_indices(sections), key=len, reverse=True)
    aligned_spots = _subsample_spots(aligned_spots)
    for spots in remaining_groups:
        matched_spots = _subsample_spots(spots)
        corrected[spots] += _estimate_translation(corrected[matched_spots], corrected[_subsample_spots(aligned_spots)])
        aligned_spots = np.r_[aligned_spots, matched_spots]
    return corrected


def _subsample_spots(spots: np.ndarray) -> np.ndarray:
    return spots[subsample_indices(len(spots), MATCHED_SPOT_COUNT)]


def _estimate_translation(points: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Refine two starts, the difference of the means and zero, and return the result with more mutual pairs."""
    mean_difference = reference.mean(axis=0) - points.mean(axis=0)
    results = [_refine_translation(points, reference, start) for start in (mean_difference, 0 * mean_difference)]
    return max(results, key=lambda result: result[1])[0]


def _refine_translation(points: np.ndarray, reference: np.ndarray, translation: np.ndarray) -> tuple[np.ndarray, int]:
    """Run iterative closest point on mutual neighbours. Return the translation, and its number of mutual pairs."""
    for _ in range(MAX_ITERATIONS):
        distances = cdist(points + translation, reference)
        rows, columns = np.nonzero(_mask_nearest(distances, axis=0) & _mask_nearest(distances, axis=1))
        update = (reference[columns] - points[rows]).mean(axis=0) - translation
        translation = translation + update
        if np.linalg.norm(update) <= CONVERGENCE_TOLERANCE * distances[rows, columns].mean():
            break
    return translation, len(rows)


def _mask_nearest(distances: np.ndarray, axis: int) -> np.ndarray:
    """Mark the smallest `NEIGHBOUR_FRACTION` of the `distances` along `axis`, and at least one."""
    rank = int(NEIGHBOUR_FRACTION * distances.shape[axis])
    return distances <= np.partition(distances, rank, axis=axis).take([rank], axis=axis)
