from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

from tissuebench.methods.baselines.cellcharter import build_delaunay_graph, concatenate_ring_means


def test_ring_means_equal_the_means_at_each_path_length(graph):
    scores = np.random.default_rng(0).normal(size=(120, 4))
    graph = graph.tolil()
    graph[0, :] = graph[:, 0] = 0
    graph = graph.tocsr()
    expected = np.zeros((120, 4, 4))
    for spot, path_lengths in enumerate(shortest_path(graph, unweighted=True)):
        for length in range(4):
            if (path_lengths == length).any():
                expected[spot, length] = scores[path_lengths == length].mean(axis=0)

    np.testing.assert_allclose(concatenate_ring_means(scores, graph, 3), expected.reshape(120, -1), atol=1e-6)


def test_graph_has_the_triangle_sides_of_each_section_without_the_longest(tissue, coords):
    sections = np.arange(120) % 2
    distances = cdist(coords, coords)
    expected = np.zeros((120, 120), dtype=bool)
    for section in (0, 1):
        spots = np.flatnonzero(sections == section)
        is_side = np.zeros_like(expected)
        for triangle in spots[Delaunay(coords[spots]).simplices]:
            for side in permutations(triangle, 2):
                is_side[side] = True
        expected |= is_side & (distances <= np.percentile(distances[is_side], 99))

    actual = build_delaunay_graph(replace(tissue, sections=sections))

    np.testing.assert_array_equal(actual.toarray(), expected)


def test_graph_ignores_a_constant_third_coordinate(tissue, coords):
    actual = build_delaunay_graph(replace(tissue, coords=np.c_[coords, np.ones(120)]))
    np.testing.assert_array_equal(actual.toarray(), build_delaunay_graph(tissue).toarray())


@pytest.mark.parametrize("slope", [0, 1])
def test_graph_handles_collinear_and_single_spots(tissue, slope):
    sections = (np.arange(120) == 0).astype(int)
    coords = np.outer(np.arange(120.0), [1, slope])

    degrees = build_delaunay_graph(replace(tissue, coords=coords, sections=sections)).sum(axis=1)

    assert degrees[0] == 0
    assert degrees[1:].min() > 0
