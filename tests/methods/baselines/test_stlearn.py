import numpy as np
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from tissuebench.methods.baselines.stlearn import compute_sme_components


def test_components_equal_the_dense_formula(tissue, coords, normalised_counts, assert_components_of):
    x = np.log1p(normalised_counts)
    morphology = np.random.default_rng(1).normal(size=(120, 3))
    weights = np.corrcoef(PCA(15, svd_solver="full").fit_transform(x))
    weights *= (1 - cdist(morphology, morphology, "cosine")).clip(0)
    weights *= cdist(coords, coords).argsort().argsort() <= 30
    weights = weights.clip(0) * (weights >= np.sort(weights)[:, [-3]])
    smoothed = (x + weights @ x / weights.sum(axis=1, keepdims=True)) / 2

    assert_components_of(compute_sme_components(tissue, morphology, 5), scale(smoothed))
