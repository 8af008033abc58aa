"""The graph attention (GAT) layer."""

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import GATConv

from tissuebench.methods.blocks.nn.edge_ops import Edges
from tissuebench.methods.blocks.nn.layers import apply_dropout


class GraphAttention(GATConv):
    """PyTorch Geometric's `GATConv` with one head (Veličković et al. 2018), computed on `Edges`.

    out_i = Σ_j α_ij W x_j + b, with α_ij = softmax_j LeakyReLU(a·W x_i + a′·W x_j). The sum commutes with W, so it is
    taken before or after W, whichever has fewer channels.
    """

    def forward(self, x: Tensor, edges: Edges) -> Tensor:
        """Map `x` from (nodes, in_channels) to (nodes, out_channels). `edges` must include the self-loops."""
        weight = self.lin.weight
        attention_vectors = torch.cat([self.att_dst[0], self.att_src[0]])
        if self.in_channels < self.out_channels:
            return functional.linear(self._attend(x, attention_vectors @ weight, edges), weight, self.bias)
        out = self._attend(functional.linear(x, weight), attention_vectors, edges)
        return out if self.bias is None else out + self.bias

    def _attend(self, x: Tensor, attention_vectors: Tensor, edges: Edges) -> Tensor:
        target_scores, source_scores = attention_vectors @ x.T
        alpha = edges.softmax(functional.leaky_relu(edges.add(target_scores, source_scores), self.negative_slope))
        return edges.aggregate(apply_dropout(alpha, self.dropout, self.training), x)
