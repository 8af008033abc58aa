"""The statistical properties of simulated samples."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from tissuebench.datasets import simulator
from tissuebench.harness.core.hashing import compute_hash


def test_same_seed_gives_same_tissue(simulated):
    assert compute_hash(simulated(seed=1).tissue) == compute_hash(simulated(seed=1).tissue)


def test_different_seed_gives_different_tissue(simulated):
    assert compute_hash(simulated(seed=1).tissue) != compute_hash(simulated(seed=2).tissue)


@pytest.fixture(scope="module")
def large_sample(simulated):
    return simulated(spots=2001, layers=4, islands=2)


def test_sample_has_requested_size(large_sample):
    assert large_sample.tissue.x.shape == (2001, 80)
    assert len(large_sample.labels.categories) == 6


def test_spots_form_hexagonal_array(large_sample):
    distances, _ = KDTree(large_sample.tissue.coords).query(large_sample.tissue.coords, 7)
    assert np.median(distances[:, 6]) == pytest.approx(simulator.PITCH)


def test_domains_are_contiguous(large_sample):
    _, neighbours = KDTree(large_sample.tissue.coords).query(large_sample.tissue.coords, 7)
    codes = large_sample.labels.codes
    assert (codes[neighbours] == codes[:, None]).mean() > 0.85


def test_counts_are_negative_binomial():
    counts = simulator._draw_counts(
        np.zeros((1, 400)), np.zeros((1, 400)), np.zeros(500, int), 2, np.random.default_rng(0)
    )
    mean = counts.toarray().mean(axis=1)
    variance = counts.toarray().var(axis=1, ddof=1)
    assert ((variance - mean) / mean**2).mean() == pytest.approx(1 / simulator.DISPERSION, rel=0.05)


@pytest.mark.parametrize("effect", [0, 0.5])
def test_batch_effect_has_the_stated_size(simulated, effect):
    tissue = simulated(spots=4000, genes=300, sections=2, signal=0, batch_effect=effect).tissue
    first, second = (np.log(tissue.x[tissue.sections == section].mean(axis=0)) for section in (0, 1))
    assert (first - second).std() / np.sqrt(2) == pytest.approx(effect, abs=0.06)


def test_image_texture_predicts_domain(simulated):
    sample = simulated(spots=1000)
    (image,) = sample.tissue.images
    pixel_coords = (sample.tissue.coords * image.scale).astype(int)
    tiles = np.array([image.pixels[y - 6 : y + 6, x - 6 : x + 6, 1] for x, y in pixel_coords], dtype=float)
    texture = np.c_[tiles.mean((1, 2)), tiles.mean(1).std(1), tiles.mean(2).std(1)]
    nearest = KDTree(texture).query(texture, [2])[1][:, 0]
    assert (sample.labels.codes[nearest] == sample.labels.codes).mean() > 0.75


def find_neighbour_pairs(sample):
    """Return both directions of each pair of adjacent spots, shape (pairs, 2)."""
    pairs = KDTree(sample.tissue.coords).query_pairs(1.01 * simulator.PITCH, output_type="ndarray")
    return np.vstack([pairs, pairs[:, ::-1]])


@pytest.mark.parametrize("spot_count", [600, 4000])
def test_thin_layer_is_one_spot_thick_and_unbroken(simulated, spot_count):
    sample = simulated(spots=spot_count, genes=10, layers=2, thin_layers=1, image=False)
    pairs = find_neighbour_pairs(sample)
    labels = np.asarray(sample.labels)
    thin_spots = np.flatnonzero(labels == "thin layer 1")
    first, second = labels[pairs].T
    assert not ((first == "layer 1") & (second == "layer 2")).any()
    for layer in ("layer 1", "layer 2"):
        assert np.isin(thin_spots, pairs[second == layer, 0]).mean() > 0.9


def test_thin_layer_has_markers_of_its_own(simulated):
    sample = simulated(spots=900, layers=3, thin_layers=2, image=False)
    x = np.log1p(sample.tissue.x.toarray())
    nearest = KDTree(x).query(x, [2])[1][:, 0]
    thin_mask = sample.labels.isin(["thin layer 1", "thin layer 2"])
    assert (sample.labels[nearest] == sample.labels)[thin_mask].mean() > 0.9


@pytest.fixture(scope="module")
def mixed_sample(simulated):
    return simulated(spots=6000, cell_types=3)


def test_every_domain_has_another_mixture_of_all_cell_types(mixed_sample):
    fractions = pd.crosstab(mixed_sample.labels, mixed_sample.obs["cell_type"].array, normalize="index")
    assert fractions.to_numpy().min() > 0.03
    assert pdist(fractions, "cityblock").min() > 0.4


def test_expression_depends_on_the_cell_type_and_not_on_the_domain(mixed_sample):
    x = pd.DataFrame(np.log1p(mixed_sample.tissue.x.toarray()))
    cell_types = mixed_sample.obs["cell_type"].array
    type_means = x.groupby(cell_types).transform("mean")
    domain_effects = (x - type_means).groupby(mixed_sample.labels).mean()
    assert type_means.std().max() > 0.5
    assert domain_effects.abs().max(axis=None) < 0.08


def test_image_does_not_distinguish_mixed_domains(mixed_sample):
    (image,) = mixed_sample.tissue.images
    x, y = (mixed_sample.tissue.coords * image.scale).astype(int).T
    assert np.ptp(pd.Series(image.pixels[y, x, 1]).groupby(mixed_sample.labels).mean()) < 3


@pytest.mark.parametrize(
    ("settings", "message"), [({"layers": 3, "thin_layers": 3}, "less than layers"), ({"cell_types": 1}, "at least 2")]
)
def test_impossible_domains_are_rejected(simulated, settings, message):
    with pytest.raises(ValueError, match=message):
        simulated(**settings)
