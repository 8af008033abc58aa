import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from tissuebench.metrics import marker_gini
from tissuebench.metrics.denoising import compute_gini_index, denoise_values
from tissuebench.metrics.neighbours import build_neighbour_graph


@pytest.fixture(scope="module")
def counts(layers):
    """Five exclusive markers for each layer, and ten constant genes."""
    return csr_array(np.c_[np.repeat(np.eye(5)[layers], 5, axis=1), np.ones((300, 10))])


def test_denoising_equals_the_mean_of_the_15_nearest_spots(chain_embedding):
    values = np.random.default_rng(1).poisson(3, (300, 4))
    expected = values[np.argsort(cdist(chain_embedding, chain_embedding), axis=1)[:, :15]].mean(axis=1)
    assert denoise_values(values, build_neighbour_graph(chain_embedding)) == pytest.approx(expected)


def test_gini_index_equals_the_mean_absolute_difference_formula():
    means = np.random.default_rng(0).random((7, 3))
    expected = np.abs(means[:, None] - means).sum(axis=(0, 1)) / (2 * 7**2 * means.mean(axis=0))
    assert compute_gini_index(means) == pytest.approx(expected)


def test_marker_gini_is_maximal_for_separated_classes(counts, layers, chain_embedding):
    graph = build_neighbour_graph(10 * np.eye(5)[layers] + chain_embedding[:, 1:])
    assert marker_gini(counts, layers, graph) == pytest.approx(4 / 5)


def test_marker_gini_is_low_for_a_random_embedding(counts, layers):
    assert marker_gini(counts, layers, build_neighbour_graph(np.random.default_rng(1).random((300, 2)))) < 0.15
