"""Deep embedded clustering, DEC (Xie et al. 2016): self-training on sharpened soft cluster assignments."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from tissuebench.methods.blocks.nn.training import TrainingLoop

TARGET_UPDATE_INTERVAL = 20  # epochs


def train_dec(
    compute_network_loss: Callable[[], tuple[Tensor, Tensor]],
    compute_embedding: Callable[[], Tensor],
    initial_centres: np.ndarray,
    optimiser: torch.optim.Optimizer,
    epochs: int,
    kl_weight: float,
    alpha: float,
    max_grad_norm: float | None = None,
    use_cuda_graph: bool = True,
) -> np.ndarray:
    """Train a network and the cluster centres jointly.

    Args:
        compute_network_loss: Returns the network's other loss terms, and its embedding z in training mode.
        compute_embedding: Returns z in evaluation mode, from which the target distribution is updated.
        initial_centres: Shape (centres, dimensions).
        optimiser: The network's optimiser. The centres are added to it as a parameter group.
        epochs: The number of full-batch steps.
        kl_weight: The weight of KL(p ‖ q) in the loss.
        alpha: The degrees of freedom of the Student's t kernel.
        max_grad_norm: See `TrainingLoop`.
        use_cuda_graph: See `TrainingLoop`.

    Returns:
        The loss of each epoch, shape (epochs,).
    """
    first_parameter = optimiser.param_groups[0]["params"][0]  # gives the dtype and the device
    centres = nn.Parameter(first_parameter.new_tensor(initial_centres))
    optimiser.add_param_group({"params": [centres]})
    log_target = first_parameter.new_empty(0)

    def compute_loss() -> Tensor:
        network_loss, z = compute_network_loss()
        return network_loss + kl_weight * compute_kl_divergence(log_target, compute_log_assignments(z, centres, alpha))

    loop = TrainingLoop(compute_loss, optimiser, max_grad_norm, use_cuda_graph)
    for epoch in range(0, epochs, TARGET_UPDATE_INTERVAL):
        new_log_target = compute_log_target(compute_log_assignments(compute_embedding(), centres.detach(), alpha))
        log_target.resize_as_(new_log_target).copy_(new_log_target)  # in place, for the CUDA graph
        loop.run(min(TARGET_UPDATE_INTERVAL, epochs - epoch))
    return loop.get_loss_curve().numpy()


def compute_log_assignments(z: Tensor, centres: Tensor, alpha: float) -> Tensor:
    """Compute the soft assignments q_ji ∝ (1 + ‖z_i − c_j‖² / α)^(−(α+1)/2).

    Args:
        z: Shape (spots, dimensions).
        centres: Shape (centres, dimensions).
        alpha: The degrees of freedom, α.

    Returns:
        log q, shape (centres, spots).
    """
    squared_distances = torch.addmm(centres.square().sum(1, keepdim=True) + z.square().sum(1), centres, z.T, alpha=-2)
    return (torch.log(1 + squared_distances.clamp(min=0) / alpha) * (-(alpha + 1) / 2)).log_softmax(0)


def compute_log_target(log_q: Tensor) -> Tensor:
    """Return log p for the target distribution p_ji ∝ q_ji² / Σ_i q_ji. Both have the shape (centres, spots)."""
    return (2 * log_q - log_q.logsumexp(1, keepdim=True)).log_softmax(0)


def compute_kl_divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    """Return KL(p ‖ q), averaged over the spots. Both arguments have the shape (centres, spots)."""
    return (log_p.exp() * (log_p - log_q)).sum() / log_q.shape[1]
