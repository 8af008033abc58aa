import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from torch.nn import functional

from tissuebench.methods.blocks.clustering.kmeans import cluster_kmeans
from tissuebench.methods.stmvc.training import Trainer, has_converged

SETTINGS = {"hidden_channels": 25, "out_channels": 10, "step_count": 80, "learning_rate": 0.01, "seed": 0}


def create_trainer(stripes, device, **overrides):
    return Trainer(stripes.x, np.where(stripes.hidden_mask, -1, stripes.labels), device=device, **SETTINGS | overrides)


def compute_hidden_ari(stripes, embedding):
    domains = cluster_kmeans(embedding, 3, 0)
    return adjusted_rand_score(stripes.labels[stripes.hidden_mask], domains[stripes.hidden_mask])


@pytest.fixture(scope="module")
def stripes(simulate_stripes):
    return simulate_stripes(500)


@pytest.fixture(scope="module")
def train_with_random_histology(stripes, build_random_graph, device):
    """Train both views, of which only the spatial one is informative."""
    histology_graph = build_random_graph(500, 6, seed=1)
    return lambda: create_trainer(stripes, device).train_multi_view(
        histology_graph, stripes.graph, use_attention=True, max_rounds=2
    )


@pytest.fixture(scope="module")
def multi_view_result(train_with_random_histology):
    return train_with_random_histology()


@pytest.mark.parametrize(("round_losses", "expected"), [([100], False), ([100, 98], False), ([100, 98, 98.9], True)])
def test_convergence_needs_a_change_below_one_percent(round_losses, expected):
    assert has_converged(round_losses) == expected


def test_sampled_pair_loss_trains_like_the_exact_loss(stripes):
    actual = create_trainer(stripes, "cpu").train_single_view(stripes.graph)
    exact_trainer = create_trainer(stripes, "cpu", pair_sum=lambda z: functional.softplus(z @ z.T).sum())
    reference = exact_trainer.train_single_view(stripes.graph)

    actual_ari = compute_hidden_ari(stripes, actual)
    reference_ari = compute_hidden_ari(stripes, reference)
    assert min(actual_ari, reference_ari) > 0.8
    assert actual_ari == pytest.approx(reference_ari, abs=0.05)
    assert np.corrcoef(actual.ravel(), reference.ravel())[0, 1] > 0.99


def test_fused_embedding_recovers_the_hidden_labels(multi_view_result, stripes):
    embedding, _ = multi_view_result
    assert compute_hidden_ari(stripes, embedding) > 0.75


def test_attention_prefers_the_informative_view(multi_view_result):
    _, view_weights = multi_view_result
    assert view_weights[1].mean() > 0.55


def test_view_weights_sum_to_one(multi_view_result):
    _, view_weights = multi_view_result
    assert np.allclose(view_weights.sum(axis=0), 1)


def test_multi_view_training_is_deterministic(multi_view_result, train_with_random_histology):
    np.testing.assert_array_equal(train_with_random_histology()[0], multi_view_result[0])


@pytest.mark.gpu
def test_gpu_embedding_agrees_with_the_cpu(stripes):
    cpu_embedding = Trainer(stripes.x, stripes.labels, device="cpu", **SETTINGS).train_single_view(stripes.graph)
    gpu_embedding = Trainer(stripes.x, stripes.labels, device="cuda", **SETTINGS).train_single_view(stripes.graph)
    assert np.corrcoef(cpu_embedding.ravel(), gpu_embedding.ravel())[0, 1] > 0.99
