"""stMVC's networks: a semi-supervised graph attention autoencoder (SGATE) for each view, and their fusion."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from tissuebench.methods.blocks.nn.edge_ops import Edges
from tissuebench.methods.blocks.nn.gat import GraphAttention
from tissuebench.methods.blocks.nn.layers import Dropout

XAVIER_GAIN = 1.414

PairSum = Callable[[Tensor], Tensor]
"""Maps an embedding z to Σ_ij softplus(z_i·z_j), exactly or as an estimate."""


class SGATE(nn.Module):
    """A layer of two attention heads, a layer of one, and a linear classifier.

    Args:
        edges: The view's graph, with self-loops.
        in_channels: The width of the input.
        hidden_channels: The width of each head of the first layer.
        out_channels: The width of the embedding.
        class_count: The number of label classes.
        dropout: The dropout rate of the features and of the attention coefficients.
    """

    def __init__(
        self, edges: Edges, in_channels: int, hidden_channels: int, out_channels: int, class_count: int, dropout: float
    ) -> None:
        super().__init__()
        self.edges = edges
        self.dropout = Dropout(dropout)
        self.heads = nn.ModuleList(_build_attention_head(in_channels, hidden_channels, dropout) for _ in range(2))
        self.output_head = _build_attention_head(2 * hidden_channels, out_channels, dropout)
        self.classifier = nn.Linear(out_channels, class_count, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Map `x` from (spots, in_channels) to (spots, out_channels)."""
        x = self.dropout(x)
        hidden = functional.elu(torch.cat([head(x, self.edges) for head in self.heads], dim=1))
        return functional.elu(self.output_head(self.dropout(hidden), self.edges))

    def compute_loss(self, z: Tensor, targets: Tensor, label_weight: float, pair_sum: PairSum) -> Tensor:
        """Add the graph reconstruction loss of this view's embedding `z` and its weighted classification loss."""
        reconstruction_loss = compute_reconstruction_loss(self.dropout(z), self.edges, pair_sum)
        return reconstruction_loss + label_weight * compute_classification_loss(self.classifier, z, targets)


class Fusion(nn.Module):
    """A weighted mean of two views with weights for each spot, and a classifier of the result.

    Args:
        channels: The width of each view's embedding.
        class_count: The number of label classes.
        use_attention: Whether the weights are learnt by attention. Otherwise both are 0.5.
    """

    def __init__(self, channels: int, class_count: int, use_attention: bool) -> None:
        super().__init__()
        bound = _compute_xavier_bound(channels)
        self.attention_vectors = (
            nn.Parameter(torch.empty(2, 2 * channels).uniform_(-bound, bound)) if use_attention else None
        )
        self.classifier = nn.Sequential(
            nn.Linear(channels, 2 * channels, bias=False), nn.ReLU(), nn.Linear(2 * channels, class_count, bias=False)
        )

    def forward(self, views: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the fused embedding, shape (spots, channels), and the view weights, shape (2, spots)."""
        if self.attention_vectors is None:
            weights = views[0].new_full((2, len(views[0])), 0.5)
        else:
            weights = functional.leaky_relu(self.attention_vectors @ torch.cat(views, dim=1).T, 0.2).softmax(0)
        return torch.lerp(views[0], views[1], weights[1, :, None]), weights


def compute_reconstruction_loss(z: Tensor, edges: Edges, pair_sum: PairSum) -> Tensor:
    """Compute the cross-entropy of σ(z_i·z_j) against the graph, with the edges upweighted to balance the classes.

    Every pair is first counted as a negative, and the edges are then corrected, so only `pair_sum` is dense.

    Args:
        z: Shape (spots, dimensions).
        edges: The graph, with self-loops.
        pair_sum: Computes the term over all pairs.

    Returns:
        A scalar.
    """
    positive_count = edges.edge_count - edges.node_count
    negative_count = edges.node_count**2 - positive_count
    logits = edges.dot(z)
    corrections = negative_count / positive_count * functional.softplus(-logits) - functional.softplus(logits)
    return (pair_sum(z) + corrections.sum()) / (2 * negative_count)


def compute_classification_loss(classifier: nn.Module, z: Tensor, targets: Tensor) -> Tensor:
    """Compute the cross-entropy over the revealed labels. As in the authors' code, probabilities serve as logits.

    Args:
        classifier: Maps `z` to shape (spots, classes).
        z: Shape (spots, dimensions).
        targets: The result of `build_cross_entropy_targets`.

    Returns:
        A scalar.
    """
    return -(classifier(z).T.softmax(0).log_softmax(0) * targets.T).sum()


def _build_attention_head(in_channels: int, out_channels: int, dropout: float) -> GraphAttention:
    head = GraphAttention(in_channels, out_channels, dropout=dropout, bias=False)
    nn.init.xavier_uniform_(head.lin.weight, XAVIER_GAIN)
    bound = _compute_xavier_bound(out_channels)
    for vector in (head.att_src, head.att_dst):
        nn.init.uniform_(vector, -bound, bound)
    return head


def _compute_xavier_bound(channels: int) -> float:
    """Return the bound of Xavier's uniform initialisation for an attention vector of shape (2 × channels, 1)."""
    return XAVIER_GAIN * math.sqrt(6 / (2 * channels + 1))
