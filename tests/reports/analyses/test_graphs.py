import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tissuebench.metrics.neighbours import build_neighbour_graph
from tissuebench.reports.analyses.graphs import compute_leiden_clusters, compute_paga_connectivities

GROUPS = np.repeat([0, 1, 2], [90, 60, 150])
NOISE = np.random.default_rng(0).normal(size=(300, 6))
EMBEDDING = NOISE + 8 * np.eye(6)[GROUPS]


def test_leiden_clusters_are_numbered_by_decreasing_size():
    assert list(compute_leiden_clusters(EMBEDDING)) == list(np.array([1, 2, 0])[GROUPS])


@pytest.mark.parametrize("separation", [2, 100], ids=["overlapping", "disconnected"])
@pytest.mark.parametrize("domains", [GROUPS, 2 * GROUPS], ids=["consecutive", "empty domains"])
def test_paga_equals_the_dense_formula(separation, domains):
    embedding = NOISE + separation * np.eye(6)[GROUPS]
    adjacency = np.eye(300)[np.argsort(cdist(embedding, embedding), axis=1)[:, 1:15]].sum(axis=1)
    membership = np.eye(domains.max() + 1)[domains]
    edge_counts = membership.T @ (adjacency + adjacency.T) @ membership
    sizes = membership.sum(axis=0)
    chance_counts = 2 * 14 * np.outer(sizes, sizes) / 299
    expected = np.minimum(edge_counts / np.maximum(chance_counts, 1e-12), 1)
    np.fill_diagonal(expected, 0)
    assert compute_paga_connectivities(build_neighbour_graph(embedding), domains) == pytest.approx(expected)
