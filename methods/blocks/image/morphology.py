"""Morphology features: the output of a pretrained encoder for the tile around each spot."""

from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA

from tissuebench.datasets.tissue import Tissue, iter_group_indices
from tissuebench.methods.blocks.image.tiles import iter_tile_batches

TIMM_MODEL_NAMES = {"resnet50": "resnet50.tv_in1k", "inception_v3": "inception_v3.tv_in1k"}


def compute_morphology_features(
    tissue: Tissue,
    network: str,
    weights: Path | None,
    tile_spacings: float,
    tile_pixels: int,
    component_count: int,
    device: str,
) -> np.ndarray:
    """Encode each spot's tile, and reduce the pooled features by PCA within each section.

    Args:
        tissue: The sample.
        network: A key of `TIMM_MODEL_NAMES`.
        weights: A weights file, or None to download it.
        tile_spacings: The side of a tile, in spot spacings.
        tile_pixels: The side of a tile after resampling.
        component_count: The number of components. A section with fewer spots is padded with zeros.
        device: The torch device.

    Returns:
        Scores of shape (spots, component_count), or (spots, 0) if the sample has no image.
    """
    if not tissue.images:
        return np.empty((tissue.n_spots, 0), dtype=np.float32)
    from tissuebench.methods.blocks.image import encoder  # imports torch, which planning does not need

    model = encoder.load_imagenet_network(TIMM_MODEL_NAMES[network], weights)
    config = model.pretrained_cfg
    scores = np.zeros((tissue.n_spots, component_count), dtype=np.float32)
    for image, spots in zip(tissue.images, iter_group_indices(tissue.sections), strict=True):
        batches = iter_tile_batches(image, tissue.coords[spots], tile_spacings, tile_pixels)
        pooled_features = encoder.encode_tiles(model, batches, config["mean"], config["std"], device)
        rank = min(component_count, len(spots))
        scores[spots, :rank] = PCA(rank, svd_solver="covariance_eigh").fit_transform(pooled_features)
    return scores
