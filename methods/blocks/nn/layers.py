"""Dropout, and the fully connected block that several networks share."""

import math

import torch
from torch import Tensor, nn


def sample_dropout_mask(x: Tensor, rate: float, scale: float = 1.0) -> Tensor:
    """Return a tensor like `x` whose entries are independently 0 with probability `rate`, and `scale` otherwise."""
    return _zero_random_entries(x.new_full((x.numel() + 1,), scale), rate).view(x.shape)


def apply_masking_noise(x: Tensor, rate: float) -> Tensor:
    """Return `x * sample_dropout_mask(x, rate)`, computed in one pass. `x` must not require a gradient."""
    return _zero_random_entries(torch.cat([x.ravel(), x.new_zeros(1)]), rate).view(x.shape)


def apply_dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Apply dropout. It equals PyTorch's in distribution, and is faster at low rates."""
    if not (training and rate):
        return x
    return x * sample_dropout_mask(x, rate, 1 / (1 - rate))


class Dropout(nn.Dropout):
    """`apply_dropout` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return apply_dropout(input, self.p, self.training)


def build_dense_block(in_features: int, out_features: int, activation: nn.Module, dropout: float) -> nn.Sequential:
    """Build the block of DeepST, stMVC and SEDR: linear, batch norm, `activation`, and dropout at rate `dropout`."""
    return nn.Sequential(
        nn.Linear(in_features, out_features),
        nn.BatchNorm1d(out_features, momentum=0.01, eps=0.001),
        activation,
        Dropout(dropout),
    )


def _zero_random_entries(padded: Tensor, rate: float) -> Tensor:
    """Zero entries of a vector in place with probability `rate`, and return it without its last entry, the padding.

    The gaps between zeros are geometric, so only the zeros cost a random number. The number of gaps drawn is ten
    standard deviations above its expectation, which keeps every shape fixed. The surplus is written to the padding.
    """
    size = len(padded) - 1
    gap_count = math.ceil(size * rate + 10 * math.sqrt(size * rate) + 10)
    gaps = (1 - torch.rand(gap_count, device=padded.device)).log_().div_(math.log1p(-rate)).long() + 1
    zero_indices = (gaps.cumsum(0) - 1).clamp_(max=size)
    return padded.scatter_(0, zero_indices, 0.0)[:size]
