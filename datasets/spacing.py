"""The typical distance between the spots of a section."""

import numpy as np
from scipy.spatial import KDTree

from tissuebench.datasets.subsample import QUADRATIC_METRIC_MAX_SPOTS, subsample_indices


def estimate_spacing(points: np.ndarray, neighbour_rank: int) -> float:
    """Return the median distance from a point to its neighbour of that rank, from 1, or 1 if that distance is 0.

    Args:
        points: Shape (spots, dimensions). The median is taken over a fixed subsample of them.
        neighbour_rank: It is limited to the number of other points.
    """
    queries = points[subsample_indices(len(points), QUADRATIC_METRIC_MAX_SPOTS)]
    distances, _ = KDTree(points).query(queries, [min(neighbour_rank + 1, len(points))])
    return float(np.median(distances)) or 1.0
