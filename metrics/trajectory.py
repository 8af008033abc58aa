"""PAGA (Wolf et al. 2019), and how well it recovers the order of cortical layers."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

from tissuebench.metrics.agreement import compute_contingency_table

LAYER_PATTERN = re.compile(r"(?:l|layer)[ _.-]?(\d+)(?:[/-]\d+)?[ab]?", re.IGNORECASE)
WHITE_MATTER_PATTERN = re.compile(r"wm|cc|white[ _.]?matter|corpus[ _.]callosum", re.IGNORECASE)


def compute_paga(graph: csr_array, domains: np.ndarray) -> np.ndarray:
    """Compute the connectivities of `scanpy.tl.paga`, without the cost of importing scanpy in every trial.

    Args:
        graph: The result of `build_neighbour_graph`, (spots, spots).
        domains: Domain indices, (spots,).

    Returns:
        For each pair of domains, the ratio of observed to expected edges, capped at 1: (domains, domains).
    """
    domain_sizes = np.bincount(domains)
    edge_counts = compute_contingency_table(domains[graph.indices], np.repeat(domains, np.diff(graph.indptr)))
    edge_counts = np.pad(edge_counts, [(0, len(domain_sizes) - length) for length in edge_counts.shape])
    expected_counts = np.outer(edge_counts.sum(axis=1), domain_sizes) / (len(domains) - 1)
    ratios = (edge_counts + edge_counts.T) / np.maximum(expected_counts + expected_counts.T, 1e-12)
    connectivities = np.minimum(ratios, 1)
    np.fill_diagonal(connectivities, 0)
    return connectivities


def compute_paga_tree(connectivities: np.ndarray) -> list[tuple[int, int]]:
    """Return the edges of the maximum spanning tree of `connectivities`, (domains, domains), as pairs of domains."""
    rows, columns = minimum_spanning_tree(np.where(connectivities > 0, 2 - connectivities, 0)).nonzero()
    return list(zip(rows.tolist(), columns.tolist(), strict=True))


def order_recovery(labels: np.ndarray, domains: np.ndarray, graph: csr_array, order: Sequence[int]) -> float:
    """Compute the fraction of adjacent layers that the PAGA tree connects (Wolf et al. 2019).

    Args:
        labels: Class indices, (spots,), with −1 for an unlabelled spot.
        domains: Domain indices, (spots,). Each domain represents its most frequent class.
        graph: The result of `build_neighbour_graph` on the method's embedding.
        order: The class indices of the layers, in anatomical order.

    Returns:
        A score from 0 to 1, or NaN if fewer than three of the layers have spots.
    """
    layers = [layer for layer in order if (labels == layer).any()]
    if len(layers) < 3:
        return np.nan
    counts = compute_contingency_table(labels, domains)
    class_by_domain = np.where(counts.any(axis=1), counts.argmax(axis=1), -1)
    tree_edges = compute_paga_tree(compute_paga(graph, domains))
    connected_pairs = {frozenset(class_by_domain[list(edge)].tolist()) for edge in tree_edges}
    return float(np.mean([frozenset(pair) in connected_pairs for pair in pairwise(layers)]))


def get_layer_order(classes: Sequence[str]) -> list[int]:
    """Find the cortical layers among the names of an annotation's classes.

    Args:
        classes: The class names.

    Returns:
        The indices of names such as "L1", "Layer 2" or "L2/3", by layer number, and then that of the white matter.
    """
    layers = [
        (int(match[1]), name, index) for index, name in enumerate(classes) if (match := LAYER_PATTERN.fullmatch(name))
    ]
    white_matter_indices = [index for index, name in enumerate(classes) if WHITE_MATTER_PATTERN.fullmatch(name)]
    return [index for _, _, index in sorted(layers)] + white_matter_indices[:1]
