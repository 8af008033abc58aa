"""stMVC's histological similarity graph, and its tile features. Torch is imported only when they are computed."""

from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.blocks.clustering.knn_graphs import find_embedding_neighbours
from tissuebench.methods.blocks.image.tiles import extract_tiles
from tissuebench.methods.blocks.spatial import build_undirected_graph

TILE_SPACINGS = 1.94  # 40 pixels of a DLPFC slide's hires image
TILE_PIXELS = 32
IMAGENET_MODEL_NAME = "resnet50.tv_in1k"


def compute_simclr_features(tissue: Tissue, budget: str, seed: int, device: str) -> np.ndarray:
    """Train SimCLR on the sample's tiles under `budget`, and return unit-length features, shape (spots, width)."""
    from tissuebench.methods.stmvc import simclr

    tiles = extract_tiles(tissue, TILE_SPACINGS, TILE_PIXELS)
    encoder, _ = simclr.train_encoder(tiles, simclr.CONFIG_BY_BUDGET[budget], seed, device)
    return simclr.compute_tile_features(encoder, tiles, device)


def compute_imagenet_features(tissue: Tissue, weights: Path | None, device: str) -> np.ndarray:
    """Return the unit-length features, shape (spots, 2048), of a frozen ResNet-50 without its max pooling."""
    from torch import nn

    from tissuebench.methods.blocks.image.encoder import load_imagenet_network
    from tissuebench.methods.stmvc import simclr

    encoder = load_imagenet_network(IMAGENET_MODEL_NAME, weights)
    encoder.maxpool = nn.Identity()
    return simclr.compute_tile_features(encoder, extract_tiles(tissue, TILE_SPACINGS, TILE_PIXELS), device)


def build_histology_graph(_tissue: Tissue, tile_features: np.ndarray, neighbour_count: int) -> csr_array:
    """Connect each spot to those with the most similar tiles, in any section.

    Args:
        _tissue: Unused. Every feature function receives the tissue.
        tile_features: Rows of unit length, so that the nearest have the highest cosine similarity.
        neighbour_count: The k of the graph.

    Returns:
        A symmetric binary matrix of shape (spots, spots).
    """
    _, neighbour_indices = find_embedding_neighbours(tile_features, neighbour_count)
    return build_undirected_graph(neighbour_indices)
