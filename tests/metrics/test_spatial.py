import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from tissuebench.metrics import boundary_accuracy, chaos, pas

SECTIONS = np.arange(300) % 2
EXCLUSION_PENALTY = np.where((SECTIONS[:, None] != SECTIONS) | np.eye(300, dtype=bool), np.inf, 0)
LINE_LAYOUT = (np.c_[np.arange(40.0), np.zeros(40)], np.zeros(40, dtype=int))


@pytest.fixture(scope="module")
def noisy_layers():
    rng = np.random.default_rng(0)
    coords = rng.random((300, 2)) * [1, 4]
    domains = np.where(rng.random(300) < 0.7, coords[:, 1].astype(int), rng.integers(4, size=300))
    domains[:2] = 4  # too small to count for CHAOS
    return domains, coords


def test_pas_equals_the_dense_formula_within_sections(noisy_layers):
    domains, coords = noisy_layers
    neighbour_indices = np.argsort(cdist(coords, coords) + EXCLUSION_PENALTY, axis=1)[:, :10]
    expected = ((domains[neighbour_indices] != domains[:, None]).sum(axis=1) > 5).mean()
    assert pas(domains, coords, SECTIONS) == expected


def test_chaos_equals_the_dense_formula_within_sections(noisy_layers):
    domains, coords = noisy_layers
    z_scores = pd.DataFrame(coords).groupby(SECTIONS).transform(lambda axis: (axis - axis.mean()) / axis.std(ddof=0))
    distances = np.where(domains[:, None] == domains, cdist(z_scores, z_scores) + EXCLUSION_PENALTY, np.inf)
    assert chaos(domains, coords, SECTIONS) == pytest.approx(distances.min(axis=1)[2:].sum() / 300)


def test_boundary_accuracy_scores_only_spots_at_a_boundary():
    labels = np.repeat([0, 1], 20)
    labels[5] = -1  # an unlabelled spot creates no boundary
    domains = np.repeat([1, 0], [22, 18])
    domains[35] = 1  # an error far from the boundary does not count
    assert boundary_accuracy(labels, domains, *LINE_LAYOUT) == pytest.approx(4 / 6)


def test_boundary_accuracy_is_nan_for_one_class():
    labels = np.zeros(40, dtype=int)
    labels[5] = -1
    assert np.isnan(boundary_accuracy(labels, np.repeat([1, 0], [22, 18]), *LINE_LAYOUT))
