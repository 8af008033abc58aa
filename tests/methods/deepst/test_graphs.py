from dataclasses import replace

import numpy as np
import pytest

from tissuebench.methods.deepst.graphs import build_spatial_graph

GRAPH_TYPES = ["knn", "radius", "adaptive", "3d"]


@pytest.fixture(scope="module")
def tissue(simulated):
    """Three stacked sections, of which the last lies between the others."""
    tissue = simulated(spots=1200, sections=3).tissue
    return replace(tissue, coords=np.c_[tissue.coords, np.array([0, 2e6, 1e6])[tissue.sections]])


@pytest.mark.parametrize("graph_type", GRAPH_TYPES)
def test_only_the_3d_graph_connects_adjacent_sections(tissue, graph_type):
    graph = build_spatial_graph(tissue, graph_type, 12).tocoo()
    section_pairs = zip(tissue.sections[graph.row], tissue.sections[graph.col], strict=True)
    actual = {(first, second) for first, second in section_pairs if first < second}
    assert actual == ({(0, 2), (1, 2)} if graph_type == "3d" else set())


@pytest.mark.parametrize(
    ("graph_type", "expected", "tolerance"), [("knn", 12, 0), ("radius", 6, 0), ("adaptive", 12, 0), ("3d", 18, 3)]
)
def test_middle_section_has_the_expected_median_degree(tissue, graph_type, expected, tolerance):
    degrees = build_spatial_graph(tissue, graph_type, 12).sum(axis=1)
    assert np.median(degrees[tissue.sections == 2]) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("graph_type", GRAPH_TYPES)
def test_graph_is_symmetric_and_binary(tissue, graph_type):
    graph = build_spatial_graph(tissue, graph_type, 12)
    assert (graph != graph.T).nnz == 0
    assert set(graph.data) == {1}
