"""The tied Gaussian mixture for embeddings whose dimensions differ in scale by orders of magnitude."""

import numpy as np
from sklearn.preprocessing import StandardScaler

from tissuebench.methods.blocks.clustering.mixture import cluster_tied_mixture


def cluster_standardised_mixture(embedding: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Run `cluster_tied_mixture` on the z-scores of each dimension.

    The model does not depend on those scales, but its k-means starts and its test for constant directions do.
    """
    return cluster_tied_mixture(StandardScaler().fit_transform(embedding.astype(np.float64)), k, seed)
