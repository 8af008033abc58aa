import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from torch.nn import functional

from tissuebench.methods.baselines.graphst import network as graphst
from tissuebench.methods.blocks.spatial import build_directed_graph, nearest


@pytest.fixture
def neighbour_indices(coords):
    return nearest(coords, np.zeros(120, int), 3)


@pytest.fixture
def network(expression, neighbour_indices):
    torch.manual_seed(0)
    return graphst.Network(expression, neighbour_indices)


@pytest.fixture
def directed_graph(neighbour_indices):
    return torch.tensor(build_directed_graph(neighbour_indices).toarray())


@pytest.fixture
def normalised_graph(directed_graph):
    adjacency = directed_graph.maximum(directed_graph.T)
    return adjacency / adjacency.sum(0).outer(adjacency.sum(0)).sqrt() + torch.eye(120)


@pytest.fixture
def dense_reconstruction(network, expression, normalised_graph):
    x = torch.tensor(expression.toarray())
    return normalised_graph @ normalised_graph @ x @ network.encoder_weight @ network.decoder_weight.T


def test_loss_equals_the_dense_formula(
    network, expression, directed_graph, normalised_graph, dense_reconstruction, assert_same_loss, monkeypatch
):
    permutation = np.random.default_rng(0).permutation(120)
    monkeypatch.setattr(graphst, "shuffle_rows", lambda x: x[permutation])
    x = torch.tensor(expression.toarray())
    original = (normalised_graph @ x @ network.encoder_weight).relu()
    corrupted = (normalised_graph @ x[permutation] @ network.encoder_weight).relu()
    targets = torch.tensor([1.0, 0]).expand(120, 2)
    expected = 10 * functional.mse_loss(dense_reconstruction, x)
    for positive, negative in ((original, corrupted), (corrupted, original)):
        context = functional.normalize((directed_graph + torch.eye(120)) @ positive / 4).sigmoid()
        scores = [functional.bilinear(view, context, network.bilinear_weight[None]) for view in (positive, negative)]
        logits = torch.cat(scores, 1) + network.bilinear_bias
        expected = expected + functional.binary_cross_entropy_with_logits(logits, targets)

    assert_same_loss(network.compute_loss(), expected, network)


def test_reconstruction_has_the_components_of_the_dense_output(network, dense_reconstruction, assert_components_of):
    actual = PCA(5).fit_transform(network.compute_reconstruction())
    assert_components_of(actual, dense_reconstruction.detach().numpy())
