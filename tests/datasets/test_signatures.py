"""A sample keeps the signature of the slide that it was read from."""

import hashlib

import numpy as np
import pytest

from tissuebench.datasets.concatenation import concatenate_samples
from tissuebench.datasets.loading import load_sample


def hash_names(names):
    return hashlib.sha256("\n".join(sorted(names)).encode()).hexdigest()[:12]


@pytest.fixture
def two_sections(simulated, tmp_path):
    """A file, and the signature of each of its sections."""
    data = simulated(sections=2).to_anndata()
    data.obs["half"] = np.arange(data.n_obs) % 2
    data.write_h5ad(tmp_path / "two.h5ad")
    return tmp_path / "two.h5ad", [hash_names(data.obs_names[data.obs["section"] == name]) for name in ("s1", "s2")]


@pytest.mark.parametrize("settings", [{"min_counts": 2400}, {"select": "half=0"}, {"select": ["half=0", "section=s1"]}])
def test_filtered_section_keeps_its_own_signature_only(two_sections, settings):
    path, (first, second) = two_sections
    section = load_sample(path, **settings).split_by_section()[0]
    assert section.tissue.n_spots < 150
    assert section.signatures & {first, second} == {first}


def test_saved_sample_keeps_its_signatures(two_sections, tmp_path):
    path, (first, second) = two_sections
    load_sample(path, select="half=0").to_anndata().write_h5ad(tmp_path / "saved.h5ad")
    assert load_sample(tmp_path / "saved.h5ad").split_by_section()[1].signatures & {first, second} == {second}


def test_joint_sample_has_the_signatures_of_its_parts(two_sections, sample):
    path, signatures = two_sections
    assert concatenate_samples([sample, load_sample(path, select="half=1")]).signatures >= set(signatures)
