"""DeepST's network and its losses."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tissuebench.methods.blocks.nn.edge_ops import Edges
from tissuebench.methods.blocks.nn.layers import Dropout, build_dense_block
from tissuebench.methods.blocks.nn.losses import build_cross_entropy_targets, compute_prior_loss, limit_log_std
from tissuebench.methods.blocks.nn.sparse_matmul import ConstantMatrix, compute_affine_mse
from tissuebench.methods.deepst.config import TrainingConfig
from tissuebench.methods.deepst.convolutions import NormalisedGraph, build_convolution

DROPOUT_RATE = 0.01
HIDDEN_WIDTH = 32
CODE_WIDTH = 20
GRAPH_HIDDEN_WIDTH = 64
LATENT_WIDTH = 8
EMBEDDING_WIDTH = CODE_WIDTH + LATENT_WIDTH


class Network(nn.Module):
    """An autoencoder whose code feeds a variational graph encoder. The embedding z joins the code and the latent.

    Args:
        feature_count: The width of the input.
        config: The layer type, the output type and the loss weights.
        sections: The section of each spot, shape (spots,). With several, a discriminator may be added.
    """

    def __init__(self, feature_count: int, config: TrainingConfig, sections: np.ndarray) -> None:
        super().__init__()
        self.config = config
        self.encoder = nn.Sequential(
            build_dense_block(feature_count, HIDDEN_WIDTH, nn.ELU(), DROPOUT_RATE),
            build_dense_block(HIDDEN_WIDTH, CODE_WIDTH, nn.ELU(), DROPOUT_RATE),
        )
        self.decoder = build_dense_block(EMBEDDING_WIDTH, HIDDEN_WIDTH, nn.ELU(), DROPOUT_RATE)
        self.output_layer = (
            build_dense_block(HIDDEN_WIDTH, feature_count, nn.Sigmoid(), DROPOUT_RATE)
            if config.sigmoid_output
            else nn.Linear(HIDDEN_WIDTH, feature_count)
        )
        self.hidden_convolution = build_convolution(config.layer, CODE_WIDTH, GRAPH_HIDDEN_WIDTH)
        self.batch_norm = nn.BatchNorm1d(GRAPH_HIDDEN_WIDTH)
        self.mean_convolution = build_convolution(config.layer, GRAPH_HIDDEN_WIDTH, LATENT_WIDTH)
        self.log_std_convolution = build_convolution(config.layer, GRAPH_HIDDEN_WIDTH, LATENT_WIDTH)
        self.edge_dropout = Dropout(DROPOUT_RATE)
        is_adversarial = config.domain_weight > 0 and sections.any()
        self.discriminator = Discriminator(sections, config.tied_discriminator) if is_adversarial else None

    def forward(self, x: Tensor, graph: NormalisedGraph) -> tuple[Tensor, Tensor, Tensor]:
        """Encode `x`, shape (spots, features). In evaluation mode the latent is its mean.

        Returns:
            z, shape (spots, 28), and the latent's mean and log standard deviation, each of shape (spots, 8).
        """
        code = self.encoder(x)
        hidden = self.batch_norm(self.hidden_convolution(code, graph)).relu_()
        mean = self.mean_convolution(hidden, graph)
        log_std = limit_log_std(self.log_std_convolution(hidden, graph))
        latent = mean + log_std.exp() * torch.randn_like(mean) if self.training else mean
        return torch.cat([code, latent], dim=1), mean, log_std

    def compute_loss(self, x: Tensor, target: ConstantMatrix, graph: NormalisedGraph) -> tuple[Tensor, Tensor]:
        """Compute every loss term except DEC's.

        Args:
            x: The input, possibly with masking noise, shape (spots, features).
            target: The uncorrupted input.
            graph: The spatial graph.

        Returns:
            The loss, and the z on which it was computed.
        """
        z, mean, log_std = self(x, graph)
        loss = self.config.edge_weight * compute_edge_loss(self.edge_dropout(z), graph)
        loss = loss + self.config.prior_weight * compute_prior_loss(mean, log_std)
        loss = loss + self.config.reconstruction_weight * self._compute_reconstruction_loss(z, target)
        if self.discriminator is not None:
            loss = loss + self.config.domain_weight * self.discriminator(z)
        return loss, z

    def _compute_reconstruction_loss(self, z: Tensor, target: ConstantMatrix) -> Tensor:
        hidden = self.decoder(z)
        if isinstance(self.output_layer, nn.Linear):
            return compute_affine_mse(target, hidden, self.output_layer)
        return functional.mse_loss(self.output_layer(hidden), target.dense_tensor)


class Discriminator(nn.Module):
    """Classifies each spot's section from z, through a gradient reversal layer (Ganin et al. 2016).

    Args:
        sections: The section of each spot, shape (spots,).
        tied: Whether the two hidden layers share their weights.
    """

    def __init__(self, sections: np.ndarray, tied: bool) -> None:
        super().__init__()
        section_count = int(sections.max()) + 1
        first_layer = nn.Linear(EMBEDDING_WIDTH, EMBEDDING_WIDTH)
        second_layer = first_layer if tied else nn.Linear(EMBEDDING_WIDTH, EMBEDDING_WIDTH)
        output_layer = nn.Linear(EMBEDDING_WIDTH, section_count)
        self.layers = nn.Sequential(first_layer, nn.ReLU(), second_layer, nn.ReLU(), output_layer)
        self.targets = nn.Buffer(build_cross_entropy_targets(sections, section_count).T.contiguous())

    def forward(self, z: Tensor) -> Tensor:
        """Return the mean cross-entropy."""
        reversed_z = 2 * z.detach() - z  # the value of z, with the opposite gradient
        return -(self.layers(reversed_z).T.log_softmax(0) * self.targets).sum()


def compute_edge_loss(z: Tensor, edges: Edges) -> Tensor:
    """Compute the authors' cross-entropy over all pairs of spots, from the edges alone.

    They use σ(z_i·z_j) · Y_ij as the logit, so every pair without an edge adds the constant ln 2.

    Args:
        z: Shape (spots, dimensions).
        edges: The graph Y, with self-loops.

    Returns:
        A scalar.
    """
    pair_count = edges.node_count**2
    non_loop_edge_count = edges.edge_count - edges.node_count
    edge_terms = -functional.logsigmoid(edges.dot(z).sigmoid()).sum()
    non_edge_terms = (pair_count - edges.edge_count) * math.log(2)
    return (edge_terms + non_edge_terms) / (2 * (pair_count - non_loop_edge_count))
