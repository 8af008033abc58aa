import numpy as np
import pytest

from tissuebench.metrics import ari, stability

PARTITION = np.array([0, 0, 0, 1, 1, 2, 2, 2])
OTHER_PARTITION = np.array([1, 1, 0, 0, 0, 2, 2, 1])


def test_stability_is_the_mean_ari_with_the_other_seeds():
    agreement = ari(PARTITION, OTHER_PARTITION)
    expected = [(1 + agreement) / 2, (1 + agreement) / 2, agreement]
    assert stability([PARTITION, 2 - PARTITION, OTHER_PARTITION]) == pytest.approx(expected)


def test_stability_is_nan_for_one_seed():
    assert np.isnan(stability([PARTITION])).all()


def test_stability_scores_every_one_of_many_seeds():
    assert stability([PARTITION] * 14) == pytest.approx(np.ones(14))


@pytest.mark.parametrize("domain_count", [1, 7, 5000])
def test_stability_of_two_seeds_is_scikit_learns_ari(domain_count):
    first, second = np.random.default_rng(0).integers(domain_count, size=(2, 300))
    assert stability([first, second])[0] == pytest.approx(ari(first, second), abs=1e-12)
