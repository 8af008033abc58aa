"""This project's baseline: PCA of spatially smoothed expression, further smoothing, and a Gaussian mixture."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.blocks.clustering.kmeans import compute_centroids
from tissuebench.methods.blocks.pca import compute_blockwise_components, compute_moments
from tissuebench.methods.blocks.preprocessing import (
    clip_z_scores,
    compute_scaled_components,
    log_normalise,
    select_top_genes,
)
from tissuebench.methods.blocks.spatial import build_averaging_matrix, build_knn_graph, detect_lattice_degree, nearest
from tissuebench.methods.blocks.spatial_scale import estimate_predictive_steps
from tissuebench.methods.blocks.spatial_smoothing import compute_weighted_sums, partition_spots, restore_spot_order
from tissuebench.methods.development_samples import DEVELOPMENT_SAMPLE_SIGNATURES
from tissuebench.methods.interface import EmbeddingMethod, Feature, Task

NEIGHBOUR_COUNT = 6
MIN_COMPUTED_COMPONENTS = 30  # so that all trials with at most this many share one feature
SCALE_COMPONENT_COUNT = 20  # as in `potts-mixture`, so that both share the feature
MAX_SECTION_SPOTS = 6400  # the largest section on which the defaults were evaluated


class SmoothPCA(EmbeddingMethod):
    """Principal components of the genes with the highest Moran's I, smoothed over the spatial graph.

    Attributes:
        genes: The number of genes.
        components: The number of principal components. By default, from `compute_default_components`.
        steps: The number of smoothing steps, of which one precedes PCA. By default, the data choose it.
        scale: The default `steps`, as a multiple of the number that best predicts held-out spots.
    """

    name = "smooth-pca"
    kind = "own"
    refinement = "vote"
    spot_bytes = 2_000
    developed_on = DEVELOPMENT_SAMPLE_SIGNATURES
    search_space = {"components": [None, 8, 20], "scale": [0.5, 1, 2, 4]}

    genes: PositiveInt = 2000
    components: PositiveInt | None = None
    steps: PositiveInt | None = None
    scale: PositiveFloat = 1

    def features(self) -> dict[str, Feature]:
        transition = Feature(build_transition_matrix)
        scores = Feature(
            compute_smoothed_components,
            transition=transition,
            gene_count=self.genes,
            component_count=max(self.components or 0, MIN_COMPUTED_COMPONENTS),
        )
        features = {"transition": transition, "scores": scores}
        if self.steps is None:
            components = Feature(
                compute_spatial_gene_components, gene_count=self.genes, component_count=SCALE_COMPONENT_COUNT
            )
            features["predictive_steps"] = Feature(choose_predictive_steps, x=components, transition=transition)
        return features

    def fit(self, task: Task) -> None:
        self.embedding = task.features["scores"][:, : self.components or compute_default_components(task.tissue)]
        step_count = self.steps or round(self.scale * int(task.features["predictive_steps"]))
        for _ in range(step_count - 1):
            self.embedding = task.features["transition"] @ self.embedding


def compute_default_components(tissue: Tissue, factor: float = 1) -> int:
    """Compute `factor` × √n / 4, and at least 3, for sections of n spots.

    Smoothing leaves few independent spots, and a mixture in many dimensions then fits the noise. The number therefore
    grows with the width of a section, up to `MAX_SECTION_SPOTS`.
    """
    return max(3, round(factor * np.sqrt(min(tissue.n_spots / tissue.n_sections, MAX_SECTION_SPOTS)) / 4))


def build_transition_matrix(tissue: Tissue) -> csr_array:
    """Build the row-stochastic matrix, shape (spots, spots), that averages each spot with its neighbours."""
    neighbour_count = detect_lattice_degree(tissue.coords, tissue.sections) or NEIGHBOUR_COUNT
    return build_averaging_matrix(build_knn_graph(tissue.coords, tissue.sections, neighbour_count))


def choose_predictive_steps(tissue: Tissue, x: np.ndarray, transition: csr_array) -> np.ndarray:
    """Return `estimate_predictive_steps` as a scalar array. Each section is centred, to remove its batch effect."""
    return np.array(estimate_predictive_steps(x - compute_centroids(x, tissue.sections)[tissue.sections], transition))


def compute_spatial_gene_components(tissue: Tissue, gene_count: int, component_count: int) -> np.ndarray:
    """Compute scores, shape (spots, components), of the genes with the highest Moran's I, with z-scores up to 10."""
    x = log_normalise_spatial_genes(tissue, gene_count)
    return compute_scaled_components(x, tissue.values, component_count, max_z_score=10)


def compute_smoothed_components(
    tissue: Tissue, transition: csr_array, gene_count: int, component_count: int
) -> np.ndarray:
    """Compute the principal components of z-scores after one smoothing step, which favours spatial variation.

    Args:
        tissue: The sample.
        transition: The result of `build_transition_matrix`.
        gene_count: The number of genes to select by Moran's I.
        component_count: The number of components.

    Returns:
        Scores of shape (spots, components).
    """
    x, std = clip_z_scores(log_normalise_spatial_genes(tissue, gene_count), tissue.values, max_z_score=10)
    blocks = partition_spots(tissue, x.shape[1])
    smoothed_mean = transition.mean(axis=0) @ x
    scores = compute_blockwise_components(
        lambda: (compute_weighted_sums(transition[spots], x) for spots in blocks),
        min(component_count, tissue.n_spots - 1),
        smoothed_mean,
        1 / std,
    )
    return restore_spot_order(blocks, scores)


def log_normalise_spatial_genes(tissue: Tissue, gene_count: int) -> csr_array:
    """Normalise to the median depth, apply log1p, and keep the `gene_count` genes with the highest Moran's I."""
    x = log_normalise(tissue.x, tissue.values)
    return x[:, select_top_genes(compute_morans_i(x, tissue), gene_count)] if x.shape[1] > gene_count else x


def compute_morans_i(x: csr_array, tissue: Tissue) -> np.ndarray:
    """Compute Moran's I of each column of `x`, shape (genes,), on the directed graph of the six nearest spots."""
    neighbour_indices = nearest(tissue.coords, tissue.sections, NEIGHBOUR_COUNT)
    spot_count = len(neighbour_indices)
    edge_count = neighbour_indices.size
    mean, variance = compute_moments(x)
    mean_product = sum((x * x[column]).sum(axis=0, dtype=np.float64) for column in neighbour_indices.T) / edge_count
    neighbour_mean = np.bincount(neighbour_indices.ravel(), minlength=spot_count) / edge_count @ x
    return (mean_product - mean * neighbour_mean) / np.where(variance > 0, variance * (1 - 1 / spot_count), np.inf)
