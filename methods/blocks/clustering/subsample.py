"""Clustering of a large embedding on a fixed subsample of its spots, which keeps the cost linear."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate

import numpy as np

from tissuebench.datasets.subsample import subsample_indices
from tissuebench.methods.blocks.clustering.hnsw import search_hnsw

CLUSTERING_MAX_SPOTS = 20_000
VOTING_NEIGHBOUR_COUNT = 15

type Clustering[**P] = Callable[Concatenate[np.ndarray, P], np.ndarray]


def fit_on_subsample[**P](cluster: Clustering[P]) -> Clustering[P]:
    """Decorate a clustering so that it sees at most `CLUSTERING_MAX_SPOTS` spots.

    Every other spot takes the majority cluster of its 15 nearest subsampled spots in the embedding.

    Args:
        cluster: Takes an embedding of shape (spots, dimensions) first, and returns clusters of shape (spots,).

    Returns:
        A function with the same signature.
    """

    @wraps(cluster)
    def cluster_and_extend(embedding: np.ndarray, /, *args: P.args, **kwargs: P.kwargs) -> np.ndarray:
        subsample = subsample_indices(len(embedding), CLUSTERING_MAX_SPOTS)
        subsample_clusters = cluster(embedding[subsample], *args, **kwargs)
        if len(subsample) == len(embedding):
            return subsample_clusters
        neighbour_indices = search_hnsw(embedding[subsample], embedding, VOTING_NEIGHBOUR_COUNT, beam_width=32)[1]
        votes = subsample_clusters[np.where(neighbour_indices >= 0, neighbour_indices, neighbour_indices[:, :1])]
        vote_counts = np.zeros(votes.shape, dtype=np.int8)
        for column in votes.T:
            vote_counts += votes == column[:, None]
        clusters = votes[np.arange(len(votes)), vote_counts.argmax(axis=1)]
        clusters[subsample] = subsample_clusters
        return clusters

    return cluster_and_extend
