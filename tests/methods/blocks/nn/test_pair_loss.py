import pytest
import torch
from torch.nn import functional

from tissuebench.methods.blocks.nn.pair_loss import compute_softplus_sum, estimate_softplus_sum


@pytest.fixture
def z():
    torch.manual_seed(0)
    return torch.randn(23, 3, dtype=torch.float64, requires_grad=True)  # groups of 5 leave a remainder of 3


@pytest.fixture
def dense_sum(z):
    return functional.softplus(z @ z.T).sum()


def test_exact_sum_equals_the_dense_formula(z, dense_sum):
    torch.testing.assert_close(compute_softplus_sum(z), dense_sum)


def test_estimate_and_its_gradient_are_unbiased(z, dense_sum):
    def append_gradient(value):
        return torch.cat([value.detach()[None], torch.autograd.grad(value, z)[0].ravel()])

    draws = torch.stack([append_gradient(estimate_softplus_sum(z, group_size=5)) for _ in range(4000)])

    z_scores = (draws.mean(0) - append_gradient(dense_sum)) / (draws.std(0) / 4000**0.5)
    assert z_scores.abs().max() < 4
    assert z_scores.std() == pytest.approx(1, abs=0.3)


def test_estimate_is_exact_with_a_single_group(z, dense_sum):
    torch.testing.assert_close(estimate_softplus_sum(z), dense_sum)
