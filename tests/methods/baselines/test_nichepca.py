from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from tissuebench.methods.baselines.nichepca import compute_niche_components


@pytest.mark.parametrize("exact_max_genes", [2500, 0], ids=["exact", "lanczos"])
def test_components_equal_the_dense_formula(tissue, coords, exact_max_genes, monkeypatch):
    monkeypatch.setattr("tissuebench.methods.blocks.pca.EXACT_MAX_GENES", exact_max_genes)
    monkeypatch.setattr("tissuebench.methods.blocks.spatial_smoothing.BLOCK_ENTRY_COUNT", 700 * 50)
    sections = np.arange(120) % 2
    counts = np.random.default_rng(0).poisson(1 + sections[:, None], (120, 700)).astype(np.float32)
    tissue = replace(tissue, x=csr_array(counts), genes=np.arange(700).astype(str), sections=sections)
    depth = counts.sum(axis=1)
    median_depths = np.array([np.median(depth[sections == section]) for section in sections])
    x = np.log1p(counts * (median_depths / depth)[:, None])
    distances = np.where(sections[:, None] == sections, cdist(coords, coords), np.inf)
    is_neighbour = distances.argsort(axis=1).argsort(axis=1) <= 8
    is_neighbour |= is_neighbour.T
    expected = PCA(5, svd_solver="full").fit_transform(is_neighbour @ x / is_neighbour.sum(axis=1, keepdims=True))

    actual = compute_niche_components(tissue, 8, 5)

    np.testing.assert_allclose(np.abs(actual), np.abs(expected), atol=1e-3)
