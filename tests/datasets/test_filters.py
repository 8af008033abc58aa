"""The quality filters, with scanpy as the reference."""

import pytest
import scanpy as sc

from tissuebench.datasets.errors import InputError


@pytest.fixture
def filter_results(data, save_and_load):
    """The filtered sample, and the AnnData that scanpy's metrics and the same thresholds give."""
    data.var_names = ["MT-CO1", "mt-Nd1", "MTOR", *data.var_names[3:]]
    data.var["mt"] = [True, True] + [False] * 78
    metrics, _ = sc.pp.calculate_qc_metrics(data, qc_vars=["mt"], percent_top=None)
    max_percent = round(float(metrics["pct_counts_mt"].quantile(0.8)), 3)
    passes = (metrics["total_counts"] >= 1800) & (metrics["n_genes_by_counts"] >= 72)
    expected = data[passes & (metrics["pct_counts_mt"] <= max_percent)].copy()
    min_spots = expected.n_obs - 5
    sc.pp.filter_genes(expected, min_cells=min_spots)
    actual = save_and_load(data, min_counts=1800, min_genes=72, max_mito=f"{max_percent}%", min_spots=min_spots)
    return actual, expected


def test_filters_match_scanpy(filter_results):
    actual, expected = filter_results
    assert 0 < expected.n_obs < 300
    assert 0 < expected.n_vars < 80
    assert list(actual.spots) == list(expected.obs_names)
    assert (actual.tissue.x != expected.X).nnz == 0
    assert list(actual.labels) == list(expected.obs["label"])


def test_filters_report_removed_counts(filter_results, data):
    actual, expected = filter_results
    assert f"{300 - expected.n_obs} of 300 spots" in actual.notes["filters"]
    assert f"counts: {(data.X.sum(axis=1) < 1800).sum()}" in actual.notes["filters"]
    assert f"{80 - expected.n_vars} of" in actual.notes["filters"]


def test_max_mito_requires_mitochondrial_genes(data, save_and_load):
    with pytest.raises(InputError, match="no gene whose name starts with MT-"):
        save_and_load(data, max_mito=0.2)


def test_min_counts_requires_counts(data, save_and_load):
    sc.pp.log1p(data)
    with pytest.raises(InputError, match="min_counts needs counts"):
        save_and_load(data, min_counts=5)
