import numpy as np
import pytest
import torch
from scipy.sparse import eye_array, random_array
from torch_geometric.nn import GATConv

from tissuebench.methods.blocks.nn.edge_ops import Edges
from tissuebench.methods.blocks.nn.gat import GraphAttention
from tissuebench.methods.blocks.nn.training import enable_determinism


@pytest.mark.parametrize(("in_channels", "out_channels"), [(5, 9), (9, 5)])
def test_attention_equals_gatconv_on_a_directed_graph(in_channels, out_channels, device):
    enable_determinism(0)
    graph = (random_array((40, 40), density=0.15, rng=0) + eye_array(40)).tocoo()
    layer = GraphAttention(in_channels, out_channels).double()
    reference = GATConv(in_channels, out_channels).double()
    torch.nn.init.normal_(layer.bias)
    reference.load_state_dict(layer.state_dict())
    x = torch.randn(40, in_channels).double().requires_grad_()
    output_grad = torch.randn(40, out_channels).double()

    actual = layer.to(device)(x.to(device), Edges(graph, device)).cpu()
    expected = reference(x, torch.tensor(np.stack([graph.col, graph.row])).long())

    torch.testing.assert_close(actual, expected)
    actual_grads = torch.autograd.grad(actual, [x, *layer.parameters()], output_grad)
    expected_grads = torch.autograd.grad(expected, [x, *reference.parameters()], output_grad)
    torch.testing.assert_close(actual_grads, expected_grads, check_device=False)
