"""NichePCA (Schaub et al. 2025): principal components of the mean expression in each spatial neighbourhood."""

from collections.abc import Iterator

import numpy as np
from pydantic import PositiveInt
from scipy.sparse import csr_array
from scipy.sparse.linalg import aslinearoperator

from tissuebench.datasets.tissue import Tissue, iter_group_indices
from tissuebench.methods.blocks.harmony import run_harmony
from tissuebench.methods.blocks.pca import compute_blockwise_components, uses_exact_solver
from tissuebench.methods.blocks.preprocessing import log_normalise
from tissuebench.methods.blocks.spatial import build_averaging_matrix, build_knn_graph
from tissuebench.methods.blocks.spatial_smoothing import compute_weighted_sums, partition_spots, restore_spot_order
from tissuebench.methods.interface import EmbeddingMethod, Feature, Task


class NichePCA(EmbeddingMethod):
    """Averages the log-normalised values of all genes over spatial neighbours, and reduces the means by PCA.

    Attributes:
        neighbours: The number of nearest spots. The authors suggest 25 for brain and 10 for kidney.
        components: The number of principal components.
    """

    name = "nichepca"
    kind = "port"
    clustering = "leiden-bisection"
    batch_correction = False
    spot_bytes = 2_000
    citation = "Schaub et al., Bioinformatics 2025"
    search_space = {"neighbours": [6, 10, 25, 50], "components": [15, 30]}

    neighbours: PositiveInt = 25
    components: PositiveInt = 30

    def features(self) -> dict[str, Feature]:
        embedding = Feature(compute_niche_components, neighbour_count=self.neighbours, component_count=self.components)
        return {"embedding": embedding}

    def fit(self, task: Task) -> None:
        super().fit(task)
        if task.tissue.n_sections > 1:
            self.embedding = run_harmony(self.embedding, task.tissue.sections, task.seed)


def compute_niche_components(tissue: Tissue, neighbour_count: int, component_count: int) -> np.ndarray:
    """Compute the principal components of each spot's mean over itself and its neighbours.

    Args:
        tissue: The sample.
        neighbour_count: The number of nearest spots. The graph is symmetrised, so a spot can have more neighbours.
        component_count: The number of components. It is limited to `min(spots - 1, genes)`.

    Returns:
        Scores of shape (spots, components).
    """
    x = _log_normalise_sections(tissue)
    gene_count = x.shape[1]
    weights = build_averaging_matrix(build_knn_graph(tissue.coords, tissue.sections, neighbour_count))
    mean = weights.sum(axis=0, dtype=np.float64) @ x / tissue.n_spots
    component_count = min(component_count, tissue.n_spots - 1)

    if not uses_exact_solver(gene_count, component_count):
        # Lanczos needs only products with `weights @ x`, which is much denser than its two factors.
        product = aslinearoperator(weights) @ aslinearoperator(x)
        return compute_blockwise_components(lambda: iter([product]), component_count, mean, np.ones(gene_count))

    blocks = partition_spots(tissue, gene_count)

    def iter_mean_blocks() -> Iterator[np.ndarray]:
        return (compute_weighted_sums(weights[spots], x) for spots in blocks)

    scores = compute_blockwise_components(iter_mean_blocks, component_count, mean, np.ones(gene_count))
    return restore_spot_order(blocks, scores)


def _log_normalise_sections(tissue: Tissue) -> csr_array:
    """Normalise each spot to the median positive depth of its section, and apply log1p."""
    relative_depth = tissue.x.sum(axis=1, dtype=np.float64)
    for spots in iter_group_indices(tissue.sections):
        depth = relative_depth[spots]
        if (depth > 0).any():
            relative_depth[spots] /= np.median(depth[depth > 0])
    return log_normalise(tissue.x, tissue.values, total=1, depth=relative_depth)
