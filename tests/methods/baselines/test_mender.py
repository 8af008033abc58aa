from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from tissuebench.methods.baselines.mender import compute_count_components, count_states_in_rings

STATES = np.random.default_rng(1).integers(5, size=120)


def count_states_densely(distances, ring_count):
    """Count `STATES` within each multiple of the distance 1, and subtract consecutive counts."""
    cumulative_counts = [(distances <= radius + 1e-6) @ np.eye(5)[STATES] for radius in range(1, ring_count + 1)]
    return np.diff(np.stack(cumulative_counts, axis=1), axis=1, prepend=0)


def test_radial_counts_equal_the_dense_formula_in_each_section(tissue, coords, monkeypatch):
    monkeypatch.setattr("tissuebench.methods.baselines.mender.QUERY_BLOCK_SIZE", 25)
    sections = np.arange(120) % 2
    distances = np.where(sections[:, None] == sections, cdist(coords, coords), np.inf)
    nearest_distances = np.sort(distances, axis=1)[:, 1]
    widths = np.array([1.5 * np.median(nearest_distances[sections == section]) for section in sections])

    actual = count_states_in_rings(replace(tissue, sections=sections), STATES, None, 1.5)

    np.testing.assert_array_equal(actual, count_states_densely(distances / widths[:, None], 6))


def test_rings_of_a_square_lattice_follow_the_manhattan_distance(tissue):
    coords = np.argwhere(np.ones((10, 12))).astype(float)

    actual = count_states_in_rings(replace(tissue, coords=coords), STATES, None, 1)

    np.testing.assert_array_equal(actual, count_states_densely(cdist(coords, coords, "cityblock"), 3))


def test_count_components_equal_the_dense_formula(assert_components_of):
    counts = np.random.default_rng(0).poisson(2, (120, 6, 5)).astype(np.float32)
    totals = counts.sum(axis=(1, 2))
    expected = np.log1p(counts.reshape(120, -1) * (np.median(totals) / totals)[:, None])

    assert_components_of(compute_count_components(counts), expected)
