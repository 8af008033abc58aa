import pytest
import torch
from scipy.sparse import random_array
from torch.nn import functional

from tissuebench.methods.blocks.nn.sparse_matmul import ConstantMatrix, compute_affine_mse


@pytest.mark.parametrize("gene_count", [20, 90])
def test_affine_mse_and_its_gradient_equal_the_dense_formula(gene_count):
    torch.manual_seed(0)
    x = 1 + torch.randn(60, gene_count)
    hidden = torch.rand(60, 32, requires_grad=True)
    layer = torch.nn.Linear(32, gene_count)
    inputs = [hidden, *layer.parameters()]

    actual = compute_affine_mse(ConstantMatrix(x.numpy()), hidden, layer)
    expected = functional.mse_loss(layer(hidden), x)

    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(torch.autograd.grad(actual, inputs), torch.autograd.grad(expected, inputs))


@pytest.mark.parametrize("shape", [(40, 300), (2100, 500)], ids=["untiled", "tiles and bands"])
def test_sparse_product_and_its_gradient_equal_the_dense_ones(shape):
    torch.manual_seed(0)
    matrix = random_array(shape, density=0.1, format="csr", dtype="float32", rng=0)
    weight = torch.rand(shape[1], 150, requires_grad=True)
    output_grad = torch.rand(shape[0], 150)

    actual = ConstantMatrix(matrix) @ weight
    expected = torch.tensor(matrix.toarray()) @ weight

    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(product, weight, output_grad) for product in (actual, expected)))
