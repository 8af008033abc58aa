import numpy as np
import pytest
import torch

from tissuebench.methods.deepst.convolutions import NormalisedGraph, build_convolution


@pytest.mark.parametrize("name", ["GCN", "SGC", "TAG", "Graph"])
@pytest.mark.parametrize(("in_channels", "out_channels"), [(4, 7), (7, 4)])
def test_convolution_equals_pyg_on_the_normalised_graph(build_random_graph, name, in_channels, out_channels):
    graph = build_random_graph(30, 5)
    adjacency = torch.tensor(graph.toarray() + np.eye(30)).float()
    weights = adjacency / (adjacency.sum(0) * adjacency.sum(1)[:, None]).sqrt()
    if name in ("GCN", "SGC"):
        weights.fill_diagonal_(1)  # as these two do with a sparse tensor, which is what the authors pass
    convolution = build_convolution(name, in_channels, out_channels)
    x = torch.randn(30, in_channels)
    for parameter in convolution.parameters():
        torch.nn.init.normal_(parameter)

    expected = convolution.layer(x, weights.nonzero().T, weights[weights > 0])

    torch.testing.assert_close(convolution(x, NormalisedGraph(graph)), expected)
