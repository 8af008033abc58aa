"""The evidence on the number of domains in an embedding. Its cost does not grow beyond `MAX_SPOTS` spots."""

import warnings
from collections.abc import Iterable
from itertools import combinations

import numpy as np
from scipy.cluster.vq import vq
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from tissuebench.datasets.subsample import subsample_indices

MAX_AUTO_K = 20
MAX_SPOTS = 2000
REPEAT_COUNT = 6
MIN_PENALTY = 0.02  # the fraction of the variance that a further domain must explain
NOISE_PENALTY = 0.25  # divided by the dimensions, because splitting noise explains more in fewer of them


def score_domain_counts(embedding: np.ndarray, extra_k_values: Iterable[int] = ()) -> dict[str, np.ndarray]:
    """Score each K by the variance that k-means explains, minus a penalty for each domain.

    k-means is fitted on `REPEAT_COUNT` random halves of a fixed subsample, and each fit assigns all of the subsample.

    Args:
        embedding: Shape (spots, dimensions), with at least four spots.
        extra_k_values: Values to score besides 2 to `MAX_AUTO_K`. Any K above half of the subsample is omitted.

    Returns:
        Arrays of shape (candidates,): "k_values", ascending; "explained", the mean fraction of the variance; "scores";
        and "stability", the mean ARI between the fits. "k" is the scalar K up to `MAX_AUTO_K` with the highest score.
    """
    x = embedding[subsample_indices(len(embedding), MAX_SPOTS)].astype(np.float64)
    rng = np.random.default_rng(0)
    halves = [x[rng.permutation(len(x))[: len(x) // 2]] for _ in range(REPEAT_COUNT)]
    k_values = np.array([k for k in sorted({*range(2, MAX_AUTO_K + 1), *extra_k_values}) if k <= len(x) // 2])
    explained, stability = np.transpose([_evaluate_partitions(x, halves, k) for k in k_values])
    scores = explained - k_values * max(MIN_PENALTY, NOISE_PENALTY / x.shape[1])
    best_k = k_values[scores[k_values <= MAX_AUTO_K].argmax()]
    return {"k": best_k, "k_values": k_values, "explained": explained, "scores": scores, "stability": stability}


def _evaluate_partitions(x: np.ndarray, halves: list[np.ndarray], k: int) -> tuple[float, float]:
    """Return the mean explained fraction of the variance of `x`, and the mean ARI between the partitions."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer than k distinct points
        models = [KMeans(k, n_init=2, random_state=seed).fit(half) for seed, half in enumerate(halves)]
    partitions, distances = zip(*(vq(x, model.cluster_centers_) for model in models), strict=True)
    explained = 1 - np.square(distances).mean() / (x.var(axis=0).sum() or np.inf)
    return explained, float(np.mean([adjusted_rand_score(*pair) for pair in combinations(partitions, 2)]))
