from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from tissuebench.methods.baselines.bass.method import BASS, compute_bass_input
from tissuebench.methods.interface import Task


def normalise_like_scater(counts):
    depth = counts.sum(axis=1, keepdims=True, dtype=np.float64)
    return np.log2(counts / (depth / depth.mean()) + 1)


def test_input_off_a_lattice_is_the_pca_of_z_scores(tissue, assert_components_of):
    assert_components_of(compute_bass_input(tissue, 3000, 5), scale(normalise_like_scater(tissue.x.toarray())))


def test_input_on_a_lattice_is_not_scaled(sample, assert_components_of):
    assert_components_of(compute_bass_input(sample.tissue, 3000, 5), normalise_like_scater(sample.tissue.x.toarray()))


def test_input_has_the_union_of_the_sections_spatial_genes(tissue, coords, assert_components_of):
    sections = np.arange(120) % 2
    rates = np.full((120, 10), 5.0)
    rates[np.arange(120), 3 + 4 * sections] = 30 * coords[:, 0]
    counts = np.random.default_rng(0).poisson(rates).astype(np.float32)
    tissue = replace(tissue, x=csr_array(counts), genes=np.arange(10).astype(str), sections=sections)

    assert_components_of(compute_bass_input(tissue, 1, 5), scale(normalise_like_scater(counts)[:, [3, 7]]))


@pytest.mark.parametrize("section_count", [1, 2])
def test_fit_separates_domains_that_are_mixtures_of_cell_types(tissue, coords, section_count):
    rng = np.random.default_rng(0)
    domains = (coords[:, 0] > 0.5).astype(int)
    cell_types = 2 * domains + rng.integers(2, size=120)
    x = np.array([[-9, -1], [9, -1], [-9, 1], [9, 1]])[cell_types] + rng.normal(0, 0.2, (120, 2))
    method = BASS(cell_types=4, beta=1.2, burn_in=200, sweeps=50)

    method.fit(Task(replace(tissue, sections=np.arange(120) % section_count), 2, 0, features={"x": x}))

    assert adjusted_rand_score(domains, method.predict()) > 0.9


def test_sample_with_fewer_spots_than_cell_types_is_skipped(tissue):
    assert "cell_types=121" in BASS(cell_types=121).get_skip_reason(tissue, labelled=False)
