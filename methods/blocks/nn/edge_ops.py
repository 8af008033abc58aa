"""Differentiable message passing on a fixed graph, in memory that is linear in the number of edges.

No operation allocates an array of shape (edges, channels), and none scatters. Gradients are gathered over the reversed
graph, so each sum has a fixed order and is deterministic on a GPU too.
"""

import warnings
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

warnings.filterwarnings("ignore", "Sparse (CSR tensor support is in beta|invariant checks are implicitly disabled)")


class Edges:
    """The edges j → i of a sparse matrix with entries (i, j).

    A tensor of edge values has the shape (edges,), in the row-major order of the matrix. The index tensors are int32.

    Attributes:
        node_count: The number of nodes.
        edge_count: The number of edges.
        source: The node j of each edge.
        target: The node i of each edge.
        target_offsets: The CSR row pointers, which delimit the edges that enter each node.
        source_order: The permutation that sorts the edges by source.
        source_offsets: The row pointers of the reversed graph.
        target_in_source_order: `target[source_order]`.
    """

    def __init__(self, graph: csr_array, device: str | torch.device = "cpu") -> None:
        def to_index_tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array, dtype=torch.int32, device=device)

        graph = csr_array(graph).sorted_indices()
        self.node_count = graph.shape[0]
        self.edge_count = graph.nnz
        target = np.repeat(np.arange(self.node_count), np.diff(graph.indptr))
        source_order = np.argsort(graph.indices, kind="stable")
        out_degrees = np.bincount(graph.indices, minlength=self.node_count)
        self.source = to_index_tensor(graph.indices)
        self.target = to_index_tensor(target)
        self.target_offsets = to_index_tensor(graph.indptr)
        self.source_order = to_index_tensor(source_order)
        self.source_offsets = to_index_tensor(np.r_[0, np.cumsum(out_degrees)])
        self.target_in_source_order = to_index_tensor(target[source_order])

    def aggregate(self, weights: Tensor, x: Tensor) -> Tensor:
        """Return out_i = Σ_j weights_ij · x_j, for edge values `weights` and `x` of shape (nodes, channels)."""
        return _Aggregate.apply(self, weights, x)

    def dot(self, x: Tensor) -> Tensor:
        """Return the edge values out_ij = x_i · x_j, for `x` of shape (nodes, channels)."""
        return _Dot.apply(self, x)

    def add(self, target_values: Tensor, source_values: Tensor) -> Tensor:
        """Return the edge values out_ij = target_values_i + source_values_j, for arguments of shape (nodes,)."""
        return _Add.apply(self, target_values, source_values)

    def softmax(self, scores: Tensor) -> Tensor:
        """Normalise the edge values `scores` over the edges that enter each node."""
        return _Softmax.apply(self, scores)

    def _sum_into_targets(self, weights: Tensor, x: Tensor) -> Tensor:
        return multiply_csr_dense(self.source, self.target_offsets, weights, x)

    def _sum_into_sources(self, weights: Tensor, x: Tensor) -> Tensor:
        reordered_weights = weights.index_select(0, self.source_order)
        return multiply_csr_dense(self.target_in_source_order, self.source_offsets, reordered_weights, x)

    def _compute_edge_products(self, x_target: Tensor, x_source: Tensor) -> Tensor:
        shape = (self.node_count, self.node_count)
        pattern = torch.sparse_csr_tensor(self.target_offsets, self.source, x_target.new_zeros(self.edge_count), shape)
        return torch.sparse.sampled_addmm(pattern, x_target.contiguous(), x_source.contiguous().T, beta=0).values()

    def _reduce_by_target(self, values: Tensor, reduction: str) -> Tensor:
        """Give each edge the sum or maximum of `values` over the edges that share its target."""
        return _reduce_segments(values, self.target_offsets, reduction).index_select(0, self.target)


def multiply_csr_dense(indices: Tensor, indptr: Tensor, values: Tensor, x: Tensor) -> Tensor:
    """Multiply a CSR matrix by a dense one through `embedding_bag`, which is faster than PyTorch's sparse product.

    Args:
        indices: The column of each entry.
        indptr: The row pointers, shape (rows + 1,).
        values: The value of each entry.
        x: Shape (columns, channels).

    Returns:
        The product, shape (rows, channels), without a gradient.
    """
    x = x.detach().contiguous()
    values = values.detach().contiguous()
    return functional.embedding_bag(indices, x, indptr, mode="sum", per_sample_weights=values, include_last_offset=True)


def _reduce_segments(values: Tensor, offsets: Tensor, reduction: str = "sum") -> Tensor:
    return torch.segment_reduce(values, reduction, offsets=offsets, unsafe=True)


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, weights: Tensor, x: Tensor) -> Tensor:
        ctx.edges = edges
        ctx.save_for_backward(weights, x)
        return edges._sum_into_targets(weights, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        weights, x = ctx.saved_tensors
        _, needs_weights_grad, needs_x_grad = ctx.needs_input_grad
        weights_grad = ctx.edges._compute_edge_products(grad, x) if needs_weights_grad else None
        x_grad = ctx.edges._sum_into_sources(weights, grad) if needs_x_grad else None
        return None, weights_grad, x_grad


class _Dot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, x: Tensor) -> Tensor:
        ctx.edges = edges
        ctx.save_for_backward(x)
        return edges._compute_edge_products(x, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        (x,) = ctx.saved_tensors
        return None, ctx.edges._sum_into_targets(grad, x) + ctx.edges._sum_into_sources(grad, x)


class _Add(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, target_values: Tensor, source_values: Tensor) -> Tensor:
        ctx.edges = edges
        target_terms = target_values.contiguous().index_select(0, edges.target)
        source_terms = source_values.contiguous().index_select(0, edges.source)
        return target_terms + source_terms

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        edges = ctx.edges
        target_grad = _reduce_segments(grad, edges.target_offsets)
        source_grad = _reduce_segments(grad.index_select(0, edges.source_order), edges.source_offsets)
        return None, target_grad, source_grad


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, scores: Tensor) -> Tensor:
        weights = (scores - edges._reduce_by_target(scores, "max")).exp_()
        weights /= edges._reduce_by_target(weights, "sum")
        ctx.edges = edges
        ctx.save_for_backward(weights)
        return weights

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        (weights,) = ctx.saved_tensors
        return None, weights * (grad - ctx.edges._reduce_by_target(weights * grad, "sum"))
