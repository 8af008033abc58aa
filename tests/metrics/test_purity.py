import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.sparse import csr_array

from tissuebench.metrics import rogue

CELL_TYPES = np.repeat([0, 1], 100)


def summarise_genes(counts):
    return pd.DataFrame({"log_mean": np.log1p(counts.mean(axis=0)), "entropy": np.log1p(counts).mean(axis=0)})


def fit_entropy_trend(genes):
    """Fit a local quadratic regression at every gene, three times, dropping the outliers in between."""
    inliers = genes
    for _ in range(3):
        fitted = genes[genes["log_mean"].between(inliers["log_mean"].min(), inliers["log_mean"].max())]
        trend = []
        for log_mean in fitted["log_mean"]:
            offsets = (inliers["log_mean"] - log_mean).to_numpy()
            bandwidth = np.sort(np.abs(offsets))[len(inliers) // 2 - 1]
            weights = np.clip(1 - np.abs(offsets / bandwidth) ** 3, 0, None) ** 3
            trend.append(np.polyfit(offsets, inliers["entropy"], 2, w=np.sqrt(weights))[-1])
        fitted = fitted.assign(reduction=trend - fitted["entropy"])
        fitted["p"] = stats.norm.sf(fitted["reduction"], fitted["reduction"].mean(), fitted["reduction"].std())
        inliers = fitted[fitted["p"] > 0.1]
    return fitted.assign(fdr=stats.false_discovery_control(fitted["p"]))


def compute_reference_rogue(counts):
    """Follow the steps of the R package on a dense matrix."""
    first_fit = fit_entropy_trend(summarise_genes(counts))
    first_fit.loc[first_fit["fdr"] < 0.05, ["log_mean", "entropy"]] = summarise_genes(np.sort(counts, axis=0)[:-2])
    second_fit = fit_entropy_trend(first_fit[first_fit["log_mean"] > first_fit["log_mean"].min()])
    return 45 / (45 + second_fit.loc[second_fit["fdr"] < 0.05, "reduction"].abs().sum())


@pytest.fixture(scope="module")
def counts():
    """Two cell types that differ in 15 of 400 genes."""
    rng = np.random.default_rng(1)
    rates = np.tile(rng.lognormal(0.5, 1, 400), (2, 1))
    rates[:, :15] = np.outer([0.02, 1], rng.uniform(8, 20, 15))
    return csr_array(rng.poisson(rates[CELL_TYPES]).astype(np.float32))


def test_rogue_equals_the_dense_reference(counts):
    reference = compute_reference_rogue(counts.toarray().astype(float))
    assert rogue(counts, np.zeros_like(CELL_TYPES)) == pytest.approx(reference, abs=0.005)


def test_rogue_is_lower_for_a_mixture_than_for_pure_domains(counts):
    assert rogue(counts, np.zeros_like(CELL_TYPES)) < 0.85
    assert rogue(counts, CELL_TYPES) > 0.98


def test_rogue_is_nan_for_too_few_genes(counts):
    assert np.isnan(rogue(counts[:, :5], CELL_TYPES))
