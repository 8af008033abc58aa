"""STAGATE's network and its training."""

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array
from torch import Tensor, nn
from torch.nn import functional

from tissuebench.methods.blocks.nn.edge_ops import Edges
from tissuebench.methods.blocks.nn.sparse_matmul import ConstantMatrix, compute_linear_mse
from tissuebench.methods.blocks.nn.training import TrainingLoop, build_adam, enable_determinism

XAVIER_GAIN = 1.414


class Network(nn.Module):
    """A four-layer graph attention autoencoder whose decoder reuses the encoder's weights and attention.

    Attributes:
        weight1: The first encoder layer, shape (genes, hidden_channels).
        weight2: The second encoder layer, shape (hidden_channels, out_channels).
        weight3: The first decoder layer, tied to `weight2`.
        weight4: The second decoder layer, tied to `weight1`.
        target_attention: The attention vector of an edge's target, shape (1, 1, hidden_channels).
        source_attention: The attention vector of an edge's source.
    """

    def __init__(self, gene_count: int, hidden_channels: int, out_channels: int, device: str = "cpu") -> None:
        super().__init__()

        def create_parameter(*shape: int) -> nn.Parameter:
            return nn.Parameter(nn.init.xavier_normal_(torch.empty(shape), XAVIER_GAIN).to(device))

        self.weight1 = create_parameter(gene_count, hidden_channels)
        self.weight2 = create_parameter(hidden_channels, out_channels)
        self.target_attention = create_parameter(1, 1, hidden_channels)
        self.source_attention = create_parameter(1, 1, hidden_channels)
        # As in the authors' code, these share the encoder's storage but have separate gradients and Adam states.
        self.weight3 = nn.Parameter(self.weight2.data)
        self.weight4 = nn.Parameter(self.weight1.data)

    def encode(self, x: ConstantMatrix, edges: Edges) -> tuple[Tensor, Tensor, Tensor]:
        """Run the encoder.

        Args:
            x: Shape (spots, genes).
            edges: The spatial graph with self-loops.

        Returns:
            The embedding, shape (spots, out_channels), the attention coefficients, shape (edges,), and `x @ weight1`.
        """
        projected = x @ self.weight1
        scores = projected @ torch.cat([self.target_attention[0], self.source_attention[0]]).T
        target_scores, source_scores = scores.T
        attention = edges.softmax(edges.add(target_scores, source_scores).sigmoid())
        z = functional.elu_(edges.aggregate(attention, projected)) @ self.weight2
        return z, attention, projected

    def compute_loss(self, x: ConstantMatrix, edges: Edges) -> Tensor:
        """Compute the mean squared reconstruction error of `x`."""
        z, attention, projected = self.encode(x, edges)
        hidden = functional.elu_(edges.aggregate(attention, z) @ self.weight3.T)
        return compute_linear_mse(x, hidden, self.weight4, projected)


def train_network(
    expression: csr_array,
    graph: csr_array,
    hidden_channels: int,
    out_channels: int,
    epochs: int,
    seed: int,
    device: str,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Train STAGATE.

    Args:
        expression: Log-normalised values, shape (spots, genes).
        graph: The spatial graph, without self-loops.
        hidden_channels: The width of the hidden layer.
        out_channels: The width of the embedding.
        epochs: The number of full-batch steps.
        seed: Seeds the initial weights.
        device: The torch device.

    Returns:
        The embedding, shape (spots, out_channels), and the loss curve "reconstruction".
    """
    enable_determinism(seed)
    x = ConstantMatrix(expression, device)
    edges = Edges(graph + eye_array(graph.shape[0]), device)
    network = Network(x.shape[1], hidden_channels, out_channels, device)
    encoder_parameters = [network.weight1, network.weight2, network.target_attention, network.source_attention]
    optimiser = build_adam(encoder_parameters, lr=1e-3, weight_decay=1e-4)
    # A GPU updates the parameters of one group concurrently, and these alias the encoder's.
    optimiser.add_param_group({"params": [network.weight3, network.weight4]})
    loop = TrainingLoop(lambda: network.compute_loss(x, edges), optimiser, max_grad_norm=5)
    loop.run(epochs)
    embedding = network.encode(x, edges)[0].detach().cpu().numpy()
    return embedding, {"reconstruction": loop.get_loss_curve().numpy()}
