import numpy as np
import pytest
import torch
from scipy import stats
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score

from tissuebench.methods.blocks.clustering.kmeans import cluster_kmeans
from tissuebench.methods.stmvc.autoencoder import (
    Autoencoder,
    Batch,
    compute_negative_binomial_loss,
    should_stop_early,
    train_autoencoder,
)

EPOCHS = 60


@pytest.fixture(scope="module")
def stripes(simulate_stripes):
    return simulate_stripes(300)


@pytest.fixture(scope="module")
def counts(stripes):
    return csr_array(np.random.default_rng(0).poisson(np.exp(stripes.x / 2)), dtype=np.float32)


@pytest.fixture(scope="module")
def result(counts, device):
    return train_autoencoder(counts, EPOCHS, 0, device)


def test_negative_binomial_loss_equals_scipy():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.7, (9, 7))
    mean, theta = rng.lognormal(size=(2, 9, 7))
    batch = Batch(csr_array(counts, dtype=float), "cpu")
    actual = compute_negative_binomial_loss(torch.tensor(mean).log(), torch.tensor(theta).log(), batch)
    assert float(actual) == pytest.approx(-stats.nbinom.logpmf(counts, theta, theta / (theta + mean)).sum())


def test_sparse_input_layer_equals_a_dense_linear_layer():
    counts = np.random.default_rng(0).poisson(0.1, (20, 30)).astype(np.float32)
    batch = Batch(csr_array(counts), "cpu")
    network = Autoencoder(30, 0).eval()
    actual = network.encode(batch)
    expected = network.encoder(torch.tensor(counts) @ network.input_weight + network.input_bias)

    assert not batch.matrix.is_dense
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(code.sum(), network.input_weight) for code in (actual, expected)))


@pytest.mark.parametrize(
    ("validation_losses", "expected"),
    [
        ([9], False),
        ([9, 8], False),
        ([9, 8, 8.0001], True),
        ([9, 8, 8.1, 8.2], False),
        ([9, 8, 8.1, 8.2, 8.1], True),
        ([9, np.nan], True),
    ],
)
def test_early_stopping_follows_the_validation_losses(validation_losses, expected):
    assert should_stop_early(validation_losses) == expected


def test_code_has_50_non_negative_dimensions(result):
    code, _ = result
    assert code.shape == (300, 50)
    assert code.min() >= 0


def test_training_lowers_the_validation_loss(result):
    _, validation_losses = result
    assert validation_losses[-1] < validation_losses[0]


def test_training_is_deterministic(result, counts, device):
    np.testing.assert_array_equal(train_autoencoder(counts, EPOCHS, 0, device)[0], result[0])


def test_labels_improve_the_separation_of_the_code(result, stripes, counts, device):
    unsupervised_code, _ = result
    supervised_code, _ = train_autoencoder(counts, EPOCHS, 0, device, stripes.labels, 8)
    unsupervised_ari = adjusted_rand_score(stripes.labels, cluster_kmeans(unsupervised_code, 3, 0))
    assert adjusted_rand_score(stripes.labels, cluster_kmeans(supervised_code, 3, 0)) > unsupervised_ari
