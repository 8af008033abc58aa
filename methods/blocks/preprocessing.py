"""Normalisation, scaling and gene selection on sparse matrices.

`values` names the processing stage of `x`, as `Tissue.values` does. A step that was already applied is skipped.
Gene selection follows scanpy's flavours without importing scanpy, whose import and compilation every trial would pay.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from skmisc.loess import loess

from tissuebench.datasets.tissue import Tissue, Values
from tissuebench.methods.blocks.pca import compute_moments, compute_principal_components

MIN_DETECTED_GENE_COUNT = 10
DISPERSION_BIN_COUNT = 20


def normalise_counts(
    x: csr_array, values: Values, total: float | None = None, depth: np.ndarray | None = None
) -> csr_array:
    """Scale each spot's counts by `total / depth`.

    Args:
        x: Shape (spots, genes).
        values: The processing stage of `x`. Only counts are scaled.
        total: The target sum. By default, the median of the positive depths.
        depth: The library size of each spot, shape (spots,). By default, the row sums of `x`.

    Returns:
        A new matrix with the shape of `x`.
    """
    data = x.data.copy()
    if values == "counts":
        if depth is None:
            depth = x.sum(axis=1, dtype=np.float64)
        if not total:
            total = float(np.median(depth[depth > 0])) if depth.any() else 1
        factors = (total / np.where(depth > 0, depth, 1)).astype(np.float32)
        data *= np.repeat(factors, np.diff(x.indptr))
    return _replace_data(x, data)


def log_normalise(
    x: csr_array, values: Values, total: float | None = None, depth: np.ndarray | None = None
) -> csr_array:
    """Apply `normalise_counts`, then log1p.

    Args:
        x: Shape (spots, genes).
        values: The processing stage of `x`. Log and scaled values are only copied.
        total: The target sum. By default, the median of the positive depths.
        depth: The library size of each spot, shape (spots,). By default, the row sums of `x`.

    Returns:
        A new matrix with the shape of `x`.
    """
    x = normalise_counts(x, values, total, depth)
    if values in ("counts", "normalised"):
        np.log1p(x.data, out=x.data)
    return x


def log2_normalise_to_mean_depth(x: csr_array, values: Values) -> csr_array:
    """Apply `log_normalise` at the mean depth and in base 2, as scater does. Scaled values are only copied."""
    x = log_normalise(x, values, x.sum(dtype=np.float64) / x.shape[0])
    return x if values == "scaled" else x / np.float32(np.log(2))


def scale_to_unit_variance(x: csr_array, values: Values, max_value: float) -> csr_array:
    """Divide each gene by its standard deviation, without centring.

    Args:
        x: Shape (spots, genes).
        values: The processing stage of `x`. Scaled values are returned unchanged.
        max_value: The upper bound of the result.

    Returns:
        A matrix with the shape and sparsity of `x`.
    """
    if values == "scaled":
        return x
    _, variance = compute_moments(x)
    std = _compute_nonzero_std(variance).astype(np.float32)
    return _replace_data(x, np.minimum(x.data / std[x.indices], max_value))


def clip_z_scores(x: csr_array, values: Values, max_z_score: float) -> tuple[csr_array, np.ndarray]:
    """Clip the values whose z-score exceeds `max_z_score`. Nothing is centred or divided, so `x` stays sparse.

    Args:
        x: Shape (spots, genes).
        values: The processing stage of `x`. Scaled values are returned unchanged, with divisors of 1.
        max_z_score: The upper bound, or infinity for none.

    Returns:
        The clipped matrix, and the standard deviations before clipping, shape (genes,), by which to divide it.
    """
    if values == "scaled":
        return x, np.ones(x.shape[1])
    mean, variance = compute_moments(x)
    std = _compute_nonzero_std(variance)
    if np.isfinite(max_z_score):
        x = _clip_columns(x, mean + max_z_score * std)
    return x, std


def compute_scaled_components(
    x: csr_array, values: Values, component_count: int, max_z_score: float = np.inf
) -> np.ndarray:
    """Compute the principal components of the genes' z-scores.

    Args:
        x: Shape (spots, genes).
        values: The processing stage of `x`. Scaled values are not scaled again.
        component_count: The number of components.
        max_z_score: The upper bound of the z-scores.

    Returns:
        Scores of shape (spots, components).
    """
    x, std = clip_z_scores(x, values, max_z_score)
    return compute_principal_components(x, component_count, std)


def select_top_genes(scores: np.ndarray, gene_count: int) -> np.ndarray:
    """Return the ascending column indices of the `gene_count` highest `scores`. A tie goes to the lower index."""
    return np.sort(np.argsort(-scores, kind="stable")[:gene_count])


def select_detected_genes(tissue: Tissue, min_spots: int, candidate_mask: np.ndarray | bool = True) -> np.ndarray:
    """Select the genes that are non-zero in at least `min_spots` spots.

    Args:
        tissue: The sample.
        min_spots: The detection threshold.
        candidate_mask: The eligible genes, shape (genes,). By default, all.

    Returns:
        Ascending column indices. All columns, if fewer than `MIN_DETECTED_GENE_COUNT` pass.
    """
    detection_counts = np.bincount(tissue.x.indices, minlength=len(tissue.genes))
    columns = np.flatnonzero((detection_counts >= min_spots) & candidate_mask)
    return columns if len(columns) >= MIN_DETECTED_GENE_COUNT else np.arange(len(tissue.genes))


def select_variable_genes(tissue: Tissue, gene_count: int) -> np.ndarray:
    """Select highly variable genes: by Seurat's vst for counts, and by the variance of log values otherwise.

    Args:
        tissue: The sample.
        gene_count: The number of genes to select.

    Returns:
        Ascending column indices. All columns, if the values are scaled or there are at most `gene_count`.
    """
    x = tissue.x
    if x.shape[1] <= gene_count or tissue.values == "scaled":
        return np.arange(x.shape[1])
    if tissue.values == "counts":
        scores = _compute_vst_variance(x)
    else:
        _, scores = compute_moments(log_normalise(x, tissue.values, 1))
    return select_top_genes(scores, gene_count)


def select_dispersed_genes(counts: csr_array, gene_count: int) -> np.ndarray:
    """Select genes by normalised dispersion, as scanpy's flavour `seurat` does.

    The counts are normalised to the median depth. A gene's score is the z-score of log(variance / mean) within its
    bin, among 20 bins of the log mean.

    Args:
        counts: Shape (spots, genes).
        gene_count: The number of genes to select.

    Returns:
        Ascending column indices. All columns, if there are at most `gene_count`.
    """
    if counts.shape[1] <= gene_count:
        return np.arange(counts.shape[1])
    mean, variance = compute_moments(normalise_counts(counts, "counts"))
    dispersion = pd.Series(np.log(np.where(variance > 0, variance, np.nan) / np.maximum(mean, 1e-12)))
    bins = dispersion.groupby(pd.cut(np.log1p(mean), DISPERSION_BIN_COUNT), observed=True)
    scores = (dispersion - bins.transform("mean")) / bins.transform("std")
    scores = scores.mask(bins.transform("count") == 1, 1)
    return select_top_genes(scores.to_numpy(), gene_count)


def log_normalise_variable_genes(tissue: Tissue, gene_count: int) -> csr_array:
    """Normalise to totals of 10,000, apply log1p, and keep the `gene_count` most variable genes."""
    return log_normalise(tissue.x, tissue.values, 1e4)[:, select_variable_genes(tissue, gene_count)]


def variable_gene_components(tissue: Tissue, genes: int, components: int) -> np.ndarray:
    """Run Seurat's default preprocessing: totals of 10,000, log1p, variable genes, z-scores clipped at 10, and PCA.

    Args:
        tissue: The sample.
        genes: The number of highly variable genes.
        components: The number of principal components.

    Returns:
        Scores of shape (spots, components). A small sample gives fewer components.
    """
    return compute_scaled_components(
        log_normalise_variable_genes(tissue, genes), tissue.values, components, max_z_score=10
    )


def _compute_vst_variance(counts: csr_array) -> np.ndarray:
    """Return each gene's variance after standardising by a loess mean-variance trend and clipping at √spots."""
    spot_count = counts.shape[0]
    mean, variance = compute_moments(counts)
    varying_mask = variance > 0
    # At low depth most genes share a few distinct means, and the span of each local fit must extend beyond those.
    _, tie_counts = np.unique(mean[varying_mask], return_counts=True)
    tied_fraction = np.sort(tie_counts)[-6:].sum() / varying_mask.sum()
    span = max(0.3, 1.1 * tied_fraction)
    expected_variance = np.where(varying_mask, mean, 1)  # Poisson, if the distinct means are too few for any fit
    if span <= 1:
        trend = loess(np.log10(mean[varying_mask]), np.log10(variance[varying_mask]), span=span, degree=2)
        trend.fit()
        expected_variance[varying_mask] = 10**trend.outputs.fitted_values
    upper_bounds = mean + np.sqrt(expected_variance * spot_count)
    clipped_mean, clipped_variance = compute_moments(_clip_columns(counts, upper_bounds))
    return (clipped_variance + (clipped_mean - mean) ** 2 * spot_count / (spot_count - 1)) / expected_variance


def _clip_columns(x: csr_array, upper_bounds: np.ndarray) -> csr_array:
    return _replace_data(x, np.minimum(x.data, upper_bounds.astype(np.float32)[x.indices]))


def _compute_nonzero_std(variance: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(variance > 0, variance, 1))


def _replace_data(x: csr_array, data: np.ndarray) -> csr_array:
    return csr_array((data, x.indices.copy(), x.indptr.copy()), shape=x.shape)
