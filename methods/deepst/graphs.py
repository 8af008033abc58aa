"""DeepST's spatial graphs. None depends on the coordinate unit."""

from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from tissuebench.datasets.tissue import Tissue, iter_group_indices
from tissuebench.methods.blocks.spatial import (
    build_undirected_graph,
    compute_neighbour_distances,
    estimate_spot_spacing,
    nearest,
    normalise_coordinates,
)

GraphType = Literal["knn", "radius", "adaptive", "3d"]

RADIUS_SPACINGS = 1.09  # the authors' 150 pixels on a DLPFC slide


def build_spatial_graph(tissue: Tissue, graph_type: GraphType, k: int) -> csr_array:
    """Build the graph on which DeepST's convolutions run.

    Args:
        tissue: The sample.
        graph_type: `knn` connects the k nearest spots. `radius` connects those within `RADIUS_SPACINGS`. `adaptive`
            keeps those of the k nearest within their mean distance plus one standard deviation. `3d` adds to `knn`
            the k / 4 nearest in each adjacent section.
        k: The number of neighbours.

    Returns:
        A symmetric binary matrix of shape (spots, spots), without self-loops.
    """
    if graph_type == "radius":
        sections = iter_group_indices(tissue.sections)
        pairs = [spots[_find_pairs_within_radius(tissue.coords[spots])] for spots in sections]
        return _build_graph_from_pairs(pairs, tissue.n_spots)
    neighbour_indices = nearest(tissue.coords, tissue.sections, k)
    if graph_type == "adaptive":
        distances = compute_neighbour_distances(tissue.coords, neighbour_indices)
        thresholds = distances.mean(axis=1, keepdims=True) + distances.std(axis=1, keepdims=True)
        # On a lattice, the second ring lies exactly on the threshold.
        return build_undirected_graph(neighbour_indices, distances <= thresholds * 1.0001)
    graph = build_undirected_graph(neighbour_indices)
    if graph_type == "3d" and tissue.n_sections > 1:
        return graph.maximum(_build_cross_section_graph(tissue, max(1, k // 4)))
    return graph


def _find_pairs_within_radius(coords: np.ndarray) -> np.ndarray:
    points = normalise_coordinates(coords)
    return KDTree(points).query_pairs(RADIUS_SPACINGS * estimate_spot_spacing(points), output_type="ndarray")


def _build_cross_section_graph(tissue: Tissue, k: int) -> csr_array:
    """Connect each spot to its k nearest in the adjacent sections, by x and y so that the unit of z is irrelevant."""
    sections_by_z = sorted(iter_group_indices(tissue.sections), key=lambda spots: tissue.coords[spots, 2].mean())
    xy = normalise_coordinates(tissue.coords[:, :2])
    pairs = []
    for lower, upper in pairwise(sections_by_z):
        for queries, candidates in ((lower, upper), (upper, lower)):
            neighbour_count = min(k, len(candidates))
            _, local_indices = KDTree(xy[candidates]).query(xy[queries], range(1, neighbour_count + 1))
            pairs.append(np.c_[np.repeat(queries, neighbour_count), candidates[local_indices].ravel()])
    return _build_graph_from_pairs(pairs, tissue.n_spots)


def _build_graph_from_pairs(pairs: list[np.ndarray], spot_count: int) -> csr_array:
    rows, columns = np.vstack(pairs).T
    directed = csr_array((np.ones(len(rows), dtype=np.float32), (rows, columns)), shape=(spot_count, spot_count))
    return directed.maximum(directed.T)
