"""Expression differences between conditions within each domain, by pseudobulk over donors.

The test is limma's moderated t-test (Smyth 2004), with voom's weights for counts (Law et al. 2014). PyDESeq2's Wald
test gives too many small p-values with two or three donors in a condition, and takes minutes for a whole study.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats
from scipy.sparse import csr_array

from tissuebench.datasets.tissue import Tissue, Values
from tissuebench.reports.analyses.design import Design, choose_design
from tissuebench.reports.inputs import AnalysisTables

MAX_FDR = 0.05
MIN_UNIT_SPOTS = 10  # of a donor in a domain and condition
MIN_GENE_COUNT = 10  # summed over a unit, at the median library size
MIN_GENES = 10  # to estimate size factors, and the distribution of the variances
PRIOR_COUNT = 0.5
OFFSET_FRACTION = 0.1  # of a gene's mean, added before the logarithm of values that are not counts
PRIOR_DF_QUANTILE = 1.645  # of the normal distribution, for a one-sided 95% bound
LOG_VARIANCE_KURTOSIS = 5.4  # of log χ² with two degrees of freedom; with more it is lower
BLOCK_SPOT_COUNT = 20_000
DIFFERENCE_COLUMNS = ["gene", "reference_mean", "condition_mean", "change", "t", "p"]


def compare_conditions(tissue: Tissue, domains: np.ndarray, sections: pd.DataFrame, reference: str) -> AnalysisTables:
    """Compare each other condition with `reference`, within each domain.

    Args:
        tissue: All spots of a joint fit.
        domains: Domain indices, (spots,).
        sections: The result of `build_section_table`.
        reference: One of its conditions.

    Returns:
        Two tables. They are stored, so their names and columns must not change.

        - "comparisons", with a row for each domain and condition: `domain`, `condition`, `reference`, `design` (see
          `Design.kind`), `reference_donors`, `condition_donors` and `genes`.
        - "differences", with a row for each of those and each expressed gene: `domain`, `condition`, `reference`,
          `DIFFERENCE_COLUMNS` and `fdr`. `change` is the log₂ fold change, or the difference of scaled values. `t`,
          `p` and `fdr` are NaN without a test. The false discovery rate is over all genes and domains of a condition.
    """
    units = sections[sections["unit"] >= 0].drop_duplicates("unit").set_index("unit")
    sums, spot_counts = _sum_by_unit(tissue, domains, sections["unit"].to_numpy()[tissue.sections])
    comparisons = []
    tables = []
    for condition in units["condition"][units["condition"] != reference].unique():
        for domain in range(len(sums)):
            is_usable = units["condition"].isin([reference, condition]) & (spot_counts[domain] >= MIN_UNIT_SPOTS)
            design = choose_design(units[is_usable], condition)
            rows = design.units.index
            table = _compare_units(sums[domain, rows], spot_counts[domain, rows], tissue, design)
            names = {"domain": domain, "condition": condition, "reference": reference}
            comparisons.append(
                {
                    **names,
                    "design": design.kind if table["p"].notna().any() else "untested",
                    "reference_donors": (~design.is_treated).sum(),
                    "condition_donors": design.is_treated.sum(),
                    "genes": len(table),
                }
            )
            tables.append(table.assign(**names)[[*names, *DIFFERENCE_COLUMNS]])
    differences = pd.concat(tables, ignore_index=True)
    tested = differences.dropna(subset="p")
    differences["fdr"] = tested.groupby("condition")["p"].transform(stats.false_discovery_control)
    return {"comparisons": pd.DataFrame(comparisons), "differences": differences}


def _sum_by_unit(tissue: Tissue, domains: np.ndarray, spot_units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of the unlogged values, (domains, units, genes), and the numbers of spots, (domains, units)."""
    shape = (domains.max() + 1, spot_units.max() + 1)
    spots = np.flatnonzero(spot_units >= 0)
    groups = np.ravel_multi_index((domains[spots], spot_units[spots]), shape)
    sums = np.zeros((np.prod(shape), len(tissue.genes)))
    for start in range(0, len(spots), BLOCK_SPOT_COUNT):
        block = slice(start, start + BLOCK_SPOT_COUNT)
        values = tissue.x[spots[block]].astype(float)
        spot_count = values.shape[0]
        membership = csr_array((np.ones(spot_count), (groups[block], np.arange(spot_count))), (len(sums), spot_count))
        sums += (membership @ (values.expm1() if tissue.values == "log" else values)).toarray()
    return sums.reshape(*shape, -1), np.bincount(groups, minlength=len(sums)).reshape(shape)


def _compare_units(sums: np.ndarray, spot_counts: np.ndarray, tissue: Tissue, design: Design) -> pd.DataFrame:
    """Return `DIFFERENCE_COLUMNS` for the expressed genes, from `sums`, (units, genes), and `spot_counts`, (units,)."""
    is_treated = design.is_treated
    is_expressed = _select_expressed_genes(sums, tissue.values, min(np.bincount(is_treated, minlength=2).tolist()))
    if not is_expressed.any():
        return pd.DataFrame(columns=DIFFERENCE_COLUMNS, dtype=float).astype({"gene": str})
    totals = sums.sum(axis=1)
    sums = sums[:, is_expressed]
    if tissue.values == "scaled":
        means = sums / spot_counts[:, None]
        responses = means
    else:
        library_sizes = _estimate_library_sizes(sums, totals)
        means = sums / library_sizes[:, None] * library_sizes.sum() / spot_counts.sum()  # per spot of average depth
        offset = PRIOR_COUNT / spot_counts.mean() if tissue.values == "counts" else OFFSET_FRACTION * means.mean(axis=0)
        responses = np.log2(means + offset)
    table = pd.DataFrame(
        {
            "gene": tissue.genes[is_expressed],
            "reference_mean": means[~is_treated].mean(axis=0),
            "condition_mean": means[is_treated].mean(axis=0),
            "change": responses[is_treated].mean(axis=0) - responses[~is_treated].mean(axis=0),
            "t": np.nan,
            "p": np.nan,
        }
    )
    if design.kind == "untested" or len(table) < MIN_GENES:
        return table.sort_values("change", key=np.abs, ascending=False, kind="stable")

    matrix = design.build_matrix()
    if np.allclose(responses, matrix @ np.linalg.lstsq(matrix, responses)[0], rtol=0, atol=1e-9):
        return table  # the replicates are copies of each other, so there is no variance to test against

    import pylimma  # a report whose analyses are all stored does not import it

    if tissue.values == "counts":
        weighted = pylimma.voom(sums.T, matrix, lib_size=library_sizes)
        fit = pylimma.lm_fit(weighted["E"], matrix, weights=weighted["weights"])
    else:
        fit = pylimma.lm_fit(responses.T, matrix)
    trend_covariate = responses.mean(axis=0) if tissue.values in ("normalised", "log") else None
    prior = pylimma.squeeze_var(fit["sigma"] ** 2, fit["df_residual"], covariate=trend_covariate)
    return table.assign(**_test_last_coefficient(fit, prior)).sort_values("p", kind="stable")


def _test_last_coefficient(fit: dict[str, Any], prior: dict[str, Any]) -> dict[str, np.ndarray]:
    """Return `change`, `t` and `p`, as limma's `eBayes` would with fewer prior degrees of freedom.

    `eBayes` treats their estimate as exact. With few donors it is noisy, and wherever it is too high the smallest
    p-values are too small: with two donors in each condition, 12% of simulated studies have a false discovery, not 5%.
    """
    prior_df = _bound_prior_df(np.min(prior["df_prior"]), np.min(fit["df_residual"]), len(fit["sigma"]))
    total_df = prior_df + fit["df_residual"]
    variances = (prior_df * prior["var_prior"] + fit["df_residual"] * fit["sigma"] ** 2) / total_df
    changes = np.asarray(fit["coefficients"])[:, -1]
    t_values = changes / (np.asarray(fit["stdev_unscaled"])[:, -1] * np.sqrt(variances))
    return {"change": changes, "t": t_values, "p": 2 * stats.t.sf(np.abs(t_values), total_df)}


def _bound_prior_df(prior_df: float, residual_df: float, gene_count: int) -> float:
    """Return a lower confidence bound for limma's estimate `prior_df`, which may be infinite.

    The estimate solves ψ′(prior_df / 2) = variance(log s²) − ψ′(residual_df / 2), where the variance is over the genes.
    The bound solves the same equation with that variance at its upper confidence bound.
    """
    prior_part, residual_part = special.polygamma(1, np.array([prior_df, residual_df]) / 2)
    standard_error = (prior_part + residual_part) * np.sqrt((LOG_VARIANCE_KURTOSIS - 1) / gene_count)
    target = prior_part + PRIOR_DF_QUANTILE * standard_error
    return optimize.brentq(lambda df: special.polygamma(1, df / 2) - target, 1e-6, 1e9)


def _select_expressed_genes(sums: np.ndarray, values: Values, min_unit_count: int) -> np.ndarray:
    """Mask the genes that are expressed in `min_unit_count` units of any condition, which does not bias a test."""
    totals = sums.sum(axis=1, keepdims=True)
    if min_unit_count == 0 or (values != "scaled" and not totals.all()):
        return np.zeros(sums.shape[1], dtype=bool)
    is_detected = sums * np.median(totals) / totals >= MIN_GENE_COUNT if values == "counts" else sums != 0
    return is_detected.sum(axis=0) >= min_unit_count


def _estimate_library_sizes(sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Apply DESeq's median of ratios, so that a few abundant genes that change do not shift all the others."""
    log_sums = np.log(sums[:, (sums > 0).all(axis=0)])
    if log_sums.shape[1] < MIN_GENES:
        return totals
    size_factors = np.exp(np.median(log_sums - log_sums.mean(axis=0), axis=1))
    return size_factors * totals.sum() / size_factors.sum()
