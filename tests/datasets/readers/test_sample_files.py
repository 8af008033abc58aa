"""GEO's flat directories, and Space Ranger's `aggr`."""

import gzip
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import mmwrite

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.loading import load_sample
from tissuebench.harness import Suite
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.inputs.provenance import describe_origin, load_origin
from tissuebench.harness.inputs.samples import load_sources


@pytest.fixture
def geo_directory(tmp_path):
    directory = tmp_path / "GSE1_RAW"
    directory.mkdir()
    return directory


def copy_as_geo_files(paths, directory, prefix):
    for path in filter(lambda path: path.is_file(), paths):
        (directory / f"{prefix}_{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), 1))


def write_matrix_market(directory, sample):
    mmwrite(directory / "matrix.mtx", sample.tissue.x.T)
    pd.Series(sample.spots).to_csv(directory / "barcodes.tsv", header=False, index=False)
    pd.Series(sample.tissue.genes).to_csv(directory / "features.tsv", sep="\t", header=False)


@pytest.mark.parametrize("is_matrix_market", [False, True])
def test_visium_loads_from_prefixed_gzipped_files(outs_directory, geo_directory, sample, is_matrix_market):
    if is_matrix_market:
        (outs_directory / "filtered_feature_bc_matrix.h5").unlink()
        write_matrix_market(outs_directory, sample)
    copy_as_geo_files(outs_directory.rglob("*"), geo_directory, "GSM1_A1")
    assert compute_hash(load_sample(geo_directory).tissue) == compute_hash(sample.tissue)


@pytest.fixture
def three_sample_directory(outs_directory, geo_directory, positions):
    """Samples A1, A10 and A1_rep, shifted in x by 0, 10 and 20. Only A1 has an image."""
    copy_as_geo_files(outs_directory.rglob("*"), geo_directory, "A1")
    (outs_directory / "spatial/tissue_lowres_image.png").unlink()
    for prefix, shift in [("A10", 10), ("A1_rep", 20)]:
        shifted = positions.assign(pxl_col_in_fullres=positions["pxl_col_in_fullres"] + shift)
        shifted.to_csv(outs_directory / "spatial/tissue_positions.csv", index=False)
        copy_as_geo_files(outs_directory.rglob("*"), geo_directory, prefix)
    return geo_directory


def test_prefix_assigns_files_to_samples(three_sample_directory, sample):
    actual = {}
    for loaded in load_sources(Suite(data=three_sample_directory), {}):
        tissue = loaded.sample.tissue
        actual[loaded.sample.name] = (round(tissue.coords[0, 0] - sample.tissue.coords[0, 0]), len(tissue.images))
    assert actual == {"A1": (0, 1), "A10": (10, 0), "A1_rep": (20, 0)}


def test_prefixed_sample_is_reloaded_from_its_origin(three_sample_directory):
    expected = load_sources(Suite(data=three_sample_directory), {})[1]
    actual = load_origin(describe_origin(expected), three_sample_directory.parent)
    assert compute_hash(actual.sample.tissue) == compute_hash(expected.sample.tissue)


def test_sample_records_its_file_prefix(three_sample_directory):
    assert load_sample(three_sample_directory, file_prefix="A10").files.file_prefix == "A10"


def test_directory_of_several_samples_requires_prefix(three_sample_directory):
    with pytest.raises(InputError, match=r"A1, A10, A1_rep.*--file-prefix"):
        load_sample(three_sample_directory)


def test_image_of_other_accession_is_ignored(outs_directory, geo_directory):
    copy_as_geo_files(
        [outs_directory / "filtered_feature_bc_matrix.h5", outs_directory / "spatial/tissue_positions.csv"],
        geo_directory,
        "GSM1_A1",
    )
    copy_as_geo_files(outs_directory.glob("spatial/*.[pj]*"), geo_directory, "GSM2_B1")
    assert load_sample(geo_directory).tissue.images == ()


def test_image_without_scale_factors_is_noted(outs_directory):
    (outs_directory / "spatial/scalefactors_json.json").unlink()
    assert "tissue_lowres_image.png, which has no scale" in load_sample(outs_directory).format_summary()


def test_directory_of_h5ad_files_gives_one_sample_per_file(sample, geo_directory, tmp_path):
    sample.to_anndata().write_h5ad(tmp_path / "slide.h5ad")
    for prefix in ("GSM1", "GSM2"):
        copy_as_geo_files([tmp_path / "slide.h5ad"], geo_directory, prefix)
    assert [loaded.sample.name for loaded in load_sources(Suite(data=geo_directory), {})] == [
        "GSM1_slide",
        "GSM2_slide",
    ]


def test_visium_hd_bin_size_is_selected_by_file_name(outs_directory, geo_directory, positions, sample):
    (outs_directory / "spatial/tissue_positions.csv").unlink()
    for size in (8, 16):
        table = positions.assign(pxl_col_in_fullres=positions["pxl_col_in_fullres"] + size)
        table.to_parquet(outs_directory / "spatial/tissue_positions.parquet", index=False)
        copy_as_geo_files(
            (path for path in outs_directory.rglob("*") if path.suffix != ".png"),
            geo_directory,
            f"GSM1_P1_square_{size:03}um",
        )
    copy_as_geo_files(outs_directory.rglob("*.png"), geo_directory, "GSM1_P1")
    for actual, size in [(load_sample(geo_directory), 8), (load_sample(geo_directory, bin_size=16), 16)]:
        np.testing.assert_array_equal(actual.tissue.coords, sample.tissue.coords + np.array([size, 0]))
        assert len(actual.tissue.images) == 1


@pytest.mark.parametrize("is_matrix_market", [False, True])
def test_xenium_loads_from_prefixed_gzipped_files(
    tmp_path, geo_directory, sample, write_10x_matrix, assert_matches_sample, is_matrix_market
):
    directory = tmp_path / "xenium"
    directory.mkdir()
    if is_matrix_market:
        write_matrix_market(directory, sample)
    else:
        write_10x_matrix(directory / "cell_feature_matrix.h5")
    cells = pd.DataFrame(sample.tissue.coords, columns=["x_centroid", "y_centroid"]).assign(cell_id=sample.spots)
    cells.to_parquet(directory / "cells.parquet")
    copy_as_geo_files(directory.iterdir(), geo_directory, "GSM1_lung")
    assert_matches_sample(load_sample(geo_directory))


def test_hdf5_matrix_accepts_float_indices(outs_directory, assert_matches_sample):
    with h5py.File(outs_directory / "filtered_feature_bc_matrix.h5", "a") as file:
        for name in ("data", "indices", "indptr", "shape"):
            file["matrix"][name] = file["matrix"].pop(name)[:].astype(float)
    assert_matches_sample(load_sample(outs_directory))


def test_aggr_gives_each_library_its_section_and_image(outs_directory, sample, positions, write_10x_matrix, tmp_path):
    barcodes = pd.Series([f"{spot}-{1 + index // 150}" for index, spot in enumerate(sample.spots)], sample.spots)
    directory = tmp_path / "aggr"
    for name, colour in [("tumour", "red"), ("control", "blue")]:
        shutil.copytree(
            outs_directory / "spatial", directory / "spatial" / name, ignore=shutil.ignore_patterns("*.csv")
        )
        Image.new("RGB", sample.tissue.images[0].pixels.shape[1::-1], colour).save(
            directory / "spatial" / name / "tissue_lowres_image.png"
        )
    write_10x_matrix(directory / "filtered_feature_bc_matrix.h5", barcodes)
    positions.assign(barcode=positions["barcode"].map(barcodes)).to_csv(
        directory / "aggr_tissue_positions.csv", index=False
    )
    (directory / "aggregation.csv").write_text("library_id,molecule_h5\ntumour,a.h5\ncontrol,b.h5\n")
    sections = load_sample(directory).split_by_section()
    actual = {
        section.name: (section.spots[0][-2:], list(section.tissue.images[0].pixels[0, 0])) for section in sections
    }
    assert actual == {"aggr/tumour": ("-1", [255, 0, 0]), "aggr/control": ("-2", [0, 0, 255])}
