from typing import get_args

import numpy as np
import pytest

from tissuebench.methods.blocks.spatial import build_knn_graph
from tissuebench.methods.deepst.config import LayerName, TrainingConfig
from tissuebench.methods.deepst.training import train_network


def train_on_two_domains(device, seed=0, spot_count=400, section_count=1, **overrides):
    config = TrainingConfig(**{"epochs": 150, "dec_epochs": 50, "learning_rate": 5e-3} | overrides)
    rng = np.random.default_rng(0)
    coords = rng.random((spot_count, 2))
    x = rng.normal(size=(spot_count, 50)) + 3 * np.outer(coords[:, 0] > 0.5, rng.normal(size=50))
    graph = build_knn_graph(coords, np.zeros(spot_count, int), 12)
    return train_network(x, graph, np.arange(spot_count) % section_count, config, lambda z: z[:5], seed, device)


def train_briefly(layer, device):
    return train_on_two_domains(
        device, spot_count=100, section_count=2, layer=layer, epochs=12, dec_epochs=5, sigmoid_output=True
    )


@pytest.fixture(scope="module")
def result(device):
    return train_on_two_domains(device)


@pytest.fixture(scope="module", params=get_args(LayerName))
def layer_result(request, device):
    """The layer's name, and the embedding and curves of a short training with it."""
    return request.param, *train_briefly(request.param, device)


def test_embedding_has_28_dimensions(result):
    embedding, _ = result
    assert embedding.shape == (400, 28)


def test_curves_have_one_loss_per_epoch(result):
    _, curves = result
    assert [len(curve) for curve in curves.values()] == [150, 50]


def test_denoising_halves_the_loss(result):
    _, curves = result
    assert curves["denoising"][-1] < 0.5 * curves["denoising"][0]


def test_same_seed_gives_the_same_embedding(result, device):
    np.testing.assert_array_equal(train_on_two_domains(device)[0], result[0])


def test_another_seed_gives_another_embedding(result, device):
    assert not np.allclose(train_on_two_domains(device, seed=1)[0], result[0], atol=0.1)


@pytest.mark.gpu
def test_gpu_losses_agree_with_the_cpu():
    """Both start from the same weights, but draw different noise."""
    _, cpu_curves = train_on_two_domains("cpu")
    _, gpu_curves = train_on_two_domains("cuda")
    for stage in cpu_curves:
        np.testing.assert_allclose(gpu_curves[stage], cpu_curves[stage], rtol=0.1)


def test_every_layer_gives_a_finite_embedding(layer_result):
    _, embedding, _ = layer_result
    assert np.isfinite(embedding).all()


def test_every_layer_lowers_the_loss(layer_result):
    _, _, curves = layer_result
    assert curves["denoising"][-1] < curves["denoising"][0]


def test_every_layer_is_deterministic(layer_result, device):
    layer, embedding, _ = layer_result
    np.testing.assert_array_equal(train_briefly(layer, device)[0], embedding)
