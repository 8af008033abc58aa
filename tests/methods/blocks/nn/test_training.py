import pytest
import torch

from tissuebench.methods.blocks.nn.training import TrainingLoop, build_adam, enable_determinism


def test_training_loop_equals_a_plain_loop(device):
    enable_determinism(0)
    initial_weights = torch.randn(5)
    x = torch.randn(20, 5)
    reference_weights = initial_weights.clone().requires_grad_()
    optimiser = torch.optim.Adam([reference_weights], lr=0.1)
    expected = []
    for _ in range(12):
        optimiser.zero_grad()
        loss = (x @ reference_weights - 1).square().sum()
        loss.backward()
        torch.nn.utils.clip_grad_norm_([reference_weights], 5)
        optimiser.step()
        expected.append(loss.detach())

    weights = torch.nn.Parameter(initial_weights.to(device))
    x = x.to(device)
    loop = TrainingLoop(lambda: (x @ weights - 1).square().sum(), build_adam([weights], lr=0.1), max_grad_norm=5)
    loop.run(5)
    loop.run(7)

    torch.testing.assert_close(loop.get_loss_curve(), torch.stack(expected), rtol=1e-4, atol=0)


def test_diverged_training_raises_an_error_that_names_the_step():
    weight = torch.nn.Parameter(torch.ones(()))
    factors = iter([1, 1, torch.inf, 1, 1])
    loop = TrainingLoop(lambda: weight * next(factors), build_adam([weight]))
    loop.run(5)

    with pytest.raises(FloatingPointError, match="diverged at step 3,"):
        loop.get_loss_curve()
    assert loop.get_loss_curve(allow_divergence=True).isfinite().tolist() == [True, True, False, False, False]
