"""Outliers of an embedding, which would otherwise take the components of a Gaussian mixture."""

import numpy as np
from scipy.special import chdtri

TAIL_PROBABILITY = 1e-3  # of a Gaussian, beyond the radius to which spots are clipped
CLIPPING_ITERATION_COUNT = 8
CLUSTER_RADIUS_FACTOR = 1.5  # times the median distance of a cluster, so that nearly all its spots are inside


def compute_whitening_matrix(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the projection onto the principal axes that gives unit variances. Constant directions are dropped.

    Args:
        centred: Shape (spots, d), with column means of 0.

    Returns:
        The matrix, shape (d, rank), and the variance along each axis, shape (rank,).
    """
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    varying_mask = variances > 1e-10 * variances.max()
    return axes[:, varying_mask] / np.sqrt(variances[varying_mask]), variances[varying_mask]


class OutlierClipper:
    """Moves distant spots towards the centre, to a fixed Mahalanobis distance.

    The centre and the covariance are those of the clipped spots, found by iteration, as in Huber's M-estimator.
    A rare domain is distant too, but its spots stay together, and apart from the others.

    Args:
        x: The spots to fit on, shape (spots, d), float64. They must not all be equal.
    """

    def __init__(self, x: np.ndarray) -> None:
        clipped = x
        for _ in range(CLIPPING_ITERATION_COUNT):
            self._centre = clipped.mean(axis=0)
            self._whitening, variances = compute_whitening_matrix(clipped - self._centre)
            self._radius = np.sqrt(chdtri(len(variances), TAIL_PROBABILITY))
            clipped = self.clip_spots(x)

    def clip_spots(self, x: np.ndarray) -> np.ndarray:
        """Return `x`, shape (spots, d), with each spot beyond the radius moved onto it."""
        distances = self._compute_distances(x)[:, None]
        return self._centre + (x - self._centre) * (self._radius / np.maximum(distances, self._radius))

    def include_clusters(self, x: np.ndarray, clusters: np.ndarray) -> bool:
        """Raise the radius to include any of `clusters` that lies mostly beyond it, and return whether one does."""
        distances = self._compute_distances(x)
        max_distance = max(np.median(distances[clusters == cluster]) for cluster in np.unique(clusters))
        if max_distance <= self._radius:
            return False
        self._radius = CLUSTER_RADIUS_FACTOR * max_distance
        return True

    def _compute_distances(self, x: np.ndarray) -> np.ndarray:
        return np.linalg.norm((x - self._centre) @ self._whitening, axis=1)
