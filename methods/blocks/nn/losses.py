"""Loss terms that several networks share."""

import numpy as np
import torch
from torch import Tensor

MAX_LOG_STD = 20.0  # the variance overflows float32 from 44


def limit_log_std(log_std: Tensor) -> Tensor:
    """Cap a posterior's log standard deviation, so that an outlier cannot make the loss, and then the weights, NaN."""
    return log_std.clamp(max=MAX_LOG_STD)


def compute_prior_loss(mean: Tensor, log_std: Tensor) -> Tensor:
    """Compute the KL divergence of a diagonal Gaussian posterior from the standard normal prior.

    Args:
        mean: Shape (spots, dimensions).
        log_std: Shape (spots, dimensions).

    Returns:
        The sum over spots and dimensions, divided by spots², as DeepST and SEDR do.
    """
    return (mean.square() + (2 * log_std).exp() - 1 - 2 * log_std).sum() / (2 * len(mean) ** 2)


def build_cross_entropy_targets(labels: np.ndarray, class_count: int) -> Tensor:
    """Build weights such that −Σ weights · log p is the mean cross-entropy over the labelled spots.

    PyTorch's own cross-entropy has no deterministic implementation on CUDA.

    Args:
        labels: Class numbers of shape (spots,), with −1 for an unlabelled spot.
        class_count: The number of classes.

    Returns:
        One-hot rows divided by the number of labelled spots, shape (spots, class_count).
    """
    one_hot = labels[:, None] == np.arange(class_count)
    return torch.tensor(one_hot / max(one_hot.sum(), 1), dtype=torch.float32)
