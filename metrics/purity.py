"""ROGUE (Liu et al. 2020), with the defaults of its R package for UMI counts."""

import numpy as np
from scipy import special, stats
from scipy.sparse import csr_array
from skmisc.loess import loess

from tissuebench.datasets.tissue import iter_group_indices

MIN_DOMAIN_SPOTS = 10
MIN_FITTED_GENES = 30
LOESS_SPAN = 0.5
OUTLIER_SPOT_COUNT = 2  # the highest counts of a significant gene, which are dropped before the second fit
MAX_FDR = 0.05
REFERENCE_FACTOR = 45  # the paper's K: the total entropy reduction at which the score is 0.5


def rogue(counts: csr_array, domains: np.ndarray) -> float:
    """Compute the mean purity of the domains that have at least 10 spots (Liu et al. 2020).

    A domain is pure if no gene's entropy, its mean log count, is below what a loess fit expects from its mean count.

    Args:
        counts: Raw counts, (spots, genes).
        domains: Domain indices, (spots,).

    Returns:
        A score from 0 to 1, or NaN if no domain can be fitted.
    """
    groups = (indices for indices in iter_group_indices(domains) if len(indices) >= MIN_DOMAIN_SPOTS)
    purities = np.array([_compute_purity(counts[indices]) for indices in groups])
    return float(np.nanmean(purities)) if np.isfinite(purities).any() else np.nan


def _compute_purity(counts: csr_array) -> float:
    spot_count, gene_count = counts.shape
    totals = np.bincount(counts.indices, counts.data, gene_count)
    log_totals = np.bincount(counts.indices, np.log1p(counts.data), gene_count)
    expressed_genes = np.flatnonzero(totals)
    log_means = np.log1p(totals[expressed_genes] / spot_count)
    entropies = log_totals[expressed_genes] / spot_count
    try:
        candidates = _find_significant_genes(_compute_entropy_reductions(log_means, entropies))
        min_log_mean = log_means.min()
        trimmed_counts = np.sort(counts[:, expressed_genes[candidates]].toarray(), axis=0)[:-OUTLIER_SPOT_COUNT]
        log_means[candidates] = np.log1p(trimmed_counts.mean(axis=0))
        entropies[candidates] = np.log1p(trimmed_counts).mean(axis=0)
        gene_mask = log_means > min_log_mean
        reductions = _compute_entropy_reductions(log_means[gene_mask], entropies[gene_mask])
    except ValueError:  # too few distinct means for a fit
        return np.nan
    return REFERENCE_FACTOR / (REFERENCE_FACTOR + np.abs(reductions[_find_significant_genes(reductions)]).sum())


def _compute_entropy_reductions(log_means: np.ndarray, entropies: np.ndarray) -> np.ndarray:
    """Return the fit minus `entropies`, after refitting twice without outliers. NaN outside the last fit's range."""
    inlier_mask = np.ones(len(log_means), dtype=bool)
    for _ in range(3):
        reductions = _predict_loess(log_means[inlier_mask], entropies[inlier_mask], log_means) - entropies
        inlier_mask = _compute_p_values(reductions) > 0.1
    return reductions


def _predict_loess(x: np.ndarray, y: np.ndarray, query_x: np.ndarray) -> np.ndarray:
    # With low counts most genes are tied on a few means, and each local fit must span more than those.
    tied_fraction = np.sort(np.unique(x, return_counts=True)[1])[-3:].sum() / max(len(x), 1)
    if len(x) < MIN_FITTED_GENES or tied_fraction > 0.9:
        raise ValueError("x has too few distinct values for a loess fit.")
    model = loess(x, y, span=max(LOESS_SPAN, 1.1 * tied_fraction), degree=2, trace_hat="approximate")
    model.fit()
    in_range_mask = (query_x >= x.min()) & (query_x <= x.max())
    predictions = np.full(len(query_x), np.nan)
    predictions[in_range_mask] = model.predict(query_x[in_range_mask]).values
    return predictions


def _compute_p_values(reductions: np.ndarray) -> np.ndarray:
    return special.ndtr((np.nanmean(reductions) - reductions) / (np.nanstd(reductions, ddof=1) or 1))


def _find_significant_genes(reductions: np.ndarray) -> np.ndarray:
    finite_indices = np.flatnonzero(np.isfinite(reductions))
    return finite_indices[stats.false_discovery_control(_compute_p_values(reductions[finite_indices])) < MAX_FDR]
