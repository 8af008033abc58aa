import torch
from torch.distributions import Normal, kl_divergence

from tissuebench.methods.blocks.nn.losses import compute_prior_loss


def test_prior_loss_is_the_kl_divergence_over_squared_spot_count():
    mean, log_std = torch.randn(2, 30, 8, generator=torch.Generator().manual_seed(0))
    expected = kl_divergence(Normal(mean, log_std.exp()), Normal(0, 1)).sum() / 30**2
    torch.testing.assert_close(compute_prior_loss(mean, log_std), expected)
