import numpy as np
import pytest

from tissuebench.methods.baselines.spagcn.network import train_network

LABELS = np.arange(120) % 3
X = np.random.default_rng(0).normal(size=(120, 8)) + 12 * np.eye(8)[LABELS]


@pytest.fixture(scope="module")
def result(device):
    return train_network(X, 3, 30, 0, device)


def test_training_recovers_separated_groups(result):
    _, domains = result
    assert len(set(domains)) == 3
    assert len(set(zip(LABELS, domains, strict=True))) == 3


def test_training_is_deterministic(result, device):
    np.testing.assert_array_equal(train_network(X, 3, 30, 0, device)[0], result[0])
