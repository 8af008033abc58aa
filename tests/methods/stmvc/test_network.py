import numpy as np
import pytest
import torch
from scipy.sparse import eye_array
from torch.nn import functional

from tissuebench.methods.blocks.nn.edge_ops import Edges
from tissuebench.methods.blocks.nn.losses import build_cross_entropy_targets
from tissuebench.methods.stmvc.network import SGATE, Fusion, compute_classification_loss, compute_reconstruction_loss

SPOT_COUNT = 50


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.fixture
def graph(build_random_graph):
    """A kNN graph with self-loops."""
    return build_random_graph(SPOT_COUNT, 6) + eye_array(SPOT_COUNT)


@pytest.fixture
def views():
    return list(torch.randn(2, SPOT_COUNT, 4))


def test_sgate_equals_dense_attention(graph):
    non_edge_mask = torch.tensor(graph.toarray()) == 0

    def apply_dense_head(head, x):
        hidden = x @ head.lin.weight.T
        scores = (hidden @ head.att_dst[0, 0])[:, None] + (hidden @ head.att_src[0, 0])[None]
        attention = functional.leaky_relu(scores, 0.2).masked_fill(non_edge_mask, -9e15).softmax(1)
        return functional.elu(attention @ hidden)

    network = SGATE(Edges(graph), 8, 5, 3, 2, dropout=0.1).eval()
    x = torch.randn(SPOT_COUNT, 8)
    hidden = torch.cat([apply_dense_head(head, x) for head in network.heads], dim=1)

    torch.testing.assert_close(network(x), apply_dense_head(network.output_head, hidden))


def test_reconstruction_loss_and_its_gradient_equal_the_dense_formula(graph):
    z = torch.randn(SPOT_COUNT, 4, dtype=torch.float64, requires_grad=True)
    positive_count = graph.nnz - SPOT_COUNT
    negative_count = SPOT_COUNT**2 - positive_count
    pos_weight = torch.tensor(negative_count / positive_count, dtype=torch.float64)
    mean_loss = functional.binary_cross_entropy_with_logits(
        z @ z.T, torch.tensor(graph.toarray()), pos_weight=pos_weight
    )
    expected = SPOT_COUNT**2 / (2 * negative_count) * mean_loss

    actual = compute_reconstruction_loss(z, Edges(graph), lambda z: functional.softplus(z @ z.T).sum())

    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(torch.autograd.grad(actual, z), torch.autograd.grad(expected, z))


def test_fusion_weights_the_views_by_attention(views):
    fusion = Fusion(4, 3, use_attention=True)
    expected_weights = functional.leaky_relu(torch.cat(views, 1) @ fusion.attention_vectors.T, 0.2).softmax(1)

    fused, weights = fusion(views)

    torch.testing.assert_close(weights.T, expected_weights)
    torch.testing.assert_close(fused, expected_weights[:, :1] * views[0] + expected_weights[:, 1:] * views[1])


def test_fusion_without_attention_is_the_mean(views):
    fused, _ = Fusion(4, 3, use_attention=False)(views)
    torch.testing.assert_close(fused, (views[0] + views[1]) / 2)


def test_classification_loss_is_the_cross_entropy_of_probabilities(views):
    classifier = Fusion(4, 3, use_attention=True).classifier
    labels = np.arange(SPOT_COUNT) % 4 - 1
    expected = functional.cross_entropy(classifier(views[0]).softmax(1), torch.tensor(labels), ignore_index=-1)

    actual = compute_classification_loss(classifier, views[0], build_cross_entropy_targets(labels, 3))

    torch.testing.assert_close(actual, expected)
