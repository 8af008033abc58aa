"""Spatial neighbours and graphs. They do not depend on the coordinate unit, and never cross sections."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.spatial import KDTree

from tissuebench.datasets.tissue import iter_group_indices


def normalise_coordinates(coords: np.ndarray) -> np.ndarray:
    """Shift and scale `coords` into the unit cube, preserving the aspect ratio.

    The result is rounded to 24 bits, so that ties in distance break identically in every unit.
    """
    shifted = coords - coords.min(axis=0)
    return np.rint(shifted / (shifted.max() or 1) * 2**24) / 2**24


def nearest(coords: np.ndarray, sections: np.ndarray, k: int) -> np.ndarray:
    """Find the k nearest other spots within each spot's section.

    Args:
        coords: Shape (spots, dimensions), in any unit.
        sections: The section number of each spot, shape (spots,).
        k: The number of neighbours.

    Returns:
        Spot indices of shape (spots, k), nearest first. In a section of at most k spots, each row is padded with
        the spot's own index.
    """
    neighbour_indices = np.repeat(np.arange(len(coords))[:, None], k, axis=1)
    for spots in iter_group_indices(sections):
        points = normalise_coordinates(coords[spots])
        neighbour_count = min(k, len(spots) - 1)
        local_indices = KDTree(points).query(points, range(1, neighbour_count + 2))[1]
        columns = find_non_self_columns(local_indices)
        neighbour_indices[spots, :neighbour_count] = spots[np.take_along_axis(local_indices, columns, axis=1)]
    return neighbour_indices


def find_non_self_columns(neighbour_indices: np.ndarray) -> np.ndarray:
    """Find the columns that remain when each spot is dropped from its own row of a neighbour query.

    Among duplicate points the spot itself need not come first. A row without it loses its last column.

    Args:
        neighbour_indices: Shape (spots, k + 1).

    Returns:
        Column indices of shape (spots, k), for `np.take_along_axis`.
    """
    is_self = neighbour_indices == np.arange(len(neighbour_indices))[:, None]
    return np.argsort(is_self, axis=1, kind="stable")[:, :-1]


def compute_neighbour_distances(
    coords: np.ndarray, neighbour_indices: np.ndarray, spots: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Compute the Euclidean distance from each spot to each of its neighbours.

    Args:
        coords: The coordinates of all spots.
        neighbour_indices: Shape (selected spots, k).
        spots: The spots to which the rows of `neighbour_indices` belong. By default, all.

    Returns:
        Distances with the shape of `neighbour_indices`.
    """
    origins = coords[spots]
    return np.stack([np.linalg.norm(coords[column] - origins, axis=1) for column in neighbour_indices.T], axis=1)


def detect_lattice_degree(coords: np.ndarray, sections: np.ndarray) -> int | None:
    """Return the number of adjacent spots: 6 on a hexagonal lattice, 4 on a square one, and None off a lattice."""
    median_distances = np.median(compute_neighbour_distances(coords, nearest(coords, sections, 7)), axis=0)
    for degree in (6, 4):
        ring_radius = median_distances[degree - 1]
        if ring_radius < 1.3 * median_distances[0] and median_distances[degree] > 1.15 * ring_radius:
            return degree
    return None


def estimate_spot_spacing(points: np.ndarray) -> float:
    """Return the median distance to the fourth neighbour, which is the pitch of a square or hexagonal lattice."""
    distinct_points = np.unique(points, axis=0)
    distances, _ = KDTree(distinct_points).query(distinct_points, [min(5, len(distinct_points))])
    return float(np.median(distances)) or 1.0


def build_directed_graph(neighbour_indices: np.ndarray, weights: np.ndarray | None = None) -> csr_array:
    """Build the adjacency matrix whose row i has entries in the columns `neighbour_indices[i]`.

    Args:
        neighbour_indices: Shape (spots, k).
        weights: Edge weights of shape (spots, k). By default, 1.

    Returns:
        A float32 matrix of shape (spots, spots), without self-loops or zero entries.
    """
    spot_count, k = neighbour_indices.shape
    # Matrix products would inherit 64-bit indices, and take 50% more memory.
    rows = np.repeat(np.arange(spot_count, dtype=np.int32), k)
    columns = neighbour_indices.ravel().astype(np.int32)
    data = np.ones(spot_count * k, dtype=np.float32) if weights is None else weights.ravel()
    edge_mask = (rows != columns) & (data != 0)
    return csr_array(
        (data[edge_mask].astype(np.float32), (rows[edge_mask], columns[edge_mask])), shape=(spot_count, spot_count)
    )


def build_undirected_graph(neighbour_indices: np.ndarray, edge_mask: np.ndarray | None = None) -> csr_array:
    """Connect two spots if either is a neighbour of the other.

    Args:
        neighbour_indices: Shape (spots, k).
        edge_mask: The neighbours to keep, shape (spots, k). By default, all.

    Returns:
        A symmetric binary matrix of shape (spots, spots), without self-loops.
    """
    directed = build_directed_graph(neighbour_indices, edge_mask)
    return directed.maximum(directed.T).tocsr()


def build_knn_graph(coords: np.ndarray, sections: np.ndarray, k: int) -> csr_array:
    """Build the symmetric binary graph, shape (spots, spots), of each spot's k nearest in its section."""
    return build_undirected_graph(nearest(coords, sections, k))


def build_lattice_graph(coords: np.ndarray, sections: np.ndarray, k: int) -> csr_array:
    """Build the symmetric binary graph of adjacent spots on a lattice, and of the k nearest off a lattice."""
    degree = detect_lattice_degree(coords, sections)
    if degree is None:
        return build_knn_graph(coords, sections, k)
    neighbour_indices = nearest(coords, sections, degree)
    distances = compute_neighbour_distances(coords, neighbour_indices)
    for spots in iter_group_indices(sections):
        distances[spots] /= np.median(distances[spots]) or 1
    return build_undirected_graph(neighbour_indices, distances < 1.25)


def iter_graph_rings(graph: csr_array, ring_count: int) -> Iterator[csr_array]:
    """Iterate over the rings of each spot: the spots whose shortest path from it has 1, 2, … edges.

    Args:
        graph: A binary adjacency matrix, shape (spots, spots).
        ring_count: The number of rings.

    Yields:
        A binary float32 matrix for each path length, shape (spots, spots). Row i marks the ring of spot i.
    """
    adjacency = graph.astype(bool)
    ring = visited = eye_array(graph.shape[0], dtype=bool, format="csr")
    for _ in range(ring_count):
        ring = ring @ adjacency > visited
        visited = visited + ring
        yield ring.astype(np.float32)


def normalise_adjacency(graph: csr_array) -> csr_array:
    """Return D^−½ A D^−½ with sorted indices. Degrees below 1 count as 1."""
    scale = diags_array(np.maximum(graph.sum(axis=1), 1) ** -0.5)
    return csr_array(scale @ graph @ scale).sorted_indices()


def build_averaging_matrix(graph: csr_array) -> csr_array:
    """Build the row-stochastic matrix that averages each spot with its neighbours in a `graph` without self-loops."""
    closed_graph = graph + eye_array(graph.shape[0], dtype=np.float32)
    return csr_array(diags_array(1 / closed_graph.sum(axis=1)) @ closed_graph)
