"""Σ_ij softplus(z_i·z_j) over all pairs of spots: the dense term of a graph autoencoder's loss."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

GROUP_SIZE = 64
BLOCK_PAIR_COUNT = 2**22  # pairs in memory at a time


def estimate_softplus_sum(z: Tensor, group_size: int = GROUP_SIZE) -> Tensor:
    """Estimate the sum, and so its gradient, without bias from spots × `group_size` pairs.

    The spots are split at random into groups, and one batched product gives all pairs within the groups. Every pair of
    distinct spots is equally likely to be included. The diagonal terms are added exactly.

    Args:
        z: Shape (spots, dimensions).
        group_size: The spots in a group. With at least as many as there are spots, the result is exact.

    Returns:
        A scalar.
    """
    spot_count = len(z)
    group_size = min(group_size, spot_count)
    grouped_count = spot_count // group_size * group_size
    shuffled_z = shuffle_rows(z)
    groups = shuffled_z[:grouped_count].view(-1, group_size, z.shape[1])
    diagonal_terms = softplus(shuffled_z.square().sum(1))
    off_diagonal_sum = softplus(groups @ groups.mT).sum() - diagonal_terms[:grouped_count].sum()
    inverse_sampling_rate = spot_count * (spot_count - 1) / (grouped_count * (group_size - 1))
    return off_diagonal_sum * inverse_sampling_rate + diagonal_terms.sum()


@torch.no_grad()
def compute_softplus_sum(z: Tensor) -> Tensor:
    """Compute the exact sum for `z`, shape (spots, dimensions), in linear memory and without a gradient."""
    total = z.new_zeros(())
    for rows in z.split(max(1, BLOCK_PAIR_COUNT // len(z))):
        total += softplus(rows @ z.T).sum()
    return total


def shuffle_rows(z: Tensor) -> Tensor:
    """Permute the rows of `z` at random, with a deterministic gradient."""
    return _PermuteRows.apply(z, torch.rand(len(z), dtype=torch.float64, device=z.device).argsort())


class _PermuteRows(torch.autograd.Function):
    """`z[order]`, with a backward pass that gathers where PyTorch's would scatter."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, order: Tensor) -> Tensor:
        ctx.order = order
        return z.index_select(0, order)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad.index_select(0, ctx.order.argsort()), None
