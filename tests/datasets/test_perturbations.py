"""Perturbed copies of a sample."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tissuebench.datasets.perturbations import get_perturbation_error, perturb_sample
from tissuebench.datasets.sample import Perturbation
from tissuebench.datasets.simulator import PITCH
from tissuebench.harness.core.hashing import compute_hash

for_each_kind = pytest.mark.parametrize("kind", ["counts", "genes", "spots", "jitter"])


def make_copy(sample, kind, degree=0.5, seed=0):
    return perturb_sample(sample, Perturbation(sample.name, kind, degree, seed))


@for_each_kind
def test_draw_ignores_the_labels_and_the_name(sample, kind):
    other_sample = replace(sample, labels=None, name="other")
    assert compute_hash(make_copy(sample, kind).tissue) == compute_hash(make_copy(other_sample, kind).tissue)


@for_each_kind
def test_each_seed_has_another_draw(sample, kind):
    assert compute_hash(make_copy(sample, kind).tissue) != compute_hash(make_copy(sample, kind, seed=1).tissue)


@for_each_kind
def test_original_is_not_modified(sample, kind):
    expected = compute_hash(sample.tissue)
    make_copy(sample, kind)
    assert compute_hash(sample.tissue) == expected


def test_counts_are_thinned_binomially(sample):
    original = sample.tissue.x.toarray()
    thinned = make_copy(sample, "counts", 0.2).tissue.x
    z_scores = (thinned.toarray() - 0.2 * original)[original > 0] / np.sqrt(0.2 * 0.8 * original[original > 0])
    assert z_scores.mean() == pytest.approx(0, abs=0.03)
    assert z_scores.std() == pytest.approx(1, abs=0.03)
    assert thinned.data.min() == 1


def test_genes_are_nested_subsets_with_their_values(sample):
    half, quarter = (make_copy(sample, "genes", degree).tissue for degree in (0.5, 0.25))
    columns = [int(name.removeprefix("gene")) for name in quarter.genes]
    assert len(half.genes) == 40
    assert set(quarter.genes) < set(half.genes)
    assert np.array_equal(quarter.x.toarray(), sample.tissue.x.toarray()[:, columns])


def test_spots_are_drawn_from_each_section_with_their_labels(simulated):
    sample = simulated(sections=3, image=False)
    copy = make_copy(sample, "spots", 0.3)
    rows = [int(name.removeprefix("spot")) for name in copy.spots]
    assert np.bincount(copy.tissue.sections).tolist() == [30, 30, 30]
    assert list(copy.labels) == list(sample.labels[rows])
    assert np.array_equal(copy.tissue.coords, sample.tissue.coords[rows])


def test_jitter_is_measured_in_the_spacing_of_each_section(simulated):
    sample = simulated(spots=2000, genes=10, sections=2, image=False)
    sections = sample.tissue.sections
    coords = sample.tissue.coords * np.where(sections, 10, 1)[:, None]
    offsets = (
        make_copy(replace(sample, tissue=replace(sample.tissue, coords=coords)), "jitter", 2).tissue.coords - coords
    )
    assert offsets[sections == 0].std() == pytest.approx(2 * PITCH, rel=0.05)
    assert offsets[sections == 1].std() == pytest.approx(20 * PITCH, rel=0.05)


def test_array_positions_follow_the_jitter(sample):
    jittered = make_copy(sample, "jitter", 2).tissue
    nearest_indices = cdist(jittered.coords, sample.tissue.coords).argmin(axis=1)
    assert np.array_equal(jittered.grid, sample.tissue.grid[nearest_indices])
    assert (jittered.grid != sample.tissue.grid).any(axis=1).mean() > 0.8


@pytest.mark.parametrize(
    ("kind", "degree", "fields", "expected"),
    [
        ("counts", 0.5, {"values": "log"}, "its values are log, and not counts"),
        ("genes", 0.01, {}, "fewer than 2 of its 80 genes would remain"),
        ("genes", 0.5, {"values": "scaled", "genes": ["PC1", "PC2"]}, "its features are components, and not genes"),
        ("spots", 0.03, {}, "fewer than 10 of its 300 spots would remain"),
        ("spots", 0.2, {"sections": np.arange(300) // 299}, "one of its sections would have no spot"),
        ("jitter", 5, {"values": "scaled"}, None),
    ],
)
def test_impossible_perturbation_has_a_reason(sample, kind, degree, fields, expected):
    assert get_perturbation_error(replace(sample.tissue, **fields), kind, degree, 10) == expected
