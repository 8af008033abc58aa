"""DeepST's graph convolutions, each with PyTorch Geometric's defaults, on the graph Â = D^−½ (A + I) D^−½."""

import inspect
from functools import cached_property

import torch
import torch_geometric.nn
from scipy.sparse import csr_array, eye_array
from torch import Tensor, nn

from tissuebench.methods.blocks.nn.edge_ops import Edges
from tissuebench.methods.blocks.nn.gat import GraphAttention
from tissuebench.methods.blocks.spatial import normalise_adjacency

CUSTOM_KERNEL_LAYERS = ("GAT", "GCN", "SGC")  # these run on `Edges`, which is faster and allows CUDA graph capture


class NormalisedGraph(Edges):
    """The edges of A + I with their normalised weights.

    Attributes:
        edge_weight: The entries of Â, shape (edges,).
        renormalised_edge_weight: What GCN and SGC make of Â: they reset its diagonal to 1 and normalise it again.
    """

    def __init__(self, adjacency: csr_array, device: str = "cpu") -> None:
        with_self_loops = adjacency + eye_array(adjacency.shape[0])
        super().__init__(with_self_loops, device)
        normalised = normalise_adjacency(with_self_loops)
        with_unit_diagonal = normalised.copy()
        with_unit_diagonal.setdiag(1)
        renormalised = normalise_adjacency(with_unit_diagonal)
        self.edge_weight = torch.tensor(normalised.data, dtype=torch.float32, device=device)
        self.renormalised_edge_weight = torch.tensor(renormalised.data, dtype=torch.float32, device=device)

    @cached_property
    def edge_index(self) -> Tensor:
        """The edges in PyTorch Geometric's format, shape (2, edges)."""
        return torch.stack([self.source, self.target]).long()


class LinearGraphConvolution(nn.Module):
    """Evaluates a `GCNConv` or `SGConv` on `Edges`. With their defaults, the two differ only in initialisation."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor, graph: NormalisedGraph) -> Tensor:
        parameters = dict(self.layer.named_parameters())
        weight = parameters["lin.weight"]
        bias = parameters["bias" if "bias" in parameters else "lin.bias"]
        out_channels, in_channels = weight.shape
        if in_channels < out_channels:
            return nn.functional.linear(graph.aggregate(graph.renormalised_edge_weight, x), weight, bias)
        return graph.aggregate(graph.renormalised_edge_weight, x @ weight.T) + bias


class PyGLayerAdapter(nn.Module):
    """Calls an unmodified PyTorch Geometric layer, with the edge weights if it accepts them."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer
        self.accepts_edge_weight = "edge_weight" in inspect.signature(layer.forward).parameters

    def forward(self, x: Tensor, graph: NormalisedGraph) -> Tensor:
        if self.accepts_edge_weight:
            return self.layer(x, graph.edge_index, graph.edge_weight)
        return self.layer(x, graph.edge_index)


def build_convolution(name: str, in_channels: int, out_channels: int) -> nn.Module:
    """Build the layer `name`, a `LayerName`, as a module that is called with `x` and a `NormalisedGraph`."""
    if name == "GAT":
        return GraphAttention(in_channels, out_channels)
    layer_class = getattr(torch_geometric.nn, "SGConv" if name == "SGC" else f"{name}Conv")
    layer = layer_class(in_channels, out_channels)
    return LinearGraphConvolution(layer) if name in CUSTOM_KERNEL_LAYERS else PyGLayerAdapter(layer)
