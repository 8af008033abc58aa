"""MENDER (Yuan 2024): the counts of cell states in concentric rings around each cell."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from tissuebench.datasets.tissue import Tissue, iter_group_indices
from tissuebench.methods.blocks.clustering.community import cluster_leiden_at_resolution
from tissuebench.methods.blocks.pca import compute_principal_components
from tissuebench.methods.blocks.preprocessing import log_normalise, select_variable_genes
from tissuebench.methods.blocks.spatial import (
    build_lattice_graph,
    detect_lattice_degree,
    iter_graph_rings,
    normalise_coordinates,
)
from tissuebench.methods.interface import EmbeddingMethod, Feature, Task

COMPONENT_COUNT = 50  # scanpy's default, for both the expression and the counts of states
STATE_NEIGHBOUR_COUNT = 15
LATTICE_RING_COUNT = 3
RADIAL_RING_COUNT = 6
QUERY_BLOCK_SIZE = 4096  # spots whose neighbour pairs are in memory at once
BOUNDARY_TOLERANCE = 1e-9  # in ring widths: a spot on a boundary belongs to the inner ring


class MENDER(EmbeddingMethod):
    """Finds cell states by Leiden, and embeds each cell by the principal components of their counts in its rings.

    Attributes:
        genes: The number of highly variable genes.
        resolution: Leiden's resolution for the cell states.
        rings: The number of rings. By default, 3 on a square or hexagonal array and 6 otherwise.
        ring_width: In median distances to the nearest spot. It is ignored on an array, where each ring is one step.
    """

    name = "mender"
    kind = "port"
    clustering = "leiden-steps"
    corrected_feature = "scores"
    spot_bytes = 4_000
    citation = "Yuan, Nature Communications 2024"
    search_space = {"resolution": [1, 2], "rings": [None, 2, 8], "ring_width": [1, 1.5]}

    genes: PositiveInt = 4000
    resolution: PositiveFloat = 2
    rings: PositiveInt | None = None
    ring_width: PositiveFloat = 1

    def features(self) -> dict[str, Feature]:
        return {"scores": Feature(compute_expression_components, gene_count=self.genes)}

    def fit(self, task: Task) -> None:
        states = cluster_leiden_at_resolution(
            task.features["scores"], STATE_NEIGHBOUR_COUNT, self.resolution, task.seed
        )
        counts = count_states_in_rings(task.tissue, states, self.rings, self.ring_width)
        self.embedding = compute_count_components(counts)


def compute_expression_components(tissue: Tissue, gene_count: int) -> np.ndarray:
    """Compute scores, shape (spots, components), of the log-normalised variable genes, which are not z-scored."""
    x = log_normalise(tissue.x, tissue.values)[:, select_variable_genes(tissue, gene_count)]
    return compute_principal_components(x, COMPONENT_COUNT)


def compute_count_components(counts: np.ndarray) -> np.ndarray:
    """Normalise `counts`, shape (spots, rings, states), to the median total, apply log1p, and reduce them by PCA."""
    x = log_normalise(csr_array(counts.reshape(len(counts), -1)), "counts")
    return compute_principal_components(x, COMPONENT_COUNT)


def count_states_in_rings(tissue: Tissue, states: np.ndarray, ring_count: int | None, ring_width: float) -> np.ndarray:
    """Count the spots of each state in each ring around each spot. The first ring includes the spot itself.

    Args:
        tissue: The sample.
        states: Numbered from 0, shape (spots,).
        ring_count: The number of rings, or None for the default of the sample's geometry.
        ring_width: In units of each section's median distance to the nearest spot. It is ignored on a lattice.

    Returns:
        Float32 counts of shape (spots, rings, states).
    """
    state_count = states.max() + 1
    if degree := detect_lattice_degree(tissue.coords, tissue.sections):
        one_hot = np.eye(state_count, dtype=np.float32)[states]
        graph = build_lattice_graph(tissue.coords, tissue.sections, degree)
        counts = np.stack([ring @ one_hot for ring in iter_graph_rings(graph, ring_count or LATTICE_RING_COUNT)], 1)
        counts[:, 0] += one_hot
        return counts

    ring_count = ring_count or RADIAL_RING_COUNT
    counts = np.zeros((tissue.n_spots, ring_count, state_count), dtype=np.float32)
    for spots in iter_group_indices(tissue.sections):
        points = normalise_coordinates(tissue.coords[spots])
        width = ring_width * _estimate_nearest_distance(points)
        tree = KDTree(points)
        section_states = states[spots]
        for block in np.split(tree.indices, range(QUERY_BLOCK_SIZE, len(spots), QUERY_BLOCK_SIZE)):
            max_distance = (ring_count + BOUNDARY_TOLERANCE) * width
            pairs = KDTree(points[block]).sparse_distance_matrix(tree, max_distance, output_type="ndarray")
            ring_indices = np.clip(np.ceil(pairs["v"] / width - BOUNDARY_TOLERANCE).astype(int), 1, ring_count) - 1
            np.add.at(counts, (spots[block[pairs["i"]]], ring_indices, section_states[pairs["j"]]), np.float32(1))
    return counts


def _estimate_nearest_distance(points: np.ndarray) -> float:
    """Return the median distance from each distinct point to its nearest other one, or 1 if all points coincide."""
    distinct_points = np.unique(points, axis=0)
    if len(distinct_points) == 1:
        return 1.0
    return float(np.median(KDTree(distinct_points).query(distinct_points, [2])[0]))
