"""AnnData files as CELLxGENE, SeuratDisk, zellkonverter and `anndata.concat` write them."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.loading import load_sample


@pytest.fixture
def cellxgene_data(data):
    data.var = pd.DataFrame({"feature_name": data.var_names}, [f"ENSG{index:011}" for index in range(80)])
    data.obs["in_tissue"] = (np.arange(300) >= 30).astype(int)
    data.uns["spatial"]["is_single"] = True
    return data


def test_cellxgene_file_gives_symbols_tissue_spots_and_image(cellxgene_data, sample, save_and_load):
    actual = save_and_load(cellxgene_data)
    assert list(actual.tissue.genes) == list(sample.tissue.genes)
    assert list(actual.spots) == list(sample.spots[30:])
    assert len(actual.tissue.images) == 1
    assert "outside the tissue left out: 30" in actual.format_summary()


def test_select_overrides_in_tissue_filter(cellxgene_data, save_and_load):
    assert save_and_load(cellxgene_data, select="in_tissue=0,1").tissue.n_spots == 300


def test_seurat_disk_file_gives_raw_values_and_r_factors(sample, tmp_path):
    log_values = np.log1p(sample.tissue.x.toarray())
    codes = sample.labels.codes.astype(np.int32)
    codes[:5] = -(2**31)
    with h5py.File(tmp_path / "seurat.h5ad", "w") as file:
        file["X"] = (log_values - log_values.mean(axis=0))[:, :10]
        file["raw/X"] = log_values
        file["var/_index"] = sample.tissue.genes[:10].astype("S")
        file["raw/var/_index"] = sample.tissue.genes.astype("S")
        file["obs/_index"] = sample.spots.astype("S")
        file["obs/region"] = codes
        file["obs/__categories/region"] = np.array(sample.labels.categories, dtype="S")
        file["obs/imagecol"], file["obs/imagerow"] = sample.tissue.coords.T
    actual = load_sample(tmp_path / "seurat.h5ad", labels="region")
    np.testing.assert_array_equal(actual.tissue.x.toarray(), log_values)
    assert actual.notes["values"] == "log, from .raw"
    assert actual.labels[:5].isna().all()
    assert list(actual.labels[5:]) == list(sample.labels[5:])


def test_zellkonverter_file_gives_counts_and_coordinates(data, save_and_load, assert_matches_sample):
    """Its assays are layers, and `spatialCoords` is a table in Space Ranger's order."""
    x, y = data.obsm["spatial"].T
    data.obsm["spatial"] = pd.DataFrame({"pxl_row_in_fullres": y, "pxl_col_in_fullres": x}, data.obs_names)
    data.layers["counts"] = data.X
    data.layers["logcounts"] = data.X.log1p()
    data.X = None
    data.obs["in_tissue"] = True
    assert_matches_sample(save_and_load(data))


def test_oversized_layer_is_rejected_from_header(tmp_path):
    with h5py.File(tmp_path / "big.h5ad", "w") as file:
        file.create_dataset("layers/counts", (100_000, 30_000), "f4", chunks=True)
    with pytest.raises(InputError, match="stored values or more"):
        load_sample(tmp_path / "big.h5ad")


def test_concatenated_saved_samples_are_checked_for_overlap(sample, save_and_load):
    with pytest.raises(InputError, match="overlap"):
        save_and_load(anndata.concat([sample.to_anndata()] * 2, index_unique="-", uns_merge="first"))
