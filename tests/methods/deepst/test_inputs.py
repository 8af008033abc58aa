from dataclasses import replace

import numpy as np
import pytest
import scanpy as sc
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from tissuebench.methods.deepst.inputs import build_augmentation_weights, compute_paper_input, compute_tutorial_input


def keep_second_to_fourth_largest(similarities):
    """Apply the authors' selection to each row, and normalise it to a sum of 1."""
    weights = np.zeros(similarities.shape)
    for spot, row in enumerate(similarities):
        columns = row.argsort()[-4:-1]
        if row[columns].sum() > 0:
            weights[spot, columns] = row[columns] / row[columns].sum()
    return weights


@pytest.mark.parametrize("gene_count", [80, 600])
def test_tutorial_input_equals_the_dense_formula(simulated, gene_count):
    tissue = simulated(spots=150, genes=gene_count).tissue
    tissue.coords[:] += np.random.default_rng(0).normal(size=tissue.coords.shape)  # no ties in distance
    x = tissue.x.toarray().astype(float)
    candidate_mask = np.zeros((150, 150))
    np.put_along_axis(candidate_mask, cdist(tissue.coords, tissue.coords).argsort()[:, 1:31], 1, axis=1)
    profiles = PCA(100, svd_solver="full").fit_transform(x) if gene_count > 500 else x
    augmented = x + 0.3 * keep_second_to_fourth_largest(candidate_mask * np.corrcoef(profiles)) @ x
    z_scores = sc.pp.scale(np.log1p(augmented / augmented.sum(axis=1, keepdims=True)))
    expected = PCA(10, svd_solver="full").fit_transform(z_scores)

    actual = compute_tutorial_input(tissue, build_augmentation_weights(tissue, 100), 0.3, 10)

    np.testing.assert_allclose(actual, expected, atol=5e-3)


@pytest.fixture(scope="module")
def lattice_case(simulated):
    """A tissue on a jittered lattice, its morphology features, and its augmentation weights."""
    rng = np.random.default_rng(0)
    tissue = simulated(spots=200, genes=600, depth=3, signal=0.8).tissue
    tissue.coords[:] += rng.normal(0, 0.5, tissue.coords.shape)
    morphology = rng.normal(size=(200, 3))
    x = tissue.x.toarray()
    x[2:, 0] = 0  # a rare gene
    x[:, 1] = 0  # an absent gene
    x[7, 5] = 900  # a highly expressed gene
    tissue = replace(tissue, x=csr_array(x, dtype=np.float32))
    return tissue, morphology, build_augmentation_weights(tissue, 50, use_lattice=True, morphology=morphology)


def test_lattice_weights_equal_the_dense_formula(lattice_case):
    tissue, morphology, weights = lattice_case
    actual = weights.toarray()
    unit = np.hypot(*(np.polyfit(tissue.grid[:, axis], tissue.coords[:, 1 - axis], 1)[0] for axis in (0, 1)))
    distances = cdist(tissue.coords, tissue.coords)
    profiles = PCA(50, svd_solver="full").fit_transform(tissue.x.toarray().astype(float))
    similarities = (distances < 3 * unit) * np.corrcoef(profiles)
    similarities *= np.maximum(1 - cdist(morphology, morphology, "cosine"), 0)
    expected = keep_second_to_fourth_largest(similarities)

    # A neighbour on the radius itself may fall on either side of it.
    is_borderline = (np.abs(distances / unit - 3) <= 0.003) & (expected + actual > 0)
    comparable_rows = ~is_borderline.any(axis=1)
    assert comparable_rows.mean() > 0.8
    np.testing.assert_allclose(actual[comparable_rows], expected[comparable_rows], atol=1e-4)


def test_paper_input_equals_scanpy(lattice_case):
    tissue, _, weights = lattice_case
    x = tissue.x.toarray().astype(float)
    reference = sc.AnnData(x + 0.3 * weights @ x)
    sc.pp.filter_genes(reference, min_cells=3)
    sc.pp.normalize_total(reference, target_sum=1, exclude_highly_expressed=True)
    expected = PCA(5, svd_solver="full").fit_transform(sc.pp.scale(np.log1p(reference.X)))

    np.testing.assert_allclose(compute_paper_input(tissue, weights, 0.3, 5), expected, atol=5e-3)
