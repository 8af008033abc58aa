"""Selection of the genes whose expression depends on position."""

import numpy as np
from scipy.special import logsumexp

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.blocks.pca import compute_moments
from tissuebench.methods.blocks.preprocessing import select_top_genes


def select_spatially_variable_genes(tissue: Tissue, gene_count: int) -> np.ndarray:
    """Select genes by SPARK-X's statistics, on the coordinates and five Gaussian and five cosine transforms of them.

    Returns:
        Ascending column indices. All columns, if there are at most `gene_count`.
    """
    if tissue.x.shape[1] <= gene_count:
        return np.arange(tissue.x.shape[1])
    _, variance = compute_moments(tissue.x)
    coords = tissue.coords[:, :2] - tissue.coords[:, :2].mean(axis=0)
    length_scales = np.maximum(np.quantile(np.abs(coords), np.arange(1, 6) / 5, axis=0), 1e-30)
    scaled_coords = coords / length_scales[:, None]
    transforms = [coords, *np.exp(-(scaled_coords**2) / 2), *np.cos(2 * np.pi * scaled_coords)]
    bases = (np.linalg.qr(transform - transform.mean(axis=0))[0] for transform in transforms)
    explained_squares = np.array([np.square(tissue.x.T @ basis).sum(axis=1) for basis in bases])
    # Each statistic is approximately χ² with two degrees of freedom, and the Cauchy combination sums 1 / p.
    scores = logsumexp(explained_squares / np.where(variance > 0, variance, np.inf) / 2, axis=0)
    return select_top_genes(scores, gene_count)
