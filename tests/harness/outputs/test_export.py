"""`tissuebench export`, on real output directories."""

import shutil

import anndata
import numpy as np
import pandas as pd
import pytest

from tissuebench.harness.cli import main


def run_export(run, directory, *flags):
    return main(["export", str(run.output_directory), "--out", str(directory), *flags])


@pytest.fixture(scope="module")
def export_directory(published_run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    assert run_export(published_run, directory) == 0
    return directory


@pytest.fixture(scope="module")
def exported_data(export_directory):
    return anndata.read_h5ad(export_directory / "b.h5ad")


@pytest.fixture(scope="module")
def joint_export_directory(joint_run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("joint-export")
    assert run_export(joint_run, directory, "--all-seeds", "--methods", "kmeans") == 0
    return directory


def test_h5ad_has_the_original_values(published_run, exported_data):
    original = anndata.read_h5ad(published_run.output_directory.parent / "b.h5ad")
    assert (exported_data.X != original.X).nnz == 0
    assert list(exported_data.obs_names) == list(original.obs_names)


def test_h5ad_has_the_stored_result(published_run, exported_data):
    result_id = exported_data.uns["results"].loc["kmeans", "result_id"]
    np.testing.assert_array_equal(exported_data.obs["kmeans"].astype(int), published_run.read_domains(result_id))
    np.testing.assert_array_equal(exported_data.obsm["X_kmeans"], published_run.fitted(result_id)["embedding"])


def test_loupe_csv_has_the_stored_domains(published_run, export_directory, exported_data):
    table = pd.read_csv(export_directory / "b.loupe.csv")
    domains = published_run.read_domains(exported_data.uns["results"].loc["kmeans", "result_id"])
    assert list(table) == ["Barcode", "kmeans", "coordinates", "random"]
    assert list(table["Barcode"]) == list(exported_data.obs_names)
    assert list(table["kmeans"]) == [f"Domain {domain}" for domain in domains]


def test_export_writes_nothing_if_a_file_exists(published_run, export_directory, tmp_path):
    shutil.copy(export_directory / "b.loupe.csv", tmp_path)
    assert run_export(published_run, tmp_path) == 2
    assert list(tmp_path.iterdir()) == [tmp_path / "b.loupe.csv"]


@pytest.mark.usefixtures("missing_data")
def test_export_without_the_data_has_the_embeddings(published_run, tmp_path):
    assert run_export(published_run, tmp_path / "export") == 0
    assert anndata.read_h5ad(tmp_path / "export/b.h5ad").obsm["X_kmeans"].shape[0] == 300


def test_joint_h5ad_has_unique_spot_names(joint_export_directory):
    assert anndata.read_h5ad(joint_export_directory / "stack.h5ad").obs_names.is_unique


def test_joint_loupe_csv_has_the_original_barcodes_of_its_section(joint_export_directory):
    assert list(pd.read_csv(joint_export_directory / "stack-s2.loupe.csv")["Barcode"]) == list(range(150))


def test_export_flags_select_the_methods_and_seeds(joint_export_directory):
    expected = ["Barcode", "kmeans-seed0"]
    assert list(pd.read_csv(joint_export_directory / "stack-s1.loupe.csv")) == expected
