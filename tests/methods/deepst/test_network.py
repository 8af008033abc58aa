import numpy as np
import torch
from scipy.sparse import eye_array
from torch.nn import functional

from tissuebench.methods.blocks.nn.edge_ops import Edges
from tissuebench.methods.blocks.nn.sparse_matmul import ConstantMatrix
from tissuebench.methods.deepst.config import TrainingConfig
from tissuebench.methods.deepst.convolutions import NormalisedGraph
from tissuebench.methods.deepst.network import Discriminator, Network, compute_edge_loss


def test_edge_loss_and_its_gradient_equal_the_dense_formula(build_random_graph):
    graph = build_random_graph(60, 12)
    z = (0.3 * torch.randn(60, 28, dtype=torch.float64, generator=torch.Generator().manual_seed(0))).requires_grad_()
    adjacency = torch.tensor(graph.toarray() + np.eye(60))
    weight = 60**2 / (2 * (60**2 - float(graph.sum())))
    expected = weight * functional.binary_cross_entropy_with_logits(torch.sigmoid(z @ z.T) * adjacency, adjacency)

    actual = compute_edge_loss(z, Edges(graph + eye_array(60)))

    torch.testing.assert_close(actual, expected, rtol=1e-12, atol=0)
    torch.testing.assert_close(torch.autograd.grad(actual, z), torch.autograd.grad(expected, z), rtol=1e-9, atol=1e-15)


def test_discriminator_is_a_cross_entropy_with_a_reversed_input_gradient():
    sections = np.arange(20) % 3
    z = torch.randn(20, 28, requires_grad=True)
    discriminator = Discriminator(sections, tied=True)
    inputs = [z, *discriminator.parameters()]

    actual = discriminator(z)
    reference = functional.cross_entropy(discriminator.layers(z), torch.tensor(sections))

    actual_z_grad, *actual_parameter_grads = torch.autograd.grad(actual, inputs)
    reference_z_grad, *reference_parameter_grads = torch.autograd.grad(reference, inputs)
    torch.testing.assert_close(actual, reference)
    torch.testing.assert_close(actual_z_grad, -reference_z_grad)
    torch.testing.assert_close(actual_parameter_grads, reference_parameter_grads)


def test_variance_beyond_float32_leaves_the_gradients_finite(build_random_graph):
    """A cell type with one cell among 82,000 has a z-score of 287, and gave a log standard deviation of 61."""
    torch.manual_seed(0)
    x = torch.randn(60, 5)
    network = Network(5, TrainingConfig(), np.zeros(60, int))
    network.log_std_convolution.register_forward_hook(lambda _module, _inputs, output: output + 61 * torch.eye(60, 8))

    loss, _ = network.compute_loss(x, ConstantMatrix(x.numpy()), NormalisedGraph(build_random_graph(60, 6)))

    assert loss.isfinite()
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(loss, list(network.parameters())))
