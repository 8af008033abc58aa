import itertools

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from tissuebench.methods.baselines.bass import potts


def test_clusters_at_infinite_beta_are_the_components_of_equal_labels(graph):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=120)
    expected_count, expected = connected_components(graph.toarray() * (labels[:, None] == labels))

    actual, actual_count = potts.PottsGraph(graph).draw_clusters(labels, np.inf, rng)

    assert actual_count == expected_count
    np.testing.assert_array_equal(actual, expected)


@pytest.fixture
def cycles():
    """Twenty disjoint cycles of five spots, whose partition function is the product of theirs."""
    cycle = np.roll(np.eye(5), 1, axis=0)
    return potts.PottsGraph(csr_array(np.kron(np.eye(20), cycle + cycle.T)))


def test_beta_estimate_is_near_the_exact_maximum_likelihood(cycles, monkeypatch):
    monkeypatch.setattr(potts, "PRIOR_BURN_IN_SWEEPS", 1)
    states = np.array(list(itertools.product(range(3), repeat=5)))
    agreement_counts = (states == np.roll(states, 1, axis=1)).sum(axis=1)
    labels = np.r_[np.zeros(60, int), np.tile([0, 0, 0, 1, 1], 8)]  # 4.2 agreeing edges in each cycle
    expected = brentq(lambda beta: softmax(beta * agreement_counts) @ agreement_counts - 4.2, 0, 4)
    estimator = potts.BetaEstimator(cycles, 3, np.random.default_rng(0))

    for _ in range(300):
        estimator.update(labels)

    assert estimator.estimate == pytest.approx(expected, abs=0.2)


def test_beta_is_fixed_at_the_window_mean_after_convergence(cycles, monkeypatch):
    monkeypatch.setattr(potts, "CONVERGENCE_WINDOW", 2)
    monkeypatch.setattr(potts, "CONVERGENCE_TOLERANCE", 1)
    estimator = potts.BetaEstimator(cycles, 3, np.random.default_rng(0))
    trace = []

    for _ in range(10):
        estimator.update(np.zeros(100, int))
        trace.append(estimator.beta)

    assert set(trace[1:]) == {estimator.estimate}
