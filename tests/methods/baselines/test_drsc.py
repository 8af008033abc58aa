import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from tissuebench.methods.baselines import drsc


def compute_gaussian_energy(model, centred):
    """Return the negative log-density of each spot in each domain, without the 2π term."""
    log_densities = []
    for mean, covariance in zip(model.means, model.covariances, strict=True):
        marginal_covariance = model.loadings @ covariance @ model.loadings.T + np.diag(model.noise_variance)
        log_densities.append(stats.multivariate_normal(model.loadings @ mean, marginal_covariance).logpdf(centred))
    return -np.array(log_densities).T - centred.shape[1] / 2 * np.log(2 * np.pi)


@pytest.fixture
def em_iterations(expression):
    """Run EM with fixed responsibilities, and return them with each iteration's actual and reference energies."""
    x = drsc.CentredMatrix(expression[:, :30])
    centred = scale(expression[:, :30].toarray().astype(float), with_std=False)
    model, domains = drsc.initialise_model(x, 4, 3, 0)
    responsibilities = np.eye(3)[domains]
    energies = []
    for _ in range(4):
        energy, posterior_means, posterior_covariances = model.compute_posterior(x)
        energies.append((energy, compute_gaussian_energy(model, centred)))
        model = drsc.Model.from_m_step(x, responsibilities, posterior_means, posterior_covariances)
    return responsibilities, energies


def test_energy_equals_the_gaussian_log_density(em_iterations):
    _, energies = em_iterations
    for actual, expected in energies:
        np.testing.assert_allclose(actual - actual[:, :1], expected - expected[:, :1], atol=1e-5)
        np.testing.assert_allclose(actual.sum(axis=0), expected.sum(axis=0), rtol=1e-6)


def test_initial_loadings_are_the_unweighted_principal_axes(expression):
    x = csr_array(expression[:, :30] * np.arange(1, 31, dtype=np.float32))
    expected = PCA(4, svd_solver="full").fit(x.toarray()).components_.T

    model, _ = drsc.initialise_model(drsc.CentredMatrix(x), 4, 3, 0)

    np.testing.assert_allclose(np.abs(model.loadings), np.abs(expected), atol=1e-3)


def test_m_step_lowers_the_energy(em_iterations):
    responsibilities, energies = em_iterations
    totals = [(responsibilities * reference).sum() for _, reference in energies]
    assert (np.diff(totals) < 0).all()


@pytest.fixture
def noisy_halves(coords):
    """The labels of two halves, a copy with every 15th flipped, and an energy that weakly favours the copy."""
    labels = (coords[:, 0] > 0.5).astype(int)
    noisy_labels = np.where(np.arange(120) % 15 == 0, 1 - labels, labels)
    return labels, noisy_labels, 0.5 * np.eye(2)[1 - noisy_labels]


def test_icm_prior_overrides_weak_evidence(noisy_halves, coords, graph):
    labels, noisy_labels, energy = noisy_halves
    domains, _ = drsc.run_iterated_conditional_modes(energy, graph, noisy_labels, beta=2)
    interior_mask = np.abs(coords[:, 0] - 0.5) > 0.15
    np.testing.assert_array_equal(domains[interior_mask], labels[interior_mask])


def test_icm_without_a_prior_follows_the_evidence(noisy_halves, graph):
    _, noisy_labels, energy = noisy_halves
    domains, _ = drsc.run_iterated_conditional_modes(energy, graph, noisy_labels, beta=0)
    np.testing.assert_array_equal(domains, noisy_labels)
