"""SEDR's network and its two stages of training."""

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array
from torch import Tensor, nn
from torch.nn import functional

from tissuebench.methods.blocks.clustering.kmeans import cluster_kmeans, compute_centroids
from tissuebench.methods.blocks.nn.dec import train_dec
from tissuebench.methods.blocks.nn.edge_ops import Edges
from tissuebench.methods.blocks.nn.layers import apply_dropout, build_dense_block
from tissuebench.methods.blocks.nn.losses import compute_prior_loss, limit_log_std
from tissuebench.methods.blocks.nn.sparse_matmul import ConstantMatrix
from tissuebench.methods.blocks.nn.training import TrainingLoop, build_adam, enable_determinism
from tissuebench.methods.blocks.spatial import normalise_adjacency

DROPOUT_RATE = 0.2
MASK_RATE = 0.8
DEC_CENTRE_COUNT = 10
RECONSTRUCTION_WEIGHT = 10
GRAPH_LOSS_WEIGHT = 0.1


class Network(nn.Module):
    """An encoder whose code feeds a variational graph encoder. The embedding joins their 16 dimensions each.

    Args:
        x: The input, shape (spots, features).
        graph: The spatial graph, without self-loops.
        seed: Seeds the negative pairs of the graph loss, which are drawn once.
        device: The torch device.
    """

    def __init__(self, x: np.ndarray, graph: csr_array, seed: int, device: str = "cpu") -> None:
        super().__init__()
        spot_count, feature_count = x.shape
        adjacency = csr_array(graph + eye_array(spot_count))
        pairs = _add_negative_pairs(adjacency, seed)
        self.x = nn.Buffer(torch.tensor(x, dtype=torch.float32))
        self.is_edge = nn.Buffer(torch.tensor(pairs.data < 0, dtype=torch.float32))
        self.graph = ConstantMatrix(normalise_adjacency(adjacency), device)
        self.pairs = Edges(pairs, device)
        self.edge_loss_weight = spot_count**2 / (2 * max(spot_count**2 - adjacency.nnz, 1))
        self.mask_token = nn.Parameter(torch.zeros(1, feature_count))
        self.encoder = nn.Sequential(
            build_dense_block(feature_count, 64, nn.ELU(), DROPOUT_RATE),
            build_dense_block(64, 16, nn.ELU(), DROPOUT_RATE),
        )
        self.hidden_weight = _create_weight(16, 64)
        self.mean_weight = _create_weight(64, 16)
        self.log_std_weight = _create_weight(64, 16)
        self.decoder_weight = _create_weight(32, feature_count)
        self.to(device)

    def forward(self) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """Add the mask token to a random 80% of the spots, in evaluation mode too, and encode.

        Returns:
            z, shape (spots, 32); the mean and log standard deviation of its second half; the masked input; and the
            mask, shape (spots,), which is 1 for a masked spot.
        """
        spot_count = len(self.x)
        permutation = torch.rand(spot_count, dtype=torch.float64, device=self.x.device).argsort()
        mask = (permutation < int(MASK_RATE * spot_count)).float()
        masked_x = torch.addmm(self.x, mask[:, None], self.mask_token)
        code = self.encoder(masked_x)
        hidden = self._convolve(code, self.hidden_weight).relu_()
        mean = self._convolve(hidden, self.mean_weight)
        log_std = limit_log_std(self._convolve(hidden, self.log_std_weight))
        latent = mean + log_std.exp() * torch.randn_like(mean) if self.training else mean
        return torch.cat([code, latent], dim=1), mean, log_std, masked_x, mask

    def compute_loss(self, include_cosine_error: bool) -> tuple[Tensor, Tensor]:
        """Compute every loss term except DEC's.

        Args:
            include_cosine_error: Whether to add the scaled cosine error of the masked spots, as in pretraining.

        Returns:
            The loss, and the z on which it was computed.
        """
        z, mean, log_std, masked_x, mask = self()
        reconstruction = self._convolve(z, self.decoder_weight)
        edge_loss = functional.binary_cross_entropy_with_logits(self.pairs.dot(z), self.is_edge)
        graph_loss = self.edge_loss_weight * edge_loss + compute_prior_loss(mean, log_std)
        loss = RECONSTRUCTION_WEIGHT * functional.mse_loss(reconstruction, self.x) + GRAPH_LOSS_WEIGHT * graph_loss
        if include_cosine_error:
            norm_products = (reconstruction.norm(dim=1) * masked_x.norm(dim=1)).clamp(min=1e-12)
            cosines = (reconstruction * masked_x).sum(1) / norm_products
            loss = loss + (1 - cosines).pow(3) @ mask / mask.sum()
        return loss, z

    def _convolve(self, x: Tensor, weight: Tensor) -> Tensor:
        """Compute Â X W after dropout, propagating on the side of W that has fewer channels."""
        x = apply_dropout(x, DROPOUT_RATE, self.training)
        in_channels, out_channels = weight.shape
        return (self.graph @ x) @ weight if in_channels < out_channels else self.graph @ (x @ weight)


def train_network(
    x: np.ndarray, graph: csr_array, epochs: int, dec_epochs: int, seed: int, device: str
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Train SEDR.

    Args:
        x: The input, shape (spots, features).
        graph: The spatial graph, without self-loops.
        epochs: The steps of masked pretraining.
        dec_epochs: The steps of DEC, which starts from k-means centres.
        seed: Seeds all draws.
        device: The torch device.

    Returns:
        The embedding, shape (spots, 32), and the loss curves "masking" and "clustering".
    """
    enable_determinism(seed)
    network = Network(x, graph, seed, device)
    optimiser = build_adam(network.parameters(), lr=0.01, weight_decay=0.01)

    @torch.no_grad()
    def compute_embedding() -> Tensor:
        network.eval()
        z = network()[0]
        network.train()
        return z

    pretraining = TrainingLoop(lambda: network.compute_loss(include_cosine_error=True)[0], optimiser)
    pretraining.run(epochs)
    masking_curve = pretraining.get_loss_curve().numpy()  # reports a divergence before k-means receives NaN

    z = compute_embedding().cpu().numpy()
    centres = compute_centroids(z, cluster_kmeans(z, DEC_CENTRE_COUNT, seed, start_count=20))
    dec_curve = train_dec(
        lambda: network.compute_loss(include_cosine_error=False),
        compute_embedding,
        centres,
        optimiser,
        dec_epochs,
        kl_weight=1 / DEC_CENTRE_COUNT,
        alpha=1,
    )
    curves = {"masking": masking_curve, "clustering": dec_curve}
    return compute_embedding().cpu().numpy(), curves


def _create_weight(in_channels: int, out_channels: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(in_channels, out_channels)))


def _add_negative_pairs(adjacency: csr_array, seed: int) -> csr_array:
    """Draw as many random pairs in each row as it has edges. Edges get negative entries, and other pairs positive."""
    columns = np.random.default_rng(seed).integers(adjacency.shape[0], size=adjacency.nnz)
    random_pairs = csr_array((np.ones(adjacency.nnz), columns, adjacency.indptr.copy()), shape=adjacency.shape)
    random_pairs.sum_duplicates()
    return csr_array(random_pairs.sign() - 2 * adjacency).sorted_indices()
