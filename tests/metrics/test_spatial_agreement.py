import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

from tissuebench.metrics import spari

SPOT_COUNT = 120


def compute_dense_spari(labels, domains, coords, sections):
    """The definition, pair by pair."""
    scaled_coords = coords.copy()
    for section in set(sections):
        points = coords[sections == section]
        scaled_coords[sections == section] = (points - points.min(axis=0)) / np.ptp(points, axis=0)
    same_class, same_domain, same_section = (pdist(groups[:, None]) == 0 for groups in (labels, domains, sections))
    join_weights = same_section * 0.8 * np.exp(-(pdist(scaled_coords) ** 2))
    split_weights = same_section * 0.8 - join_weights
    index = np.where(same_class == same_domain, 1, np.where(same_domain, join_weights, split_weights)).mean()
    p, q = same_class.mean(), same_domain.mean()
    expected = p * q + (1 - p) * (1 - q) + (1 - p) * q * join_weights.mean() + p * (1 - q) * split_weights.mean()
    return (index - expected) / (1 - expected)


def simulate_partitions(dimension_count=2, section_count=1):
    rng = np.random.default_rng(0)
    coords = rng.random((SPOT_COUNT, dimension_count)) * [900, 20, 3][:dimension_count]
    labels = (coords[:, 0] // 300).astype(int)
    domains = np.where(rng.random(SPOT_COUNT) < 0.3, rng.integers(5, size=SPOT_COUNT), labels)
    return labels, domains, coords, rng.integers(section_count, size=SPOT_COUNT)


@pytest.mark.parametrize(("dimension_count", "section_count"), [(2, 1), (3, 1), (2, 3)])
def test_spari_equals_the_dense_formula(dimension_count, section_count):
    arguments = simulate_partitions(dimension_count, section_count)
    assert spari(*arguments) == pytest.approx(compute_dense_spari(*arguments), abs=1e-8)


def test_spari_ignores_unscored_spots():
    labels, *others = simulate_partitions()
    labels[:30] = -1
    assert spari(labels, *others) == pytest.approx(compute_dense_spari(labels[30:], *(array[30:] for array in others)))


def test_spari_is_the_ari_if_no_pair_has_a_distance():
    labels, domains, coords, _ = simulate_partitions()
    assert spari(labels, domains, coords, np.arange(SPOT_COUNT)) == pytest.approx(adjusted_rand_score(labels, domains))


def test_spari_of_two_single_groups_is_one():
    _, _, coords, zeros = simulate_partitions()
    assert spari(zeros, zeros, coords, zeros) == 1
