import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from torch.nn import functional

from tissuebench.methods.baselines.stagate.network import Network
from tissuebench.methods.blocks.nn.edge_ops import Edges
from tissuebench.methods.blocks.nn.sparse_matmul import ConstantMatrix


@pytest.mark.parametrize("hidden_channels", [16, 150, 256], ids=["narrow", "two blocks", "wider than the genes"])
def test_loss_equals_the_dense_formula(expression, graph, hidden_channels, device, assert_same_loss):
    torch.manual_seed(0)
    network = Network(200, hidden_channels, 5, device)
    adjacency = graph.toarray() + np.eye(120)
    x = torch.tensor(expression.toarray(), device=device)
    projected = x @ network.weight1
    scores = (projected @ network.target_attention[0].T + network.source_attention[0] @ projected.T).sigmoid()
    attention = scores.masked_fill(torch.tensor(adjacency == 0, device=device), -torch.inf).softmax(1)
    z = functional.elu(attention @ projected) @ network.weight2
    reconstruction = functional.elu(attention @ (z @ network.weight3.T)) @ network.weight4.T

    actual = network.compute_loss(ConstantMatrix(expression, device), Edges(csr_array(adjacency), device))

    assert_same_loss(actual, functional.mse_loss(reconstruction, x), network)
