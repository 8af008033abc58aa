import pytest
import torch
from torch.nn import functional

from tissuebench.methods.baselines.sedr.network import Network


@pytest.fixture
def network(expression, graph):
    torch.manual_seed(0)
    network = Network(expression.toarray(), graph, 0).eval()
    network.mask_token.data.normal_()
    return network


@pytest.fixture
def adjacency(graph):
    return torch.tensor(graph.toarray()) + torch.eye(120)


def test_loss_equals_the_dense_formula(network, adjacency, assert_same_loss):
    graph = adjacency / adjacency.sum(0).outer(adjacency.sum(0)).sqrt()
    torch.manual_seed(0)
    mask = network()[-1].bool()
    masked_x = torch.where(mask[:, None], network.x + network.mask_token, network.x)
    code = network.encoder(masked_x)
    hidden = (graph @ code @ network.hidden_weight).relu()
    mean = graph @ hidden @ network.mean_weight
    log_std = graph @ hidden @ network.log_std_weight
    z = torch.cat([code, mean], 1)
    reconstruction = graph @ z @ network.decoder_weight
    pairs = (network.pairs.target, network.pairs.source)
    edge_loss = functional.binary_cross_entropy_with_logits((z @ z.T)[pairs], adjacency[pairs])
    prior_loss = -(1 + 2 * log_std - mean**2 - log_std.exp() ** 2).sum(1).mean() / 240
    graph_loss = edge_loss / (2 - 2 * adjacency.mean()) + prior_loss
    cosine_error = (1 - functional.cosine_similarity(reconstruction, masked_x)[mask]).pow(3).mean()
    expected = 10 * functional.mse_loss(reconstruction, network.x) + 0.1 * graph_loss + cosine_error

    torch.manual_seed(0)
    actual, _ = network.compute_loss(include_cosine_error=True)

    assert_same_loss(actual, expected, network)


def test_mask_covers_eighty_percent_of_the_spots(network):
    assert network()[-1].sum() == 96


def test_pairs_are_all_edges_and_about_as_many_negatives(network, adjacency):
    is_edge = adjacency[network.pairs.target, network.pairs.source]
    assert is_edge.sum() == adjacency.sum()
    assert 0.5 <= is_edge.mean() < 0.55


def test_variance_beyond_float32_leaves_the_gradients_finite(network):
    network.log_std_weight.data.fill_(100)

    loss, _ = network.train().compute_loss(include_cosine_error=True)

    assert loss.isfinite()
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(loss, list(network.parameters())))
