import numpy as np
from scipy.spatial.distance import cdist
from sklearn.preprocessing import scale

from tissuebench.methods.baselines.banksy import compute_banksy_components


def compute_gaussian_weights(distances):
    weights = np.exp(-((distances / np.median(distances)) ** 2))
    return weights / weights.sum()


def test_components_equal_the_dense_formula(tissue, coords, normalised_counts, assert_components_of, monkeypatch):
    monkeypatch.setattr("tissuebench.methods.blocks.spatial_smoothing.BLOCK_ENTRY_COUNT", 240 * 50)
    x = normalised_counts
    means = []
    gradients = []
    for spot, distances in enumerate(cdist(coords, coords)):
        neighbours = distances.argsort()[1:31]
        means.append(compute_gaussian_weights(distances[neighbours[:15]]) @ x[neighbours[:15]])
        azimuths = np.angle((coords[neighbours] - coords[spot]) @ [1, 1j])
        gradient_kernel = compute_gaussian_weights(distances[neighbours]) * np.exp(1j * azimuths)
        gradients.append(abs(gradient_kernel @ (x[neighbours] - x[neighbours].mean(axis=0))))
    augmented = np.c_[scale(x) * 0.2**0.5, scale(means) * (0.8 * 2 / 3) ** 0.5, scale(gradients) * (0.8 / 3) ** 0.5]

    assert_components_of(compute_banksy_components(tissue, 2000, 5, None, None, None), augmented)
