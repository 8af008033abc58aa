"""ClusterMap's tissue mapping (He et al. 2021): regions from the cell-type composition around each cell."""

from collections.abc import Iterator

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.blocks.clustering.community import cluster_leiden_at_resolution
from tissuebench.methods.blocks.pca import BLOCK_ENTRY_COUNT, compute_standardised_components
from tissuebench.methods.blocks.preprocessing import log_normalise, select_variable_genes
from tissuebench.methods.blocks.spatial import build_directed_graph, nearest
from tissuebench.methods.interface import EmbeddingMethod, Feature, Task

CELL_TYPE_NEIGHBOUR_COUNT = 30


class ClusterMap(EmbeddingMethod):
    """Finds cell types by Leiden, and embeds each cell as the composition of its neighbourhood.

    Attributes:
        genes: The number of highly variable genes.
        components: The number of principal components in which cell types are found.
        resolution: Leiden's resolution for the cell types.
        neighbours: The size of a spatial neighbourhood, including the cell itself.
    """

    name = "clustermap"
    kind = "port"
    clustering = "leiden-30"
    spot_bytes = 2_000
    citation = "He et al., Nature Communications 2021"
    search_space = {"resolution": [0.5, 1, 2], "neighbours": [15, 30, 60]}

    genes: PositiveInt = 2000
    components: PositiveInt = 15
    resolution: PositiveFloat = 1
    neighbours: PositiveInt = 15

    def features(self) -> dict[str, Feature]:
        scores = Feature(compute_depth_corrected_components, gene_count=self.genes, component_count=self.components)
        return {"scores": scores}

    def fit(self, task: Task) -> None:
        cell_types = cluster_leiden_at_resolution(
            task.features["scores"], CELL_TYPE_NEIGHBOUR_COUNT, self.resolution, task.seed
        )
        self.embedding = compute_neighbourhood_composition(task.tissue, cell_types, self.neighbours)


def compute_neighbourhood_composition(tissue: Tissue, cell_types: np.ndarray, neighbourhood_size: int) -> np.ndarray:
    """Compute the fraction of each cell type around each spot.

    Args:
        tissue: The sample.
        cell_types: Numbered from 0, shape (spots,).
        neighbourhood_size: The number of nearest spots, including the spot itself.

    Returns:
        Rows that sum to 1, shape (spots, types).
    """
    one_hot = np.eye(cell_types.max() + 1, dtype=np.float32)[cell_types]
    graph = build_directed_graph(nearest(tissue.coords, tissue.sections, neighbourhood_size - 1))
    counts = one_hot + graph @ one_hot
    return counts / counts.sum(axis=1, keepdims=True)


def compute_depth_corrected_components(tissue: Tissue, gene_count: int, component_count: int) -> np.ndarray:
    """Regress the total counts out of the log-normalised variable genes, and reduce the z-scored residuals by PCA.

    Returns:
        Scores of shape (spots, components). Nothing is regressed out of values that are not counts.
    """
    x = log_normalise(tissue.x, tissue.values)[:, select_variable_genes(tissue, gene_count)]
    depth = tissue.x.sum(axis=1, dtype=np.float64) if tissue.values == "counts" else np.zeros(tissue.n_spots)
    depth -= depth.mean()
    slopes = depth @ x / (depth @ depth or 1)
    block_size = max(1, BLOCK_ENTRY_COUNT // x.shape[1])

    def iter_residual_blocks() -> Iterator[np.ndarray]:
        for start in range(0, tissue.n_spots, block_size):
            rows = slice(start, start + block_size)
            yield x[rows].toarray() - np.outer(depth[rows], slopes).astype(np.float32)

    return compute_standardised_components(iter_residual_blocks, component_count, np.ones(x.shape[1]))
