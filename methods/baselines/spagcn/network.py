"""SpaGCN's network and its training. AX is constant, so the graph convolution is a linear layer on it."""

import copy
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from tissuebench.datasets.subsample import subsample_indices
from tissuebench.methods.blocks.clustering.community import make_scanpy_louvain_partitioner, search_resolution
from tissuebench.methods.blocks.clustering.kmeans import compute_centroids
from tissuebench.methods.blocks.clustering.subsample import CLUSTERING_MAX_SPOTS
from tissuebench.methods.blocks.nn import dec
from tissuebench.methods.blocks.nn.training import build_adam, enable_determinism

DEC_ALPHA = 0.2
TARGET_UPDATE_INTERVAL = 3  # epochs
CONVERGENCE_TOLERANCE = 0.005  # the fraction of spots that change domain in an epoch
LOUVAIN_NEIGHBOUR_COUNT = 10


def train_network(smoothed: np.ndarray, k: int, epochs: int, seed: int, device: str) -> tuple[np.ndarray, np.ndarray]:
    """Train SpaGCN, searching for the Louvain resolution at which a complete training ends with k domains.

    Args:
        smoothed: AX, shape (spots, components).
        k: The requested number of domains.
        epochs: The maximum number of steps in each training.
        seed: Seeds the initial weights and Louvain.
        device: The torch device.

    Returns:
        The embedding, shape (spots, components), and the domains, shape (spots,).
    """
    enable_determinism(seed)
    x = torch.as_tensor(smoothed, dtype=torch.float32, device=device)
    initial_layer = nn.Linear(x.shape[1], x.shape[1]).to(device)  # uniform in ±1/√width, as in the authors' code
    initial_embedding = initial_layer(x).numpy(force=True)[subsample_indices(len(x), CLUSTERING_MAX_SPOTS)]
    run_louvain = make_scanpy_louvain_partitioner(initial_embedding, LOUVAIN_NEIGHBOUR_COUNT, seed)

    @cache
    def train_at_resolution(resolution: float) -> tuple[nn.Linear, np.ndarray]:
        centres = x.new_tensor(compute_centroids(initial_embedding, run_louvain(resolution)))
        layer = train_layer(initial_layer, x, centres, epochs)
        return layer, _compute_log_assignments(layer(x), centres).argmax(0).numpy(force=True)

    resolution = search_resolution(lambda resolution: train_at_resolution(resolution)[1], k, prefer_highest=True)
    layer, domains = train_at_resolution(resolution)
    return layer(x).numpy(force=True), domains


def train_layer(initial_layer: nn.Linear, x: Tensor, centres: Tensor, epochs: int) -> nn.Linear:
    """Train a copy of a layer by DEC with fixed centres, until under 0.5% of the spots change domain in an epoch.

    Args:
        initial_layer: The layer to copy.
        x: AX, shape (spots, components).
        centres: Shape (centres, components).
        epochs: The maximum number of steps.

    Returns:
        The trained copy.
    """
    layer = copy.deepcopy(initial_layer)
    optimiser = build_adam(layer.parameters(), lr=0.05)
    previous_domains = x.new_empty(0)
    for epoch in range(epochs):
        log_q = _compute_log_assignments(layer(x), centres)
        if epoch % TARGET_UPDATE_INTERVAL == 0:
            log_p = dec.compute_log_target(log_q.detach())
        optimiser.zero_grad()
        dec.compute_kl_divergence(log_p, (log_q.exp() + 1e-6).log()).backward()
        optimiser.step()
        domains = log_q.detach().max(0).indices
        if epoch % TARGET_UPDATE_INTERVAL == 1 and (domains != previous_domains).float().mean() < CONVERGENCE_TOLERANCE:
            break
        previous_domains = domains
    return layer


def _compute_log_assignments(z: Tensor, centres: Tensor) -> Tensor:
    """Return log q. The authors' code raises the kernel to the power α + 1, where DEC has (α + 1) / 2."""
    return (2 * dec.compute_log_assignments(z, centres, DEC_ALPHA)).log_softmax(0)
