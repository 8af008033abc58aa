import numpy as np
import pytest

from tissuebench.methods.blocks.spatial import build_averaging_matrix, build_knn_graph
from tissuebench.methods.blocks.spatial_scale import FOLD_COUNT, estimate_predictive_steps

COORDS = np.indices((30, 30)).reshape(2, -1).T.astype(float)


@pytest.fixture(scope="module")
def transition():
    return build_averaging_matrix(build_knn_graph(COORDS, np.zeros(len(COORDS), int), 4))


def simulate_layers(width, noise):
    """Centred values of shape (spots, 8), for layers that are `width` spots thick."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 8))[COORDS[:, 0].astype(int) // width] + rng.normal(0, noise, (len(COORDS), 8))
    return x - x.mean(axis=0)


def test_steps_grow_with_the_width_of_the_layers(transition):
    thin, medium, wide = (estimate_predictive_steps(simulate_layers(width, 1), transition) for width in (1, 5, 15))
    assert 1 == thin < medium < wide


def test_steps_grow_with_the_noise(transition):
    clean, noisy = (estimate_predictive_steps(simulate_layers(10, noise), transition) for noise in (0.2, 3))
    assert clean == 1
    assert noisy > 4


def test_steps_maximise_the_dense_score(transition):
    x = simulate_layers(5, 2)
    folds = np.random.default_rng(0).permutation(len(x)) % FOLD_COUNT
    power = np.eye(len(x))
    scores = []
    for _ in range(20):
        power = transition @ power
        weights = power * (folds[:, None] != folds)
        predicted = weights @ x / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
        scores.append(-sum(np.linalg.lstsq(predicted[:, [column]], x[:, column])[1][0] for column in range(8)))
    assert estimate_predictive_steps(x, transition) == np.argmax(scores) + 1


def test_constant_values_get_one_step(transition):
    assert estimate_predictive_steps(np.zeros((len(COORDS), 3)), transition) == 1
