"""PAGA and Leiden clustering on the neighbour graph of an embedding."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import igraph
import numpy as np
import pandas as pd
from scipy.sparse import csr_array, csr_matrix

from tissuebench.metrics.neighbours import NEIGHBOUR_COUNT, build_neighbour_graph

LEIDEN_RESOLUTION = 0.3


def compute_paga_connectivities(graph: csr_array, domains: np.ndarray) -> np.ndarray:
    """Run scanpy's PAGA (Wolf et al. 2019).

    Args:
        graph: The result of `build_neighbour_graph`, (spots, spots).
        domains: Domain indices, (spots,).

    Returns:
        The connectivity of each pair of domains, from 0 to 1: (domains, domains).
    """
    domain_count = domains.max() + 1
    if np.array_equal(domains[graph.indices], np.repeat(domains, np.diff(graph.indptr))):
        return np.zeros((domain_count, domain_count))  # scanpy raises a ValueError if no edge joins two domains

    import anndata
    import scanpy  # a report whose analyses are all stored does not import it

    domain_column = pd.Categorical.from_codes(domains, np.arange(domain_count).astype(str))
    data = anndata.AnnData(obs=pd.DataFrame({"domain": domain_column}, index=np.arange(len(domains)).astype(str)))
    data.obsp["distances"] = csr_matrix(graph)
    data.obsp["connectivities"] = data.obsp["distances"]  # required, although PAGA only counts the edges
    data.uns["neighbors"] = {"params": {"n_neighbors": NEIGHBOUR_COUNT}}
    scanpy.tl.paga(data, "domain")
    return data.uns["paga"]["connectivities"].toarray()


def compute_leiden_clusters(embedding: np.ndarray) -> np.ndarray:
    """Cluster spots with the Leiden algorithm at `LEIDEN_RESOLUTION`.

    Args:
        embedding: Shape (spots, dimensions).

    Returns:
        Cluster indices, (spots,), numbered by decreasing size.
    """
    edges = np.transpose(build_neighbour_graph(embedding).tocoo().coords)
    graph = igraph.Graph(len(embedding), edges.tolist(), directed=True)
    with _seed_igraph():
        clusters = np.array(
            graph.as_undirected().community_leiden("modularity", resolution=LEIDEN_RESOLUTION).membership
        )
    size_ranks = np.argsort(np.argsort(-np.bincount(clusters), kind="stable"))
    return size_ranks[clusters]


@contextmanager
def _seed_igraph() -> Iterator[None]:
    igraph.set_random_number_generator(random.Random(0))
    try:
        yield
    finally:
        igraph.set_random_number_generator(random)
