"""Fixtures that write the simulated `sample` in the formats that the readers accept."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tissuebench.datasets.loading import load_sample


@pytest.fixture
def data(sample):
    """The sample as a user's AnnData, without the metadata that tissuebench saves."""
    user_data = sample.to_anndata().copy()
    del user_data.uns["tissuebench"]
    del user_data.obs["section"]
    return user_data


@pytest.fixture
def save_and_load(tmp_path):
    """A function that writes an AnnData to slide.h5ad and loads that file."""

    def round_trip(data, **settings):
        data.write_h5ad(tmp_path / "slide.h5ad")
        return load_sample(tmp_path / "slide.h5ad", **settings)

    return round_trip


@pytest.fixture(scope="session")
def write_10x_matrix(sample):
    def write_matrix(path, barcodes=sample.spots, feature_types=("Gene Expression",) * 80):
        x = sample.tissue.x
        with h5py.File(path, "w") as file:
            file["matrix/data"] = x.data.astype(int)
            file["matrix/indices"] = x.indices
            file["matrix/indptr"] = x.indptr
            file["matrix/shape"] = x.shape[::-1]
            file["matrix/barcodes"] = np.array(barcodes, dtype="S")
            file["matrix/features/name"] = sample.tissue.genes.astype("S")
            file["matrix/features/feature_type"] = np.array(feature_types, dtype="S")

    return write_matrix


@pytest.fixture
def assert_matches_sample(sample):
    """A function that compares a loaded sample with the simulated one, on its first `gene_count` genes."""

    def compare_samples(actual, gene_count=80):
        np.testing.assert_array_equal(actual.tissue.x.toarray(), sample.tissue.x.toarray()[:, :gene_count])
        np.testing.assert_array_equal(actual.tissue.coords, sample.tissue.coords)
        assert list(actual.tissue.genes) == list(sample.tissue.genes[:gene_count])

    return compare_samples


@pytest.fixture(scope="session")
def positions(sample):
    """Space Ranger's position table, in the reverse order of the matrix."""
    row, column = sample.tissue.grid.T
    x, y = sample.tissue.coords.T
    columns = {"array_row": row, "array_col": column, "pxl_row_in_fullres": y, "pxl_col_in_fullres": x}
    return pd.DataFrame({"barcode": sample.spots, "in_tissue": 1, **columns})[::-1]


@pytest.fixture
def outs_directory(tmp_path, sample, write_10x_matrix, positions):
    """The directory slide/outs, with the sample as Space Ranger writes it."""
    directory = tmp_path / "slide" / "outs"
    (image,) = sample.tissue.images
    (directory / "spatial").mkdir(parents=True)
    write_10x_matrix(directory / "filtered_feature_bc_matrix.h5")
    positions.to_csv(directory / "spatial/tissue_positions.csv", index=False)
    Image.fromarray(image.pixels).save(directory / "spatial/tissue_lowres_image.png")
    (directory / "spatial/scalefactors_json.json").write_text(json.dumps({"tissue_lowres_scalef": image.scale}))
    return directory
