"""The Gaussian mixture in which each component has its own full covariance matrix, with CellCharter's settings."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from tissuebench.datasets.subsample import subsample_indices
from tissuebench.methods.blocks.clustering.subsample import CLUSTERING_MAX_SPOTS

CONVERGENCE_TOLERANCE = 1e-3  # in the mean log-likelihood per spot
MAX_ITERATIONS = 100
COVARIANCE_RIDGE = 1e-6


def cluster_full_mixture(embedding: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Cluster by one run of EM from one k-means partition, fitted on at most `CLUSTERING_MAX_SPOTS` spots.

    Args:
        embedding: Shape (spots, dimensions).
        k: The number of mixture components.
        seed: Seeds k-means.

    Returns:
        The most likely component of each spot, shape (spots,).
    """
    x = embedding.astype(np.float64)  # in float32, rounding errors can exceed `COVARIANCE_RIDGE`
    mixture = GaussianMixture(
        k, tol=CONVERGENCE_TOLERANCE, reg_covar=COVARIANCE_RIDGE, max_iter=MAX_ITERATIONS, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit(x[subsample_indices(len(x), CLUSTERING_MAX_SPOTS)])
    return mixture.predict(x)
