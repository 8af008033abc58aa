"""Marker genes by the Wilcoxon rank-sum test.

`scanpy.tl.rank_genes_groups` ranks dense blocks of the matrix, and takes several times as long even after Numba has
cached its compiled code. Here only the non-zero values are sorted.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import stats
from scipy.sparse import csc_array, csr_array

MAX_FDR = 0.01
MIN_CHANGE = 0.25
MAX_MARKER_COUNT = 200  # for each group
BLOCK_ENTRY_COUNT = 60_000  # the temporary arrays of a block of genes then fit in the CPU's cache

# A sort key has 19 bits for the gene, then 32 for the value, then 12 for the group.
GROUP_BITS = 12
GENE_SHIFT = GROUP_BITS + 32


def find_markers(log_values: csr_array, genes: np.ndarray, groups: np.ndarray, is_scaled: bool) -> pd.DataFrame:
    """Find the genes that are higher in each group than in the other spots, at a false discovery rate of 1%.

    Args:
        log_values: Shape (spots, genes).
        genes: Gene names, (genes,).
        groups: The group of each spot, (spots,).
        is_scaled: Whether the values are standardised, so that a ratio of means is meaningless.

    Returns:
        Up to 200 rows for each group, by descending `z`: `group`, `gene`, `change`, `z`, `p`, `fdr`, and the fraction
        of spots with a positive value inside (`found`) and outside (`elsewhere`) the group. `change` is the log₂ ratio
        of the means, or their difference if `is_scaled`.
    """
    group_names, group_indices = np.unique(groups, return_inverse=True)
    z_scores = compute_rank_sum_z_scores(log_values, group_indices)
    if is_scaled:
        group_means, rest_means = _compute_group_and_rest_means(log_values, group_indices)
        changes = group_means - rest_means
    else:
        group_means, rest_means = _compute_group_and_rest_means(log_values.expm1(), group_indices)
        changes = np.log2((group_means + 0.01) / (rest_means + 0.01))
    group_fractions, rest_fractions = _compute_group_and_rest_means(csr_array(log_values > 0), group_indices)
    tables = []
    for index, group_name in enumerate(group_names):
        p_values = 2 * stats.norm.sf(np.abs(z_scores[index]))
        table = pd.DataFrame(
            {
                "group": group_name,
                "gene": genes,
                "change": changes[index],
                "z": z_scores[index],
                "p": p_values,
                "fdr": stats.false_discovery_control(p_values),
                "found": group_fractions[index],
                "elsewhere": rest_fractions[index],
            }
        )
        marker_mask = (table["fdr"] < MAX_FDR) & (table["change"] >= MIN_CHANGE) & (table["z"] > 0)
        tables.append(table[marker_mask].nlargest(MAX_MARKER_COUNT, "z"))
    return pd.concat(tables, ignore_index=True)


def compute_rank_sum_z_scores(values: csr_array, groups: np.ndarray) -> np.ndarray:
    """Compute the tie-corrected rank-sum statistic of each group against the other spots.

    Args:
        values: Shape (spots, genes), with at most 2¹⁹ genes. They are compared as float32.
        groups: Consecutive group indices below 2¹², (spots,).

    Returns:
        The z-scores, (groups, genes). A constant gene has 0.
    """
    by_gene = values.tocsc()
    entry_offsets = np.arange(BLOCK_ENTRY_COUNT, by_gene.nnz, BLOCK_ENTRY_COUNT)
    bounds = np.unique([0, *np.searchsorted(by_gene.indptr, entry_offsets), values.shape[1]])
    return np.hstack([_compute_block_z_scores(by_gene[:, start:end], groups) for start, end in pairwise(bounds)])


def compute_group_means(values: csr_array, groups: np.ndarray) -> np.ndarray:
    """Average `values`, (spots, genes), by the consecutive indices `groups`, (spots,), into (groups, genes)."""
    weights = 1 / np.bincount(groups)[groups]
    return (csr_array((weights, (groups, np.arange(len(groups))))) @ values).toarray()


def _compute_block_z_scores(values: csc_array, groups: np.ndarray) -> np.ndarray:
    spot_count, gene_count = values.shape
    keys = _sort_entries(values, groups)
    entry_genes = keys >> GENE_SHIFT
    entry_groups = keys & (2**GROUP_BITS - 1)
    is_positive = (keys & 2 ** (GENE_SHIFT - 1)).astype(bool)

    # A stored entry's rank is its mid-rank among its gene's entries, plus the number of zeros if it is positive.
    entry_counts = np.diff(values.indptr)
    zero_counts = spot_count - entry_counts.astype(float)
    tie_starts = np.flatnonzero(np.diff(keys >> GROUP_BITS, prepend=-1))
    tie_sizes = np.diff(tie_starts, append=len(keys))
    ranks = np.repeat(tie_starts + (tie_sizes + 1) / 2, tie_sizes) - np.repeat(values.indptr[:-1], entry_counts)
    ranks += np.repeat(zero_counts, entry_counts) * is_positive
    zero_ranks = np.bincount(entry_genes[~is_positive], minlength=gene_count) + (zero_counts + 1) / 2

    group_sizes = np.bincount(groups)[:, None].astype(float)
    sums_above_zero_rank = np.bincount(
        entry_groups * gene_count + entry_genes, ranks - zero_ranks[entry_genes], len(group_sizes) * gene_count
    )
    deviations = sums_above_zero_rank.reshape(-1, gene_count) + group_sizes * (zero_ranks - (spot_count + 1) / 2)
    tie_terms = np.bincount(entry_genes[tie_starts], tie_sizes * (tie_sizes**2 - 1.0), gene_count)
    tie_terms = tie_terms + zero_counts**3 - zero_counts
    tie_corrections = tie_terms / max(spot_count * (spot_count - 1), 1)
    variances = group_sizes * (spot_count - group_sizes) / 12 * (spot_count + 1 - tie_corrections)
    return np.where(variances > 0, deviations, 0) / np.sqrt(np.where(variances > 0, variances, 1))


def _sort_entries(values: csc_array, groups: np.ndarray) -> np.ndarray:
    """Return the sorted keys of the stored entries. One sort of 64-bit keys is many times as fast as `lexsort`."""
    float_bits = values.data.astype(np.float32).view(np.int32)
    flipped_bits = (float_bits >> 31) | -(2**31)  # all bits of a negative float, and the sign of any other
    ordered_bits = (float_bits ^ flipped_bits).view(np.uint32).astype(np.int64)  # in the order of the floats
    entry_genes = np.repeat(np.arange(values.shape[1]), np.diff(values.indptr))
    return np.sort((entry_genes << GENE_SHIFT) | (ordered_bits << GROUP_BITS) | groups[values.indices])


def _compute_group_and_rest_means(values: csr_array, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    group_sizes = np.bincount(groups)
    group_means = compute_group_means(values, groups)
    rest_sums = group_sizes @ group_means - group_sizes[:, None] * group_means
    return group_means, rest_sums / np.maximum(len(groups) - group_sizes, 1)[:, None]
