"""The nearest-neighbour graphs of an embedding that scanpy, Seurat and Giotto cluster."""

import numpy as np
from scipy.sparse import csr_array, eye_array
from sklearn.neighbors import NearestNeighbors

from tissuebench.methods.blocks.clustering.hnsw import search_hnsw
from tissuebench.methods.blocks.clustering.subsample import CLUSTERING_MAX_SPOTS
from tissuebench.methods.blocks.spatial import build_directed_graph, find_non_self_columns

DUPLICATE_JITTER = 1e-3  # times the standard deviation of the embedding
JITTERED_DIMENSION_COUNT = 3  # in many dimensions, a few central spots would be the neighbours of most others


def find_embedding_neighbours(embedding: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Find each spot's k nearest other spots: exactly up to `CLUSTERING_MAX_SPOTS` spots, and by HNSW beyond.

    Args:
        embedding: Shape (spots, dimensions).
        k: The number of neighbours. It is limited to `spots - 1`.

    Returns:
        Euclidean distances and spot indices, each of shape (spots, k), nearest first.
    """
    if len(embedding) > CLUSTERING_MAX_SPOTS:
        return _find_approximate_neighbours(embedding, k)
    # Up to 15 dimensions scikit-learn defaults to a tree, which is several times slower on noisy embeddings.
    return NearestNeighbors(n_neighbors=min(k, len(embedding) - 1), algorithm="brute").fit(embedding).kneighbors()


def build_fuzzy_graph(embedding: np.ndarray, k: int) -> csr_array:
    """Build scanpy's default graph: UMAP's fuzzy union (McInnes et al. 2018).

    A directed edge has the weight exp(−(d − ρ) / σ), where ρ is the spot's smallest positive distance, and σ makes
    its weights sum to log₂ k. Scanpy's own function compiles for several seconds in each new process.

    Args:
        embedding: Shape (spots, dimensions).
        k: The neighbourhood size, including the spot itself.

    Returns:
        A symmetric matrix of shape (spots, spots).
    """
    distances, neighbour_indices = find_embedding_neighbours(embedding, k - 1)
    rho = np.where(distances > 0, distances, np.inf).min(axis=1, keepdims=True)
    excess_distances = np.maximum(distances - rho, 0)
    mean_distance = np.maximum(distances.sum(axis=1, keepdims=True) / k, 1e-30)
    low = 1e-3 * mean_distance
    high = 1e3 * mean_distance
    for _ in range(24):  # bisection of log σ
        sigma = np.sqrt(low) * np.sqrt(high)
        is_too_wide = np.exp(-excess_distances / sigma).sum(axis=1, keepdims=True) > np.log2(k)
        low = np.where(is_too_wide, low, sigma)
        high = np.where(is_too_wide, sigma, high)
    directed = build_directed_graph(neighbour_indices, np.exp(-excess_distances / sigma))
    return directed + directed.T - directed * directed.T


def build_jaccard_graph(embedding: np.ndarray, k: int = 20, min_jaccard: float = 1 / 15) -> csr_array:
    """Build Seurat's shared-nearest-neighbour graph, weighted by the Jaccard index of two spots' neighbourhoods.

    Args:
        embedding: Shape (spots, dimensions).
        k: The neighbourhood size, including the spot itself.
        min_jaccard: Edges with a lower weight are pruned.

    Returns:
        A symmetric matrix of shape (spots, spots), with a unit diagonal.
    """
    _, neighbour_indices = find_embedding_neighbours(_separate_duplicates(embedding, k), k - 1)
    membership = build_directed_graph(neighbour_indices) + eye_array(len(embedding), dtype=np.float32)
    graph = csr_array(membership @ membership.T)
    graph.data /= 2 * min(k, len(embedding)) - graph.data
    graph.data[graph.data < min_jaccard] = 0
    graph.eliminate_zeros()
    return graph


def build_pruned_snn_graph(embedding: np.ndarray, k: int) -> csr_array:
    """Build Giotto's and BANKSY's shared-nearest-neighbour graph.

    A directed edge has the weight 1 / (1 + d). It is kept if its ends share five neighbours, or at least as many as
    the spot's third best edge. Mutual edges add up.

    Args:
        embedding: Shape (spots, dimensions).
        k: The number of neighbours, excluding the spot itself.

    Returns:
        A symmetric matrix of shape (spots, spots).
    """
    distances, neighbour_indices = find_embedding_neighbours(_separate_duplicates(embedding, k), k)
    membership = build_directed_graph(neighbour_indices)
    rows = np.arange(len(neighbour_indices))[:, None]
    shared_counts = csr_array((membership @ membership.T) * membership)[rows, neighbour_indices].toarray()
    third_highest_count = np.sort(shared_counts, axis=1)[:, -3:][:, :1]  # the lowest, with fewer than three edges
    edge_mask = shared_counts >= np.clip(third_highest_count, 1, 5)
    directed = build_directed_graph(neighbour_indices, edge_mask / (1 + distances))
    return directed + directed.T


def _separate_duplicates(embedding: np.ndarray, k: int) -> np.ndarray:
    """Jitter each group of more than k identical rows, with fixed random numbers.

    All spots of such a group would have the same neighbours, so the pairs that share one would be quadratic in number.
    """
    _, group_indices, group_sizes = np.unique(embedding, axis=0, return_inverse=True, return_counts=True)
    duplicate_mask = group_sizes[group_indices] > k
    if not duplicate_mask.any():
        return embedding
    separated = embedding.astype(np.float64)
    columns = separated[:, :JITTERED_DIMENSION_COUNT]
    scale = DUPLICATE_JITTER * (separated.std() or 1)
    columns[duplicate_mask] += np.random.default_rng(0).uniform(-scale, scale, columns[duplicate_mask].shape)
    return separated


def _find_approximate_neighbours(embedding: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    squared_distances, indices = search_hnsw(embedding, embedding, k + 1, beam_width=64)
    indices = np.where(indices >= 0, indices, np.arange(len(indices))[:, None])
    columns = find_non_self_columns(indices)
    distances = np.sqrt(np.take_along_axis(squared_distances, columns, axis=1))
    return distances, np.take_along_axis(indices, columns, axis=1)
