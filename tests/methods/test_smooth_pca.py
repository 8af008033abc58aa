import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from tissuebench.methods.blocks.spatial import build_directed_graph, build_knn_graph, nearest
from tissuebench.methods.interface import Task
from tissuebench.methods.smooth_pca import SmoothPCA, compute_morans_i


@pytest.fixture
def log_values(sample):
    depth = sample.tissue.x.sum(axis=1)
    return np.log1p(sample.tissue.x.toarray() / depth[:, None] * np.median(depth))


@pytest.fixture
def dense_morans_i(sample, log_values):
    z_scores = scale(log_values.astype(float))
    weights = build_directed_graph(nearest(sample.tissue.coords, sample.tissue.sections, 6)).toarray()
    return np.einsum("ig,ij,jg->g", z_scores, weights, z_scores) / weights.sum()


def test_morans_i_equals_the_dense_formula(sample, log_values, dense_morans_i):
    np.testing.assert_allclose(compute_morans_i(csr_array(log_values), sample.tissue), dense_morans_i, atol=1e-4)


def test_embedding_equals_the_dense_formula(sample, log_values, dense_morans_i, monkeypatch):
    monkeypatch.setattr("tissuebench.methods.blocks.spatial_smoothing.BLOCK_ENTRY_COUNT", 40 * 70)
    tissue = sample.tissue
    adjacency = build_knn_graph(tissue.coords, tissue.sections, 6).toarray() + np.eye(300)
    transition = adjacency / adjacency.sum(axis=1, keepdims=True)
    z_scores = scale(log_values.astype(float))[:, np.argsort(-dense_morans_i)[:40]]
    expected = transition @ transition @ PCA(3, svd_solver="full").fit_transform(transition @ z_scores)

    method = SmoothPCA(genes=40, components=3, steps=3)
    features = {name: feature.compute(tissue) for name, feature in method.features().items()}
    method.fit(Task(tissue, None, 0, features=features))

    np.testing.assert_allclose(np.abs(method.embed()), np.abs(expected) * (299 / 300) ** 0.5, atol=2e-3)


def test_default_steps_are_the_scale_times_the_predictive_steps(sample):
    def embed(method, predictive_steps):
        features = {name: feature.compute(sample.tissue) for name, feature in method.features().items()}
        method.fit(Task(sample.tissue, None, 0, features=features | {"predictive_steps": predictive_steps}))
        return method.embed()

    np.testing.assert_array_equal(embed(SmoothPCA(scale=1.5), 4), embed(SmoothPCA(steps=6), 1))
