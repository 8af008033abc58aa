import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

from tissuebench.methods.blocks.spatial import build_knn_graph, build_lattice_graph, detect_lattice_degree, nearest

SQUARE_LATTICE = np.indices((15, 15)).reshape(2, -1).T.astype(float)
SINGLE_SECTION = np.zeros(225, int)


def make_jittered_coordinates(layout):
    rng = np.random.default_rng(0)
    row, column = SQUARE_LATTICE.T
    coords_by_layout = {
        "hexagonal": np.c_[column + row % 2 / 2, row * 0.866],
        "square": np.c_[column, row],
        "scattered": rng.random((225, 2)),
    }
    return coords_by_layout[layout] + rng.normal(0, 0.02, (225, 2))


@pytest.fixture
def interleaved_sections():
    return np.random.default_rng(0).random((80, 2)), np.arange(80) % 2


def test_knn_graph_equals_scikit_learn_within_a_section(interleaved_sections):
    coords, sections = interleaved_sections
    directed = kneighbors_graph(coords[::2], 5).toarray()
    actual = build_knn_graph(coords, sections, 5).toarray()
    np.testing.assert_array_equal(actual[::2, ::2], np.maximum(directed, directed.T))


def test_knn_graph_has_no_edges_between_sections(interleaved_sections):
    assert not build_knn_graph(*interleaved_sections, 5).toarray()[::2, 1::2].any()


@given(st.floats(1e-4, 1e4), st.floats(-1e3, 1e3))
def test_knn_graph_breaks_ties_identically_in_any_unit(scale, shift):
    actual = build_knn_graph((SQUARE_LATTICE + shift) * scale, SINGLE_SECTION, 6)
    assert (actual != build_knn_graph(SQUARE_LATTICE, SINGLE_SECTION, 6)).nnz == 0


@pytest.fixture
def duplicate_neighbours():
    """The three nearest of coincident spots, in sections of ten, two and one."""
    return nearest(np.zeros((13, 2)), np.array([0] * 10 + [1, 1, 2]), 3)


def test_nearest_excludes_the_spot_among_duplicates(duplicate_neighbours):
    assert (duplicate_neighbours[:10] != np.arange(10)[:, None]).all()


def test_nearest_stays_in_the_section_among_duplicates(duplicate_neighbours):
    assert (duplicate_neighbours[:10] < 10).all()


def test_nearest_pads_a_small_section_with_the_spot_itself(duplicate_neighbours):
    assert duplicate_neighbours[10:].tolist() == [[11, 10, 10], [10, 11, 11], [12, 12, 12]]


@pytest.mark.parametrize(("layout", "expected"), [("hexagonal", 6), ("square", 4), ("scattered", None)])
def test_lattice_degree_follows_the_layout(layout, expected):
    assert detect_lattice_degree(make_jittered_coordinates(layout) * 37, SINGLE_SECTION) == expected


@pytest.mark.parametrize("layout", ["hexagonal", "square", "scattered"])
def test_lattice_graph_connects_adjacent_spots_or_the_nearest(layout):
    coords = make_jittered_coordinates(layout)
    distances = cdist(coords, coords)
    ranks = distances.argsort().argsort()
    expected = (ranks <= 10) | (ranks.T <= 10) if layout == "scattered" else distances < 1.2

    actual = build_lattice_graph(coords * 37, SINGLE_SECTION, 10).toarray()

    np.testing.assert_array_equal(actual, expected & (distances > 0))
