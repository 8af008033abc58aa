"""Agreement between the partitions that a method finds with different seeds."""

from collections.abc import Sequence

import numpy as np

from tissuebench.datasets.subsample import METRIC_MAX_SPOTS, subsample_indices

MAX_SEED_OFFSET = 5


def stability(partitions: Sequence[np.ndarray]) -> np.ndarray:
    """Compute each partition's mean ARI with the others, on a fixed subsample of at most 20,000 spots.

    Of more than 11 partitions, each is compared only with the 5 before it and the 5 after it, cyclically.

    Args:
        partitions: The domain indices, (spots,), of each seed.

    Returns:
        The means, (partitions,). A single partition has NaN.
    """
    partition_count = len(partitions)
    if partition_count < 2:
        return np.full(partition_count, np.nan)
    indices = subsample_indices(len(partitions[0]), METRIC_MAX_SPOTS)
    codes = [np.unique(np.asarray(partition)[indices], return_inverse=True)[1] for partition in partitions]
    scores = np.full((partition_count, partition_count), np.nan)
    for first in range(partition_count):
        for offset in range(1, min(MAX_SEED_OFFSET, partition_count - 1) + 1):
            second = (first + offset) % partition_count
            if np.isnan(scores[first, second]):
                scores[first, second] = _compute_ari(codes[first], codes[second])
                scores[second, first] = scores[first, second]
    return np.nanmean(scores, axis=1)


def _compute_ari(first: np.ndarray, second: np.ndarray) -> float:
    """Equal to `agreement.ari` for domain indices, without scikit-learn's validation, which takes most of its time."""
    pair_counts = np.unique(first * (second.max() + 1) + second, return_counts=True)[1]
    both, in_first, in_second, total = (
        int(np.sum(counts * (counts - 1)))
        for counts in (pair_counts, np.bincount(first), np.bincount(second), len(first))
    )
    denominator = total * (in_first + in_second) - 2 * in_first * in_second
    return 2 * (total * both - in_first * in_second) / denominator if denominator else 1.0
