from dataclasses import replace

import numpy as np
import pytest
import scanpy as sc
from scipy.sparse import csr_array
from sklearn.decomposition import PCA

from tissuebench.methods.blocks.preprocessing import (
    log_normalise,
    select_dispersed_genes,
    select_variable_genes,
    variable_gene_components,
)


@pytest.fixture(scope="module")
def tissue(simulated):
    return simulated(genes=500).tissue


@pytest.fixture(scope="module")
def scanpy_reference(tissue):
    reference = sc.AnnData(tissue.x.toarray())
    sc.pp.highly_variable_genes(reference, flavor="seurat_v3", n_top_genes=100)
    sc.pp.normalize_total(reference, target_sum=1e4)
    sc.pp.log1p(reference)
    return reference


def test_variable_genes_equal_scanpy(tissue, scanpy_reference):
    assert list(select_variable_genes(tissue, 100)) == list(np.flatnonzero(scanpy_reference.var["highly_variable"]))


def test_variable_gene_components_equal_scanpy(tissue, scanpy_reference):
    z_scores = np.minimum(sc.pp.scale(scanpy_reference.X[:, scanpy_reference.var["highly_variable"]]), 10)
    expected = PCA(5, svd_solver="full").fit_transform(z_scores)
    np.testing.assert_allclose(variable_gene_components(tissue, 100, 5), expected, atol=2e-3)


def test_dispersed_genes_equal_scanpy(simulated):
    counts = simulated(genes=500, depth=1).tissue.x
    reference = sc.AnnData(counts.toarray())
    sc.pp.normalize_total(reference)
    sc.pp.log1p(reference)
    sc.pp.highly_variable_genes(reference, flavor="seurat", n_top_genes=100)
    assert list(select_dispersed_genes(counts, 100)) == list(np.flatnonzero(reference.var["highly_variable"]))


def test_log_values_are_not_transformed_again(sample):
    log_tissue = replace(sample.tissue, x=log_normalise(sample.tissue.x, "counts", 1e4), values="log")
    expected = variable_gene_components(sample.tissue, 2000, 5)
    np.testing.assert_array_equal(variable_gene_components(log_tissue, 2000, 5), expected)


@pytest.mark.parametrize("depth", [0.02, 0.1])
def test_vst_finds_a_variable_gene_among_tied_means(simulated, depth):
    tissue = simulated(spots=50, genes=6000, depth=depth, signal=0).tissue
    x = tissue.x.toarray()
    x[:5, 17] = 4
    assert 17 in select_variable_genes(replace(tissue, x=csr_array(x)), 100)
