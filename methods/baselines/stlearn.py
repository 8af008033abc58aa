"""stLearn (Pham et al. 2023): spatial morphological gene expression (SME) normalisation, then PCA."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import PositiveInt
from scipy.sparse import csr_array, diags_array

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.blocks.image.morphology import TIMM_MODEL_NAMES, compute_morphology_features
from tissuebench.methods.blocks.image.tiles import ENCODER_GPU_BYTES
from tissuebench.methods.blocks.image.weights import resolve_weights_file
from tissuebench.methods.blocks.neighbour_similarity import find_similar_neighbours
from tissuebench.methods.blocks.pca import compute_principal_components
from tissuebench.methods.blocks.preprocessing import compute_scaled_components, log_normalise
from tissuebench.methods.blocks.spatial import build_directed_graph
from tissuebench.methods.interface import EmbeddingMethod, Feature

TILE_SPACINGS = 0.29  # 40 pixels of a DLPFC slide at full resolution
TILE_PIXELS = 40
MORPHOLOGY_COMPONENT_COUNT = 50
CORRELATION_COMPONENT_COUNT = 15
NEIGHBOUR_COUNT = 2


class StLearn(EmbeddingMethod):
    """Principal components of expression that is smoothed over similar neighbours.

    Attributes:
        components: The number of principal components.
        weights: ResNet-50's weights file, or its directory. By default it is downloaded.
    """

    name = "stlearn"
    kind = "port"
    image_optional = True
    gpu = True
    clustering = "kmeans"
    spot_bytes = 17_000
    citation = "Pham et al., Nature Communications 2023"
    search_space = {"components": [10, 20, 30, 50]}

    components: PositiveInt = 30
    weights: Path | None = None

    def features(self) -> dict[str, Feature]:
        morphology = Feature(
            compute_morphology_features,
            network="resnet50",
            weights=resolve_weights_file(self.weights, TIMM_MODEL_NAMES["resnet50"]),
            tile_spacings=TILE_SPACINGS,
            tile_pixels=TILE_PIXELS,
            component_count=MORPHOLOGY_COMPONENT_COUNT,
        )
        return {"embedding": Feature(compute_sme_components, morphology=morphology, component_count=self.components)}

    def get_fixed_gpu_bytes(self) -> int:
        return ENCODER_GPU_BYTES


def compute_sme_components(tissue: Tissue, morphology: np.ndarray, component_count: int) -> np.ndarray:
    """Average each spot's log values with the weighted mean of itself and its two most similar neighbours.

    Args:
        tissue: The sample.
        morphology: Shape (spots, features), with no columns if there is no image.
        component_count: The number of components.

    Returns:
        The principal components of the smoothed z-scores, shape (spots, components).
    """
    x = log_normalise(tissue.x, tissue.values)
    neighbour_indices, weights = find_similar_neighbours(
        replace(tissue, x=x),
        reduce_expression=lambda section_x: compute_principal_components(section_x, CORRELATION_COMPONENT_COUNT),
        use_lattice=tissue.grid is not None,
        morphology=morphology,
        neighbour_count=NEIGHBOUR_COUNT,
    )
    row_scales = 0.5 / (1 + weights.sum(axis=1))  # the spot itself has the weight 1
    smoothing = diags_array(0.5 + row_scales) + build_directed_graph(neighbour_indices, weights * row_scales[:, None])
    return compute_scaled_components(csr_array(smoothing @ x), tissue.values, component_count)
