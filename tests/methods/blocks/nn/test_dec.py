import torch

from tissuebench.methods.blocks.nn import dec


def test_dec_loss_equals_the_textbook_formula():
    z = torch.randn(30, 4).double()
    centres = torch.randn(3, 4).double()
    q = (1 + torch.cdist(z, centres) ** 2 / 0.9) ** -0.95
    q = q / q.sum(1, keepdim=True)
    p = q**2 / q.sum(0)
    p = p / p.sum(1, keepdim=True)
    expected = torch.nn.functional.kl_div(q.log(), p, reduction="batchmean")

    log_q = dec.compute_log_assignments(z, centres, 0.9)

    torch.testing.assert_close(dec.compute_kl_divergence(dec.compute_log_target(log_q), log_q), expected)
