import numpy as np
import pytest
from scipy.linalg import eigh
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from tissuebench.metrics import coherence
from tissuebench.metrics.common_space import compute_spatial_factors

# Spots on a ring. Component 0 has spatial stripes, and component 1 is strong noise.
STRIPES = np.arange(600) // 50 % 2
SECTIONS = np.arange(600) // 300
COMPONENTS = np.random.default_rng(0).normal(size=(600, 4)) * [0.3, 10, 1, 1] + np.outer(STRIPES, [1, 0, 0, 0])
COMPONENTS -= COMPONENTS.mean(axis=0)
NEIGHBOUR_MEANS = sum(np.roll(COMPONENTS, offset, axis=0) for offset in (-2, -1, 1, 2)) / 4


def test_coherence_equals_the_r2_of_a_regression_on_domains():
    domains = np.array([0, 0, 0, 1, 1, 2, 2, 2])
    space = np.random.default_rng(0).normal(size=(8, 3)) * [1, 2, 5]
    indicators = np.eye(3)[domains]
    predictions = LinearRegression().fit(indicators, space).predict(indicators)
    assert coherence(space, 2 * domains) == pytest.approx(r2_score(space, predictions, multioutput="variance_weighted"))


def test_spatial_factors_solve_the_generalised_eigenproblem():
    lagged_covariance = (COMPONENTS.T @ NEIGHBOUR_MEANS + NEIGHBOUR_MEANS.T @ COMPONENTS) / 1200
    morans_i, loadings = eigh(lagged_covariance, COMPONENTS.T @ COMPONENTS / 600)
    expected = NEIGHBOUR_MEANS @ loadings * np.maximum(morans_i, 0)
    actual = compute_spatial_factors(COMPONENTS, NEIGHBOUR_MEANS, np.zeros_like(SECTIONS))
    assert np.abs(actual) == pytest.approx(np.abs(expected), abs=1e-5)


def test_spatial_factors_keep_only_spatial_variation():
    batch_effect = np.outer(SECTIONS, [0, 0, 50, 0])
    space = compute_spatial_factors(COMPONENTS + batch_effect, NEIGHBOUR_MEANS + batch_effect, SECTIONS)
    assert coherence(space, STRIPES) > 0.85
    assert coherence(space, SECTIONS) < 0.02
    assert coherence(space, (COMPONENTS[:, 1] > 0).astype(int)) < 0.02
