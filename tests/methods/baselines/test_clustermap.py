import numpy as np
from scipy.spatial.distance import cdist
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import scale

from tissuebench.methods.baselines.clustermap import (
    compute_depth_corrected_components,
    compute_neighbourhood_composition,
)


def test_components_have_the_depth_regressed_out(tissue, normalised_counts, assert_components_of):
    x = np.log1p(normalised_counts)
    depth = tissue.x.sum(axis=1)[:, None]
    residuals = x - LinearRegression().fit(depth, x).predict(depth)
    assert_components_of(compute_depth_corrected_components(tissue, 2000, 5), scale(residuals))


def test_composition_counts_the_types_of_the_nearest_cells(tissue, coords):
    cell_types = np.random.default_rng(1).integers(4, size=120)
    expected = [np.bincount(cell_types[order[:15]], minlength=4) / 15 for order in cdist(coords, coords).argsort()]
    np.testing.assert_allclose(compute_neighbourhood_composition(tissue, cell_types, 15), expected, rtol=1e-6)
