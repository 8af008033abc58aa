"""Approximate nearest-neighbour search in a hierarchical navigable small world (HNSW) graph."""

import numpy as np

LINKS_PER_NODE = 16


def search_hnsw(points: np.ndarray, queries: np.ndarray, k: int, beam_width: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the approximate k nearest points of each query, deterministically.

    Args:
        points: Shape (points, dimensions).
        queries: Shape (queries, dimensions).
        k: The number of neighbours.
        beam_width: Faiss's `efSearch`. A larger one is slower and more accurate.

    Returns:
        Squared distances and point indices, each of shape (queries, k), nearest first. A missing neighbour has the
        index −1.
    """
    import faiss  # a slow import, which planning does not need

    index = faiss.IndexHNSWFlat(points.shape[1], LINKS_PER_NODE)
    thread_count = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # multithreaded construction is not deterministic
    index.add(points)
    faiss.omp_set_num_threads(thread_count)
    index.hnsw.efSearch = beam_width
    return index.search(queries, k)
