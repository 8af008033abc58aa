"""k-means clustering, and DeepST's choice of K from its partitions."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import calinski_harabasz_score

from tissuebench.datasets.subsample import subsample_indices
from tissuebench.methods.blocks.clustering.subsample import CLUSTERING_MAX_SPOTS

MAX_DOMAIN_COUNT = 20
MIN_POINTS_PER_DOMAIN = 5


def cluster_kmeans(embedding: np.ndarray, k: int, seed: int, start_count: int = 10) -> np.ndarray:
    """Cluster with k-means, fitted on at most `CLUSTERING_MAX_SPOTS` spots.

    Args:
        embedding: Shape (spots, dimensions).
        k: The number of clusters.
        seed: Seeds the initialisations.
        start_count: The number of k-means++ initialisations. The one with the lowest inertia is kept.

    Returns:
        The nearest centre of each spot, shape (spots,).
    """
    subsample = subsample_indices(len(embedding), CLUSTERING_MAX_SPOTS)
    return KMeans(k, n_init=start_count, random_state=seed).fit(embedding[subsample]).predict(embedding)


def compute_centroids(embedding: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Return the mean of each non-empty cluster, shape (clusters, dimensions), by ascending cluster number."""
    return np.stack([embedding[clusters == cluster].mean(axis=0) for cluster in np.unique(clusters)])


def choose_k(embedding: np.ndarray, seed: int) -> int:
    """Choose the number of domains whose k-means partition has the highest Calinski–Harabasz score.

    Args:
        embedding: Shape (spots, dimensions). At most `CLUSTERING_MAX_SPOTS` spots are used.
        seed: Seeds k-means.

    Returns:
        A K from 2 to 20. Above 2, it is at most a fifth of the number of distinct points.
    """
    x = embedding[subsample_indices(len(embedding), CLUSTERING_MAX_SPOTS)]
    max_k = min(MAX_DOMAIN_COUNT, len(np.unique(x, axis=0)) // MIN_POINTS_PER_DOMAIN)

    def score_partition(k: int) -> float:
        return calinski_harabasz_score(x, cluster_kmeans(x, k, seed, start_count=3))

    return max(range(2, max_k + 1), key=score_partition, default=2)
