import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score

from tissuebench.methods.blocks.spatial import estimate_spot_spacing
from tissuebench.methods.interface import Task
from tissuebench.methods.potts_mixture import (
    RIDGE_FRACTION,
    GaussianEmission,
    PottsMixture,
    StateEmission,
    choose_emission,
    run_mean_field_em,
)

CHAIN_GRAPH = csr_array(np.eye(6, k=1) + np.eye(6, k=-1))
LOG_LIKELIHOODS = np.random.default_rng(0).normal(size=(2, 6))


def fit_method(tissue, k, **parameters):
    method = PottsMixture(**parameters)
    method.fit(Task(tissue, k, seed=0, features={"components": method.features()["components"].compute(tissue)}))
    return method


def fit_chain(beta):
    return run_mean_field_em(lambda _: LOG_LIKELIHOODS, CHAIN_GRAPH, np.full((2, 6), 0.5), beta)


def compute_exact_log_evidence(beta):
    """Sum over all 64 partitions of the chain, without the prior's normaliser."""
    partitions = np.array(list(itertools.product(range(2), repeat=6)))
    equal_pair_counts = (partitions[:, 1:] == partitions[:, :-1]).sum(axis=1)
    return logsumexp(LOG_LIKELIHOODS[partitions, np.arange(6)].sum(axis=1) + beta * equal_pair_counts)


@pytest.fixture(scope="module")
def mixed_tissue(simulated):
    """Scattered cells of three types. Two halves have them in other proportions, with the same mean expression."""
    rng = np.random.default_rng(0)
    tissue = simulated(spots=1200, genes=20, image=False).tissue
    coords = rng.random((tissue.n_spots, 2))
    halves = (coords[:, 0] > 0.5).astype(int)
    types = np.where(halves, rng.choice([-1, 1], len(halves)), 0)
    x = types[:, None] + rng.normal(0, 0.3, tissue.x.shape)
    return replace(tissue, x=csr_array(x.astype(np.float32)), values="scaled", coords=coords, grid=None), halves


def test_gaussian_emission_equals_the_density_up_to_a_term_of_mean_zero():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 3))
    partition = np.arange(50) % 2
    means = np.array([x[partition == domain].mean(axis=0) for domain in range(2)])
    covariance = np.cov((x - means[partition]).T, bias=True) + RIDGE_FRACTION * (x**2).mean() * np.eye(3)
    expected = np.array([multivariate_normal(mean, covariance).logpdf(x) for mean in means])

    differences = GaussianEmission(x)(np.eye(2)[partition].T) - expected

    np.testing.assert_allclose(differences[0], differences[1], atol=1e-5)
    assert differences.mean() == pytest.approx(0, abs=1e-5)


def test_state_emission_recovers_the_proportions_of_overlapping_states():
    rng = np.random.default_rng(0)
    values = (rng.random(20_000) < 0.8) + rng.normal(size=20_000)
    likelihoods = np.exp(-((values - np.array([[0], [1]])) ** 2) / 2)
    emission = StateEmission(likelihoods, likelihoods / likelihoods.sum(axis=0))
    for _ in range(100):
        emission(np.ones((1, len(values))))
    np.testing.assert_allclose(emission.proportions, [[0.2, 0.8]], atol=0.03)


def test_lower_bound_is_the_evidence_without_a_prior():
    assert fit_chain(0).lower_bound == pytest.approx(compute_exact_log_evidence(0))


def test_lower_bound_is_just_below_the_evidence_with_a_prior():
    assert 0 < compute_exact_log_evidence(0.5) - fit_chain(0.5).lower_bound < 0.2


def test_posteriors_solve_the_mean_field_equations():
    posteriors = fit_chain(0.5).posteriors
    expected = softmax(LOG_LIKELIHOODS + 0.5 * posteriors @ CHAIN_GRAPH.toarray(), axis=0)
    np.testing.assert_allclose(posteriors, expected, atol=1e-6)


def test_default_finds_domains_that_differ_only_in_their_cell_types(mixed_tissue):
    tissue, halves = mixed_tissue
    assert adjusted_rand_score(halves, fit_method(tissue, 2).predict()) > 0.9


def test_gaussian_emission_misses_domains_with_equal_means(mixed_tissue):
    tissue, halves = mixed_tissue
    assert adjusted_rand_score(halves, fit_method(tissue, 2, emission="gaussian").predict()) < 0.5


def test_confidence_is_lower_at_the_boundary(mixed_tissue):
    tissue, _ = mixed_tissue
    confidence = fit_method(tissue, 2).outputs()["confidence"]
    boundary_mask = np.abs(tissue.coords[:, 0] - 0.5) < 0.03
    assert confidence[boundary_mask].mean() < confidence[~boundary_mask].mean()


@pytest.mark.parametrize(
    ("noise", "jitter", "expected"), [(0.1, 0, "gaussian"), (1.5, 0, "states"), (0.1, 0.5, "states")]
)
def test_emission_is_gaussian_only_for_precise_spots_on_a_lattice(sample, noise, jitter, expected):
    rng = np.random.default_rng(0)
    x = np.eye(3)[sample.labels.codes] + rng.normal(0, noise, (300, 3))
    offsets = rng.normal(0, jitter * estimate_spot_spacing(sample.tissue.coords), (300, 2))
    assert choose_emission(replace(sample.tissue, coords=sample.tissue.coords + offsets), x) == expected
