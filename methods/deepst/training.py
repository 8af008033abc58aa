"""DeepST's two stages of full-batch training: denoising, then deep embedded clustering (DEC)."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from tissuebench.methods.blocks.nn.dec import train_dec
from tissuebench.methods.blocks.nn.layers import apply_masking_noise
from tissuebench.methods.blocks.nn.sparse_matmul import ConstantMatrix
from tissuebench.methods.blocks.nn.training import TrainingLoop, build_adam, enable_determinism
from tissuebench.methods.deepst.config import TrainingConfig
from tissuebench.methods.deepst.convolutions import CUSTOM_KERNEL_LAYERS, NormalisedGraph
from tissuebench.methods.deepst.network import Network

MASKING_RATE = 0.001
MAX_GRAD_NORM = 5.0


def train_network(
    features: np.ndarray,
    adjacency: csr_array,
    sections: np.ndarray,
    config: TrainingConfig,
    find_centres: Callable[[np.ndarray], np.ndarray],
    seed: int,
    device: str,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Train DeepST.

    Args:
        features: The input, shape (spots, features).
        adjacency: The spatial graph, without self-loops.
        sections: The section of each spot, shape (spots,).
        config: The settings of the release.
        find_centres: Maps the embedding after denoising to DEC's initial centres.
        seed: Seeds torch.
        device: The torch device.

    Returns:
        The embedding, shape (spots, 28), and the loss curves: "denoising", and "clustering" if DEC ran.
    """
    enable_determinism(seed)
    target = ConstantMatrix(features, device)
    graph = NormalisedGraph(adjacency, device)
    x = target.dense_tensor
    network = Network(x.shape[1], config, sections).to(device)
    optimiser = build_adam(network.parameters(), lr=config.learning_rate, weight_decay=1e-4)
    use_cuda_graph = config.layer in CUSTOM_KERNEL_LAYERS

    def compute_denoising_loss() -> Tensor:
        return network.compute_loss(apply_masking_noise(x, MASKING_RATE), target, graph)[0]

    @torch.no_grad()
    def compute_embedding() -> Tensor:
        network.eval()
        z = network(x, graph)[0]
        network.train()
        return z

    denoising = TrainingLoop(compute_denoising_loss, optimiser, MAX_GRAD_NORM, use_cuda_graph)
    denoising.run(config.epochs)
    curves = {"denoising": denoising.get_loss_curve().numpy()}

    if config.dec_epochs:
        curves["clustering"] = train_dec(
            lambda: network.compute_loss(x, target, graph),
            compute_embedding,
            find_centres(compute_embedding().cpu().numpy()),
            optimiser,
            config.dec_epochs,
            config.dec_weight,
            config.dec_alpha,
            MAX_GRAD_NORM,
            use_cuda_graph,
        )
    return compute_embedding().cpu().numpy(), curves
