"""Inputs of 120 spots, on which the baselines' sparse forms are compared with their dense formulas."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array, random_array
from sklearn.decomposition import PCA


@pytest.fixture
def coords():
    return np.random.default_rng(0).random((120, 2))


@pytest.fixture
def graph(build_random_graph):
    """The kNN graph of `coords`."""
    return build_random_graph(120, 4)


@pytest.fixture
def expression():
    return csr_array(random_array((120, 200), density=0.1, dtype=np.float32, rng=0))


@pytest.fixture
def tissue(simulated, coords):
    """A tissue off any lattice, in which no two distances tie."""
    return replace(simulated(spots=120).tissue, coords=coords, grid=None, images=())


@pytest.fixture
def normalised_counts(tissue):
    """The dense counts of `tissue` at the median depth."""
    depth = tissue.x.sum(axis=1)
    return tissue.x.toarray() / depth[:, None] * np.median(depth)


@pytest.fixture
def assert_same_loss():
    def compare_losses_and_gradients(actual, expected, network):
        torch.testing.assert_close(actual, expected)
        actual_grads = torch.autograd.grad(actual, list(network.parameters()))
        expected_grads = torch.autograd.grad(expected, list(network.parameters()))
        for actual_grad, expected_grad in zip(actual_grads, expected_grads, strict=True):
            torch.testing.assert_close(actual_grad, expected_grad, atol=1e-3 * expected_grad.abs().max().item(), rtol=0)

    return compare_losses_and_gradients


@pytest.fixture
def assert_components_of():
    def compare_up_to_sign_and_scale(actual, matrix):
        expected = PCA(actual.shape[1], svd_solver="full").fit_transform(matrix)
        np.testing.assert_allclose(np.abs(actual) / actual.std(), np.abs(expected) / expected.std(), atol=5e-3)

    return compare_up_to_sign_and_scale
