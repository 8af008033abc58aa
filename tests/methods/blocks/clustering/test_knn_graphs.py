import os

import numpy as np
import pytest
import scanpy as sc
from scipy.spatial.distance import cdist

from tissuebench.methods.blocks.clustering import knn_graphs


def test_approximate_neighbours_match_the_exact_ones(points, monkeypatch):
    expected_distances, expected_indices = knn_graphs.find_embedding_neighbours(points, 6)
    monkeypatch.setattr(knn_graphs, "CLUSTERING_MAX_SPOTS", 100)

    actual_distances, actual_indices = knn_graphs.find_embedding_neighbours(points, 6)

    match_mask = actual_indices == expected_indices
    assert match_mask.mean() > 0.99
    np.testing.assert_allclose(actual_distances[match_mask], expected_distances[match_mask], rtol=1e-4)


def test_pruned_snn_graph_keeps_edges_with_shared_neighbours(points):
    points = points[:90]
    distances = cdist(points, points)
    neighbour_sets = [set(row[1:11]) for row in distances.argsort()]
    directed = np.zeros((90, 90))
    for spot, neighbours in enumerate(neighbour_sets):
        shared_counts = {neighbour: len(neighbours & neighbour_sets[neighbour]) for neighbour in neighbours}
        threshold = max(1, min(5, sorted(shared_counts.values())[-3]))
        columns = [neighbour for neighbour in neighbours if shared_counts[neighbour] >= threshold]
        directed[spot, columns] = 1 / (1 + distances[spot, columns])

    actual = knn_graphs.build_pruned_snn_graph(points, 10).toarray()

    np.testing.assert_allclose(actual, directed + directed.T, rtol=1e-6)


def test_fuzzy_graph_equals_scanpy(points, monkeypatch):
    def fetch_and_add(array, index, value):
        array[index] += value
        return array[index] - value

    if os.environ.get("NUMBA_DISABLE_JIT"):  # this intrinsic of UMAP exists only in compiled code
        monkeypatch.setattr("umap.umap_._atomic_fetch_add_at", fetch_and_add)
    reference = sc.AnnData(points)
    sc.pp.neighbors(reference, n_neighbors=15)

    actual = knn_graphs.build_fuzzy_graph(points, 15).toarray()

    np.testing.assert_allclose(actual, reference.obsp["connectivities"].toarray(), atol=1e-4)


def test_jaccard_graph_equals_the_pruned_jaccard_index(points):
    points = points[:90]
    neighbour_sets = [set(row[:20]) for row in cdist(points, points).argsort()]
    jaccard = np.array([[len(a & b) / len(a | b) for a in neighbour_sets] for b in neighbour_sets])

    actual = knn_graphs.build_jaccard_graph(points).toarray()

    np.testing.assert_allclose(actual, jaccard * (jaccard >= 1 / 15), rtol=1e-6)


@pytest.mark.parametrize("build_graph", [knn_graphs.build_jaccard_graph, knn_graphs.build_pruned_snn_graph])
def test_identical_rows_have_a_bounded_degree_within_their_group(build_graph):
    groups = np.arange(1500) % 3
    graph = build_graph(np.eye(3, 10, dtype=np.float32)[groups], 20)
    sources, targets = graph.nonzero()

    assert np.bincount(sources).max() < 150
    np.testing.assert_array_equal(groups[sources], groups[targets])
