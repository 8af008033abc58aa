import numpy as np
from sklearn.metrics import adjusted_rand_score

from tissuebench.methods.blocks.clustering.standardised_mixture import cluster_standardised_mixture


def test_groups_in_a_dimension_of_tiny_variance_are_found():
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    embedding = np.c_[rng.normal(size=(300, 2)), 1e-7 * rng.normal(10 * labels), np.ones(300)].astype(np.float32)

    assert adjusted_rand_score(labels, cluster_standardised_mixture(embedding, 3, 0)) == 1
