"""GraphST's network and its training."""

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array
from torch import Tensor, nn
from torch.nn import functional

from tissuebench.methods.blocks.nn.pair_loss import shuffle_rows
from tissuebench.methods.blocks.nn.sparse_matmul import ConstantMatrix, compute_linear_mse
from tissuebench.methods.blocks.nn.training import TrainingLoop, build_adam, enable_determinism
from tissuebench.methods.blocks.pca import compute_principal_components
from tissuebench.methods.blocks.spatial import build_directed_graph, build_undirected_graph, normalise_adjacency

HIDDEN_CHANNELS = 64
RECONSTRUCTION_WEIGHT = 10


class Network(nn.Module):
    """A linear graph autoencoder, with a bilinear discriminator between the original and a corrupted graph.

    Args:
        expression: Shape (spots, genes).
        neighbour_indices: Each spot's spatial neighbours, shape (spots, k).
        device: The torch device.
    """

    def __init__(self, expression: csr_array, neighbour_indices: np.ndarray, device: str = "cpu") -> None:
        super().__init__()
        spot_count, gene_count = expression.shape
        self_loops = eye_array(spot_count)
        self.x = ConstantMatrix(expression, device)
        self.graph = ConstantMatrix(normalise_adjacency(build_undirected_graph(neighbour_indices)) + self_loops, device)
        self.readout_graph = ConstantMatrix(build_directed_graph(neighbour_indices) + self_loops, device)
        self.encoder_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(gene_count, HIDDEN_CHANNELS)))
        self.decoder_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(gene_count, HIDDEN_CHANNELS)))
        self.bilinear_weight = nn.Parameter(
            nn.init.xavier_uniform_(torch.empty(1, HIDDEN_CHANNELS, HIDDEN_CHANNELS))[0]
        )
        self.bilinear_bias = nn.Parameter(torch.zeros(()))
        self.to(device)

    def compute_loss(self) -> Tensor:
        """Compute the weighted reconstruction error plus the symmetric contrastive loss."""
        # Shuffling the rows of X shuffles those of XW, so one product with the genes serves both views.
        projected = self.x @ self.encoder_weight
        z = self.graph @ projected
        original = z.relu()
        corrupted = (self.graph @ shuffle_rows(projected)).relu_()
        contrastive_loss = self._compute_contrastive_loss(original, corrupted)
        contrastive_loss = contrastive_loss + self._compute_contrastive_loss(corrupted, original)
        reconstruction_loss = compute_linear_mse(self.x, self.graph @ z, self.decoder_weight)
        return RECONSTRUCTION_WEIGHT * reconstruction_loss + contrastive_loss

    @torch.no_grad()
    def compute_reconstruction(self) -> np.ndarray:
        """Return the decoder's output in an orthonormal basis of its span, shape (spots, at most 64)."""
        hidden = self.graph @ (self.graph @ (self.x @ self.encoder_weight))
        return hidden.cpu().numpy() @ torch.linalg.qr(self.decoder_weight.cpu(), mode="r").R.numpy().T

    def _compute_contrastive_loss(self, positive: Tensor, negative: Tensor) -> Tensor:
        """Score both views against the local context of `positive`, and return the binary cross-entropy."""
        context = functional.normalize(self.readout_graph @ positive).sigmoid() @ self.bilinear_weight.T
        positive_logits = (positive * context).sum(1) + self.bilinear_bias
        negative_logits = (negative * context).sum(1) + self.bilinear_bias
        return (functional.softplus(-positive_logits) + functional.softplus(negative_logits)).mean() / 2


def train_network(
    expression: csr_array, neighbour_indices: np.ndarray, component_count: int, epochs: int, seed: int, device: str
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Train GraphST.

    Args:
        expression: Values of unit variance, shape (spots, genes).
        neighbour_indices: Each spot's spatial neighbours, shape (spots, k).
        component_count: The number of principal components of the reconstruction.
        epochs: The number of full-batch steps.
        seed: Seeds the initial weights and the shuffles.
        device: The torch device.

    Returns:
        The embedding, shape (spots, components), and the loss curve "total".
    """
    enable_determinism(seed)
    network = Network(expression, neighbour_indices, device)
    loop = TrainingLoop(network.compute_loss, build_adam(network.parameters(), lr=1e-3))
    loop.run(epochs)
    embedding = compute_principal_components(csr_array(network.compute_reconstruction()), component_count)
    return embedding, {"total": loop.get_loss_curve().numpy()}
