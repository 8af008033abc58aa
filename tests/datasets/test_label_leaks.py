"""Labels may not reach a method as its sections or coordinates."""

import numpy as np
import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.loading import load_sample


@pytest.fixture
def sample_path(sample, tmp_path):
    data = sample.to_anndata()
    codes = sample.labels.codes
    data.obs["renamed"] = [f"region {2 - code}" for code in codes]
    data.obs["subdivided"] = 2 * codes + np.arange(len(codes)) % 2
    data.obs[["x", "y"]] = data.obsm["spatial"]
    data.obs["z"] = codes
    data.obs[["label"]].to_csv(tmp_path / "layers.csv")
    data.write_h5ad(tmp_path / "slide.h5ad")
    return tmp_path / "slide.h5ad"


@pytest.mark.parametrize("labels", ["label", "layers.csv"])
@pytest.mark.parametrize("sections", ["label", "renamed", "subdivided"])
def test_sections_that_determine_labels_are_rejected(sample_path, labels, sections):
    with pytest.raises(InputError, match=f"the labels are the sections.*{sections}"):
        load_sample(sample_path, labels=labels, sections=sections)


def test_coordinate_that_encodes_labels_is_rejected(sample_path):
    with pytest.raises(InputError, match="the labels are the z coordinate"):
        load_sample(sample_path, coordinates="x,y,z")


def test_label_column_defines_sections_if_labels_are_disabled(sample_path):
    assert load_sample(sample_path, labels="none", sections="label").tissue.n_sections == 3
