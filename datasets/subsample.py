"""The fixed subsample of spots on which large samples are clustered and scored."""

import numpy as np

METRIC_MAX_SPOTS = 20_000
QUADRATIC_METRIC_MAX_SPOTS = 5_000  # for metrics whose cost is quadratic in the spots


def subsample_indices(count: int, max_count: int) -> np.ndarray:
    """Select the same subsample in every process and for every method.

    Args:
        count: The number of spots.
        max_count: The largest number to select.

    Returns:
        Ascending indices, shape (min(count, max_count),). They depend only on the two arguments.
    """
    return np.sort(np.random.default_rng(0).permutation(count)[:max_count])
