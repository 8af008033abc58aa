import numpy as np
from sklearn.metrics import adjusted_rand_score

from tissuebench.methods.blocks.clustering.full_mixture import cluster_full_mixture


def test_mixture_separates_components_of_unequal_covariance():
    """The narrow component overlaps the tail of the wide one, which a shared covariance would assign to it."""
    labels = np.arange(600) % 2
    points = np.random.default_rng(0).normal(labels[:, None], np.where(labels, 0.1, 1)[:, None], (600, 3))

    assert adjusted_rand_score(labels, cluster_full_mixture(points, 2, 0)) > 0.97
