from dataclasses import replace

import numpy as np
import pytest

from tissuebench.reports.analyses.analysis import Analysis
from tissuebench.reports.analyses.options import AnalysisOptions


def compute_tables(tissue, domains, labels, **options):
    log_values = tissue.x.log1p()
    return Analysis(tissue, log_values, log_values.toarray(), domains, labels).compute_tables(
        AnalysisOptions(**options)
    )


@pytest.fixture(scope="module")
def tumour_sample(simulated):
    return simulated(islands=1)


@pytest.fixture(scope="module")
def tables(tumour_sample):
    tissue = replace(tumour_sample.tissue, genes=np.array(["Tp53", "MYC", *tumour_sample.tissue.genes[2:]]))
    options = {"between": ("layer 1", "2"), "region": "nowhere", "genes": ("myc", "XIST")}
    return compute_tables(tissue, tumour_sample.labels.codes.astype(int), tumour_sample.labels, **options)


def test_analysis_compares_a_class_with_a_domain(tables):
    assert set(tables["between"]["group"]) == {"layer 1", "2"}


def test_analysis_matches_gene_names_ignoring_case(tables):
    assert list(tables["denoised"]) == ["MYC"]


def test_analysis_finds_the_tumour_by_its_class_name(tables, tumour_sample):
    assert list(tables["normal"]["state"] >= 0) == list(tumour_sample.labels == "tumour 1")


def test_analysis_does_not_subcluster_an_unknown_region(tables):
    assert "clusters" not in tables


def test_analysis_lists_unknown_regions_and_genes_as_omissions(tables):
    region_omission, gene_omission = tables["left_out"]["what"]
    assert "nowhere" in region_omission
    assert "XIST" in gene_omission


def test_analysis_keeps_single_spot_domains_in_a_subsampled_umap(sample, monkeypatch):
    monkeypatch.setattr("tissuebench.reports.analyses.analysis.UMAP_MAX_SPOTS", 20)
    domains = np.r_[np.arange(297) % 2, 2, 3, 4]
    actual = compute_tables(sample.tissue, domains, sample.labels)
    assert set(domains[actual["umap"].index]) == set(range(5))
    assert actual["paga"].shape == (5, 5)
