import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array

from tissuebench.methods.baselines.bass.potts import PottsGraph
from tissuebench.methods.baselines.bass.sampler import Chain, find_modal_labels

DRAW_COUNT = 2000


def test_label_frequencies_follow_the_exact_posterior():
    """The 2⁵ domain states of a cycle of five cells are enumerated, and the three types are summed out."""
    rng = np.random.default_rng(1)
    cycle = np.roll(np.eye(5), 1, axis=0)
    initial_labels = np.zeros(5, int)
    graph = PottsGraph(csr_array(cycle + cycle.T))
    chain = Chain(2 * rng.normal(size=(5, 2)), graph, initial_labels, initial_labels, 3, 2, rng)
    chain.means = np.array([[-1, 0], [1, 1], [1, -2.0]])
    chain.precision = np.array([[1, 0.3], [0.3, 0.5]])
    chain.proportions = np.array([[0.7, 0.2, 0.1], [0.1, 0.5, 0.4]])
    densities = [stats.multivariate_normal(mean, np.linalg.inv(chain.precision)).pdf(chain.x) for mean in chain.means]
    states = np.array(list(itertools.product(range(2), repeat=5)))
    joint_densities = chain.proportions[states] * np.transpose(densities)  # (states, cells, types)
    likelihoods = joint_densities.sum(axis=2)
    posterior = likelihoods.prod(axis=1) * np.exp(0.8 * (states == np.roll(states, 1, axis=1)).sum(axis=1))
    posterior /= posterior.sum()
    expected_types = np.einsum("s,sic->ic", posterior, joint_densities / likelihoods[..., None])

    state_frequencies = np.zeros([2] * 5)
    type_frequencies = np.zeros((5, 3))
    for _ in range(4000):
        chain.cell_types = chain.draw_cell_types()
        chain.domains = chain.draw_domains(0.8)
        state_frequencies[*chain.domains] += 1 / 4000
        type_frequencies[np.arange(5), chain.cell_types] += 1 / 4000

    np.testing.assert_allclose(state_frequencies.ravel(), posterior, atol=0.03)
    np.testing.assert_allclose(type_frequencies, expected_types, atol=0.04)


@pytest.fixture
def chain(graph):
    rng = np.random.default_rng(2)
    cell_types = rng.integers(4, size=120)
    x = rng.normal(size=(120, 2)) @ [[1, 1], [0, 2]] + cell_types[:, None]
    chain = Chain(x, PottsGraph(graph), cell_types, rng.integers(2, size=120), 4, 2, rng)
    chain.precision = np.array([[2, -0.5], [-0.5, 1]])
    chain.prior_mean = np.array([3.0, -5.0])
    chain.shrinkage = np.array([0.0004, 0.001])
    return chain


def test_means_follow_their_gaussian_conditional(chain):
    x = chain.x[chain.cell_types == 0]
    prior_precision = np.diag(1 / (chain.shrinkage * np.ptp(chain.x, axis=0) ** 2))
    covariance = np.linalg.inv(prior_precision + len(x) * chain.precision)
    expected_mean = covariance @ (chain.precision @ x.sum(axis=0) + prior_precision @ chain.prior_mean)
    statistics = chain.compute_type_statistics()

    draws = np.array([chain.draw_means(*statistics)[0] for _ in range(DRAW_COUNT)])

    np.testing.assert_allclose(draws.mean(axis=0), expected_mean, atol=0.015)
    np.testing.assert_allclose(np.cov(draws.T), covariance, rtol=0.2)


def test_prior_mean_follows_its_gaussian_conditional(chain):
    draws = np.array([chain.draw_prior_mean() for _ in range(DRAW_COUNT)])

    np.testing.assert_allclose(draws.mean(axis=0), chain.means.mean(axis=0), atol=0.02)
    np.testing.assert_allclose(draws.var(axis=0), chain.shrinkage * np.ptp(chain.x, axis=0) ** 2 / 4, rtol=0.1)


def test_shrinkage_follows_its_generalised_inverse_gaussian_conditional(chain):
    chi = np.square(chain.means[:, 1] - chain.prior_mean[1]).sum() / np.ptp(chain.x[:, 1]) ** 2
    reference = stats.geninvgauss(0.5 - 4 / 2, np.sqrt(chi), scale=np.sqrt(chi))

    draws = []
    for _ in range(2 * DRAW_COUNT):
        chain.shrinkage = chain.draw_shrinkage()
        draws.append(chain.shrinkage[1])

    np.testing.assert_allclose(np.percentile(draws, [10, 50, 90]), reference.ppf([0.1, 0.5, 0.9]), rtol=0.08)


def test_proportions_follow_their_dirichlet_conditional(chain):
    reference = stats.dirichlet(np.bincount(chain.cell_types[chain.domains == 1]) + 1)

    draws = np.array([chain.draw_proportions()[1] for _ in range(DRAW_COUNT)])

    np.testing.assert_allclose(draws.mean(axis=0), reference.mean(), atol=0.005)
    np.testing.assert_allclose(draws.var(axis=0), reference.var(), rtol=0.1)


def test_covariance_follows_its_inverse_wishart_conditional(chain):
    chain.means += 0.5
    residuals = chain.x - chain.means[chain.cell_types]
    reference = stats.invwishart(121, residuals.T @ residuals + np.eye(2))
    statistics = chain.compute_type_statistics()

    draws = np.linalg.inv([chain.draw_precision(*statistics) for _ in range(DRAW_COUNT)])

    np.testing.assert_allclose(draws.mean(axis=0), reference.mean(), rtol=0.02)
    np.testing.assert_allclose(draws.var(axis=0), reference.var(), rtol=0.15)


def test_modal_labels_undo_label_switching():
    """Without relabelling, the first two classes would have the same modal label."""
    labels = np.arange(30) % 3
    permutations = [[0, 1, 2]] * 3 + [[0, 2, 1], [1, 0, 2], [1, 0, 2], [2, 0, 1], [2, 0, 1], [0, 2, 1]]

    actual = find_modal_labels([np.take(permutation, labels) for permutation in permutations], 3)

    np.testing.assert_array_equal(actual[:, None] == actual, labels[:, None] == labels)
