import numpy as np
import pytest
from sklearn.decomposition import PCA

from tissuebench.methods.blocks import pca
from tissuebench.methods.blocks.preprocessing import log_normalise


@pytest.mark.parametrize("dense_min_density", [0, 1], ids=["dense blocks", "sparse products"])
@pytest.mark.parametrize("spot_count", [60, 900], ids=["low rank", "tall"])
def test_lanczos_agrees_with_exact_pca(simulated, monkeypatch, spot_count, dense_min_density):
    monkeypatch.setattr(pca, "DENSE_MIN_DENSITY", dense_min_density)
    monkeypatch.setattr(pca, "BLOCK_ENTRY_COUNT", 2**19)
    x = log_normalise(simulated(spots=spot_count, genes=2600, depth=2, signal=3).tissue.x, "counts", 1e4)
    expected = PCA(30, svd_solver="full").fit_transform(x.toarray())

    actual = pca.compute_principal_components(x, 30)

    np.testing.assert_allclose(actual[:, :5], expected[:, :5], atol=0.01)
    np.testing.assert_allclose(actual.var(axis=0), expected.var(axis=0), rtol=0.01)
