"""Space Ranger's output directories."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy.io import mmwrite

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.loading import load_sample
from tissuebench.harness.core.hashing import compute_hash


@pytest.mark.parametrize("layout", ["outs", "parent", "prefixed"])
def test_directory_layouts_give_same_sample(outs_directory, sample, layout):
    sample.to_spot_table()[["spot", "label"]].to_csv(outs_directory.parent / "labels.csv", index=False)
    if layout == "prefixed":
        (outs_directory / "filtered_feature_bc_matrix.h5").rename(outs_directory / "A1_filtered_feature_bc_matrix.h5")
    actual = load_sample(outs_directory.parent if layout == "parent" else outs_directory)
    assert actual.name == "slide"
    assert compute_hash(actual.tissue) == compute_hash(sample.tissue)
    assert list(actual.labels) == list(sample.labels)


@pytest.mark.parametrize("name", ["tissue_positions.csv", "tissue_positions_list.csv", "tissue_positions.parquet"])
@pytest.mark.parametrize("header", [True, False])
def test_positions_load_from_every_format(outs_directory, positions, sample, name, header):
    (outs_directory / "spatial/tissue_positions.csv").unlink()
    path = outs_directory / "spatial" / name
    if name.endswith("parquet"):
        positions.to_parquet(path)
    else:
        positions.to_csv(path, index=False, header=header)
    np.testing.assert_array_equal(load_sample(outs_directory).tissue.coords, sample.tissue.coords)


def test_raw_matrix_is_restricted_to_tissue_spots_and_genes(outs_directory, positions, sample):
    (outs_directory / "filtered_feature_bc_matrix.h5").unlink()
    directory = outs_directory / "raw_feature_bc_matrix"
    directory.mkdir()
    mmwrite(directory / "matrix.mtx", sample.tissue.x.T)
    features = pd.DataFrame({"id": range(80), "name": sample.tissue.genes, "kind": "Gene Expression"})
    features.loc[79, "kind"] = "Antibody Capture"
    features.to_csv(directory / "features.tsv.gz", sep="\t", header=False, index=False)
    pd.Series(sample.spots).to_csv(directory / "barcodes.tsv.gz", header=False, index=False)
    positions.assign(in_tissue=(positions.index >= 10) * 1).to_csv(
        outs_directory / "spatial/tissue_positions.csv", index=False
    )
    np.testing.assert_array_equal(load_sample(outs_directory).tissue.x.toarray(), sample.tissue.x.toarray()[10:, :79])


@pytest.mark.parametrize(
    "name", ["filtered_feature_bc_matrix.h5", "spatial/tissue_positions.csv", "spatial/tissue_lowres_image.png"]
)
def test_truncated_file_error_names_file(outs_directory, name):
    content = (outs_directory / name).read_bytes()
    (outs_directory / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=name):
        load_sample(outs_directory)


def test_spatial_files_load_from_flat_directory(outs_directory, sample):
    for file in (outs_directory / "spatial").iterdir():
        file.rename(outs_directory / f"GSM1_{file.name}")
    (outs_directory / "spatial").rmdir()
    assert compute_hash(load_sample(outs_directory).tissue) == compute_hash(sample.tissue)


@pytest.fixture
def incomplete_directory(outs_directory, positions):
    positions[positions.index >= 20].to_csv(outs_directory / "spatial/tissue_positions.csv", index=False)
    return outs_directory


def test_spots_without_position_are_rejected(incomplete_directory):
    with pytest.raises(InputError, match=r"20 of 300 spots.*--drop-unplaced"):
        load_sample(incomplete_directory)


def test_drop_unplaced_drops_spots_without_position(incomplete_directory, sample):
    actual = load_sample(incomplete_directory, drop_unplaced=True)
    assert list(actual.spots) == list(sample.spots[20:])
    assert "20 spots without a position" in actual.format_summary()


@pytest.fixture
def wrong_scale_directory(outs_directory):
    (outs_directory / "spatial/scalefactors_json.json").write_text('{"tissue_lowres_scalef": 5}')
    return outs_directory


def test_image_with_wrong_scale_is_dropped(wrong_scale_directory):
    actual = load_sample(wrong_scale_directory)
    assert actual.tissue.images == ()
    assert "image left out" in actual.format_summary()


def test_image_scale_overrides_scale_factor(wrong_scale_directory, sample):
    actual = load_sample(wrong_scale_directory, image_scale=sample.tissue.images[0].scale)
    assert compute_hash(actual.tissue) == compute_hash(sample.tissue)


@pytest.fixture
def hd_directory(outs_directory, positions, tmp_path):
    """Visium HD output with bins of 8 and 16 µm, each shifted in x by its size."""
    root = tmp_path / "hd" / "outs"
    (root / "spatial").mkdir(parents=True)
    for size in (8, 16):
        directory = shutil.copytree(outs_directory, root / f"binned_outputs/square_{size:03}um")
        (directory / "spatial/tissue_positions.csv").unlink()
        table = positions.assign(pxl_col_in_fullres=positions["pxl_col_in_fullres"] + size)
        table.to_parquet(directory / "spatial/tissue_positions.parquet", index=False)
        (directory / "spatial/tissue_lowres_image.png").replace(root / "spatial/tissue_lowres_image.png")
    return root.parent


@pytest.mark.parametrize(
    ("path", "bin_size", "expected_size"),
    [("outs", None, 8), (".", 16, 16), ("outs/binned_outputs/square_016um", None, 16)],
)
def test_visium_hd_loads_selected_bins_with_image(hd_directory, sample, path, bin_size, expected_size):
    actual = load_sample(hd_directory / path, bin_size=bin_size)
    np.testing.assert_array_equal(actual.tissue.coords, sample.tissue.coords + np.array([expected_size, 0]))
    assert len(actual.tissue.images) == 1


def test_visium_hd_rejects_unavailable_bin_size(hd_directory):
    with pytest.raises(InputError, match=r"one of \[8, 16\]"):
        load_sample(hd_directory / "outs", bin_size=2)


def test_segmented_cells_lie_at_their_centroids(tmp_path, write_10x_matrix, sample):
    write_10x_matrix(tmp_path / "filtered_feature_cell_matrix.h5", [f"cellid_{index + 1:09}-1" for index in range(300)])
    outline = np.array([[-2, -1], [0, -1], [1, -1], [2, -1], [2, 1], [-2, 1], [-2, -1]])  # uneven vertices
    cells = [
        {
            "geometry": {"type": "Polygon", "coordinates": [(xy + outline).tolist()]},
            "properties": {"cell_id": index + 1},
        }
        for index, xy in enumerate(sample.tissue.coords)
    ]
    (tmp_path / "cell_segmentations.geojson").write_text(json.dumps({"features": cells[::-1]}))
    np.testing.assert_allclose(load_sample(tmp_path).tissue.coords, sample.tissue.coords)


@pytest.fixture(scope="module")
def real_slice(real_data):
    return load_sample(real_data / "dlpfc/151673")


def test_real_counts_match_scanpy(real_data, real_slice):
    expected = sc.io.read_10x_h5(real_data / "dlpfc/151673/filtered_feature_bc_matrix.h5")
    assert (real_slice.tissue.x != expected.X).nnz == 0
    assert list(real_slice.spots) == list(expected.obs_names)


def test_real_labels_match_published_metadata(real_data, real_slice):
    expected = load_sample(real_data / "dlpfc/151673", labels="metadata.tsv:layer_guess")
    assert real_slice.labels.isna().sum() == 28
    assert len(real_slice.labels.categories) == 7
    assert list(real_slice.labels.codes) == list(expected.labels.codes)
