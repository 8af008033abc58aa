"""Wishart draws for Gibbs samplers, without the argument checks that dominate SciPy's time on small matrices."""

import numpy as np


def draw_wishart(degrees_of_freedom: int, inverse_scale: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a matrix with the shape of `inverse_scale` by Bartlett's decomposition."""
    size = len(inverse_scale)
    bartlett_factor = np.tril(rng.standard_normal((size, size)), -1)
    np.fill_diagonal(bartlett_factor, np.sqrt(rng.chisquare(degrees_of_freedom - np.arange(size))))
    root = np.linalg.solve(np.linalg.cholesky(inverse_scale).T, bartlett_factor)
    return root @ root.T
