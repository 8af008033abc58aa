"""CellCharter (Varrone et al. 2024): an embedding concatenated with its means over rings of neighbours."""

import numpy as np
from pydantic import PositiveInt
from scipy.sparse import csr_array
from scipy.spatial import Delaunay, QhullError

from tissuebench.datasets.tissue import Tissue, iter_group_indices
from tissuebench.methods.baselines.single_cell import PCAMethod
from tissuebench.methods.blocks.spatial import build_knn_graph, iter_graph_rings, normalise_coordinates
from tissuebench.methods.interface import Task

MAX_EDGE_PERCENTILE = 99  # of the edge lengths in a section
FALLBACK_NEIGHBOUR_COUNT = 6  # the mean degree of a planar triangulation


class CellCharter(PCAMethod):
    """Aggregates principal components over the Delaunay graph. The authors aggregate the latent space of scVI.

    Attributes:
        components: The number of principal components. The default is scVI's number of latent dimensions.
        rings: The number of rings. Ring r of a spot has the spots whose shortest path from it has r edges.
    """

    name = "cellcharter"
    clustering = "full-mixture"
    corrected_feature = "embedding"
    citation = "Varrone et al., Nature Genetics 2024"
    search_space = {"components": [5, 10, 20], "rings": [1, 2, 3, 4]}

    components: PositiveInt = 10
    rings: PositiveInt = 3

    def fit(self, task: Task) -> None:
        graph = build_delaunay_graph(task.tissue)
        self.embedding = concatenate_ring_means(task.features["embedding"], graph, self.rings)


def concatenate_ring_means(scores: np.ndarray, graph: csr_array, ring_count: int) -> np.ndarray:
    """Concatenate `scores` with their means over each ring of `graph`. The mean of an empty ring is 0.

    Args:
        scores: Shape (spots, dimensions).
        graph: A binary adjacency matrix, shape (spots, spots).
        ring_count: The number of rings.

    Returns:
        Shape (spots, dimensions × (1 + `ring_count`)).
    """
    means = [ring @ scores / np.maximum(ring.sum(axis=1), 1)[:, None] for ring in iter_graph_rings(graph, ring_count)]
    return np.hstack([scores, *means])


def build_delaunay_graph(tissue: Tissue) -> csr_array:
    """Build the Delaunay graph of each section, without the edges longer than its `MAX_EDGE_PERCENTILE`.

    Returns:
        A symmetric binary matrix of shape (spots, spots). Of spots with equal coordinates, only one has edges.
    """
    section_edges = []
    for spots in iter_group_indices(tissue.sections):
        points = normalise_coordinates(tissue.coords[spots])
        edges = _find_delaunay_edges(points)
        lengths = np.linalg.norm(points[edges[0]] - points[edges[1]], axis=1)
        if len(lengths):
            edges = edges[:, lengths <= np.percentile(lengths, MAX_EDGE_PERCENTILE)]
        section_edges.append(spots[edges])
    rows, columns = np.hstack(section_edges).astype(np.int32)
    return csr_array((np.ones(len(rows), dtype=np.float32), (rows, columns)), shape=(tissue.n_spots, tissue.n_spots))


def _find_delaunay_edges(points: np.ndarray) -> np.ndarray:
    """Return the edges in both directions, shape (2, edges). Points without a triangulation get their kNN graph."""
    varying_axes = points[:, np.ptp(points, axis=0) > 0]
    try:
        indptr, indices = Delaunay(varying_axes).vertex_neighbor_vertices
    except (QhullError, ValueError):  # too few points, or all on one line or plane
        graph = build_knn_graph(points, np.zeros(len(points), dtype=int), FALLBACK_NEIGHBOUR_COUNT)
        indptr, indices = graph.indptr, graph.indices
    return np.stack([np.repeat(np.arange(len(points)), np.diff(indptr)), indices])
