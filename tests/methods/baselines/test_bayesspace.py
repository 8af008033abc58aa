import itertools
from unittest.mock import Mock

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from tissuebench.methods.baselines.bayesspace.sampler import Chain


def test_domain_frequencies_follow_the_potts_posterior():
    """The 3⁵ states of a cycle of five spots can be enumerated."""
    rng = np.random.default_rng(1)
    cycle = np.roll(np.eye(5), 1, axis=0)
    chain = Chain(rng.normal(size=(5, 2)), csr_array(cycle + cycle.T), np.zeros(5, int), 3, 0.8, 0)
    means = rng.normal(size=(2, 3))
    chain.precision = np.array([[1, 0.3], [0.3, 0.5]])
    chain.weights = rng.random(5)
    log_likelihoods = -chain.weights[:, None] / 2 * cdist(chain.y.T, means.T, "mahalanobis", VI=chain.precision) ** 2
    states = np.array(list(itertools.product(range(3), repeat=5)))
    sources, targets = cycle.nonzero()
    log_prior = 0.8 * (states[:, sources] == states[:, targets]).sum(axis=1)
    posterior = np.exp(log_likelihoods[np.arange(5), states].sum(axis=1) + log_prior)
    expected = np.einsum("s,sik->ik", posterior / posterior.sum(), np.eye(3)[states])

    frequencies = np.zeros((5, 3))
    for _ in range(8000):
        chain.update_domains(means)
        frequencies[np.arange(5), chain.domains] += 1 / 8000

    np.testing.assert_allclose(frequencies, expected, atol=0.04)


@pytest.fixture
def chain(graph):
    rng = np.random.default_rng(2)
    chain = Chain(rng.normal(size=(120, 2)) @ [[1, 1], [0, 2]], graph, rng.integers(2, size=120), 2, 3, 0)
    chain.precision = np.array([[2, -0.5], [-0.5, 1]])
    chain.weights = rng.random(120)
    return chain


def test_means_follow_their_gaussian_conditional(chain):
    weights = chain.weights * (chain.domains == 0)
    covariance = np.linalg.inv(0.01 * np.eye(2) + chain.precision * weights.sum())

    draws = np.array([chain.draw_means()[:, 0] for _ in range(3000)])

    np.testing.assert_allclose(draws.mean(axis=0), covariance @ chain.precision @ chain.y @ weights, atol=0.01)
    np.testing.assert_allclose(np.cov(draws.T), covariance, rtol=0.15)


def test_precision_follows_its_wishart_conditional(chain):
    reference = stats.wishart(121, np.linalg.inv(0.01 * np.eye(2) + chain.y * chain.weights @ chain.y.T))

    draws = np.array([chain.draw_precision(chain.y) for _ in range(3000)])

    np.testing.assert_allclose(draws.mean(axis=0), reference.mean(), rtol=0.02)
    np.testing.assert_allclose(draws.var(axis=0), reference.var(), rtol=0.1)


def test_sweep_passes_the_residuals_of_the_drawn_means(chain, monkeypatch):
    means = np.array([[1.0, -2.0], [0.5, 3.0]])
    expected = chain.y - means[:, chain.domains]
    monkeypatch.setattr(chain, "draw_means", lambda: means)
    draw_precision = Mock(wraps=chain.draw_precision)
    monkeypatch.setattr(chain, "draw_precision", draw_precision)

    chain.sweep()

    np.testing.assert_allclose(draw_precision.call_args.args[0], expected, atol=1e-6)
