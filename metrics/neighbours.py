"""The nearest-neighbour graph of an embedding, which denoising and PAGA both use."""

import numpy as np
from scipy.sparse import csr_array
from sklearn.neighbors import NearestNeighbors

NEIGHBOUR_COUNT = 15  # includes the spot itself, as in scanpy


def build_neighbour_graph(embedding: np.ndarray) -> csr_array:
    """Find the nearest neighbours of each spot.

    Args:
        embedding: Shape (spots, dimensions).

    Returns:
        A matrix (spots, spots) whose row i holds the distances from spot i to its `NEIGHBOUR_COUNT` − 1 nearest other
        spots. A distance of zero is stored explicitly.
    """
    search = NearestNeighbors(n_neighbors=min(NEIGHBOUR_COUNT, len(embedding)) - 1).fit(embedding)
    return csr_array(search.kneighbors_graph(mode="distance"))
