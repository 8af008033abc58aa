import random

import igraph
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness

from tissuebench.metrics.neighbours import build_neighbour_graph
from tissuebench.reports.analyses.umap_layout import compute_edge_weights, compute_umap

EMBEDDING = np.random.default_rng(0).normal(size=(300, 6)) + 8 * np.eye(6)[np.repeat([0, 1, 2], [90, 60, 150])]


@pytest.fixture(scope="module")
def layout():
    return compute_umap(EMBEDDING)


def test_umap_preserves_neighbours_as_well_as_igraph(layout):
    edges = build_neighbour_graph(EMBEDDING).tocoo()
    components = PCA(2).fit_transform(EMBEDDING)
    random.seed(0)
    graph = igraph.Graph(300, np.transpose(edges.coords).tolist(), directed=True)
    reference = graph.layout_umap(dist=edges.data.tolist(), seed=components.tolist(), min_dist=0.1, epochs=80).coords
    min_score = trustworthiness(EMBEDDING, np.array(reference)) - 0.01
    assert trustworthiness(EMBEDDING, components) < min_score
    assert trustworthiness(EMBEDDING, layout) > min_score


def test_umap_is_deterministic(layout):
    np.testing.assert_array_equal(compute_umap(EMBEDDING), layout)


@pytest.mark.parametrize(
    "embedding",
    [np.zeros((40, 3)), np.eye(2), np.repeat(np.eye(3), 20, axis=0), EMBEDDING[:, :1], 1e20 * EMBEDDING],
    ids=["constant", "two spots", "duplicates", "one dimension", "large values"],
)
def test_umap_gives_each_spot_a_distinct_finite_position(embedding):
    actual = compute_umap(embedding)
    assert np.isfinite(actual).all()
    assert len(np.unique(actual, axis=0)) == len(embedding)


def test_edge_weights_equal_the_formula_of_the_paper():
    directed = np.zeros((300, 300))
    for spot, distances in enumerate(cdist(EMBEDDING, EMBEDDING)):
        neighbours = np.argsort(distances)[1:15]
        offsets = distances[neighbours] - distances[neighbours[0]]
        bandwidth = brentq(lambda width, offsets: np.exp(-offsets / width).sum() - np.log2(15), 1e-6, 100, (offsets,))
        directed[spot, neighbours] = np.exp(-offsets / bandwidth)
    actual = compute_edge_weights(build_neighbour_graph(EMBEDDING)).toarray()
    np.testing.assert_allclose(actual, 1 - (1 - directed) * (1 - directed.T), atol=1e-6)
