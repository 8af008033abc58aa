import pytest
import torch

from tissuebench.methods.blocks.nn.layers import Dropout, apply_masking_noise, sample_dropout_mask
from tissuebench.methods.blocks.nn.training import enable_determinism


def test_dropout_mask_is_independent_bernoulli(device):
    enable_determinism(0)
    is_zero = torch.stack([sample_dropout_mask(torch.empty(50, device=device), 0.1) for _ in range(4000)]).cpu() == 0
    assert (is_zero.float().mean(0) - 0.1).abs().max() < 0.02  # at every index, including the first and last
    assert (is_zero[:, 1:] & is_zero[:, :-1]).float().mean() == pytest.approx(0.01, abs=0.001)
    assert is_zero.sum(1).float().var() == pytest.approx(50 * 0.1 * 0.9, rel=0.1)


def test_masking_noise_multiplies_by_the_dropout_mask(device):
    x = 1 + torch.rand(30, 20, device=device)
    enable_determinism(0)
    actual = apply_masking_noise(x, 0.1)
    enable_determinism(0)
    assert torch.equal(actual, x * sample_dropout_mask(x, 0.1))
    assert not actual.all()


def test_masking_noise_does_not_modify_its_input(device):
    x = torch.ones(30, 20, device=device)
    apply_masking_noise(x, 0.1)
    assert x.all()


def test_dropout_preserves_the_mean():
    torch.manual_seed(0)
    assert Dropout(0.2)(torch.ones(100_000)).mean() == pytest.approx(1, abs=0.01)


def test_dropout_is_the_identity_in_evaluation_mode():
    assert Dropout(0.2).eval()(torch.ones(10)).tolist() == [1] * 10
