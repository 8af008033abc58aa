import networkx as nx
import numpy as np
import pytest

from tissuebench.methods.blocks.clustering.community import cluster_seurat_louvain, find_partition
from tissuebench.methods.blocks.clustering.knn_graphs import build_jaccard_graph


def count_in_steps(resolution):
    return 1 + int(resolution * 10 + 1e-9)


@pytest.mark.parametrize(
    ("count_communities", "prefer_highest", "expected_range"),
    [
        (count_in_steps, True, (0.49, 0.49)),
        (count_in_steps, False, (0.40, 0.40)),
        (lambda resolution: 5 if round(resolution, 2) == 0.53 else count_in_steps(resolution), True, (0.53, 0.53)),
        (lambda resolution: 1 + int(resolution * 1500), True, (4 / 1500, 5 / 1500)),
    ],
    ids=["highest", "lowest", "not monotone", "between steps"],
)
def test_search_finds_the_resolution_that_gives_k(count_communities, prefer_highest, expected_range):
    def partitioner(resolution):
        """Give one spot to each community, and label the first with the resolution."""
        return resolution + np.arange(count_communities(resolution))

    partition = find_partition(partitioner, 5, prefer_highest, window=8)

    assert len(partition) == 5
    assert expected_range[0] - 1e-9 <= partition[0] <= expected_range[1] + 1e-9


def test_search_returns_the_closest_count_if_k_is_unreachable():
    assert len(find_partition(lambda resolution: np.arange(4 if resolution < 1 else 9), 5, True, window=8)) == 4


def test_louvain_has_the_modularity_of_the_best_of_ten_independent_starts():
    """Uniform points have many local optima. The reference is NetworkX, at the lowest resolution that gives k."""
    embedding = np.random.default_rng(0).random((200, 3))
    graph = nx.from_scipy_sparse_array(build_jaccard_graph(embedding))
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    for resolution in np.arange(0.2, 1, 0.1):
        starts = [nx.community.louvain_communities(graph, resolution=resolution, seed=seed) for seed in range(10)]
        modularities = [nx.community.modularity(graph, start, resolution=resolution) for start in starts]
        k = len(starts[np.argmax(modularities)])
        if k >= 4:
            break

    communities = cluster_seurat_louvain(embedding, k, seed=0)

    members = [np.flatnonzero(communities == community) for community in range(communities.max() + 1)]
    assert len(members) == k
    assert nx.community.modularity(graph, members, resolution=resolution) > max(modularities) - 0.002
