"""`format-1/` is an output directory that version 0.1 wrote. Never regenerate it: later versions must open it."""

import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from tissuebench.harness import open_run
from tissuebench.harness.cli import main
from tissuebench.harness.core.atomic_write import write_file
from tissuebench.harness.storage.migration import add_missing_columns

FORMAT_1 = Path(__file__).parents[1] / "format-1"


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """A copy of the store, beside a feature cache of version 0.1, after `tissuebench report`."""
    directory = tmp_path_factory.mktemp("format-1")
    shutil.copytree(FORMAT_1 / "store", directory / "store")
    for index in range(2):
        write_file(directory / f"cache/{index:024x}.npz", bytes(1000))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
        assert main(["report", str(directory)]) == 0
    return directory


@pytest.fixture
def stored_run(output_directory):
    return open_run(output_directory)


@pytest.fixture
def kmeans_row(stored_run):
    return stored_run.results.query("method == 'kmeans'").iloc[0]


def test_report_regenerates_the_results_table(output_directory):
    expected = pd.read_csv(FORMAT_1 / "results.csv")
    pd.testing.assert_frame_equal(pd.read_csv(output_directory / "results.csv")[expected.columns], expected)


@pytest.mark.parametrize("name", ["domains.parquet", "splits.parquet"])
def test_report_regenerates_the_spot_table(output_directory, name):
    pd.testing.assert_frame_equal(pd.read_parquet(output_directory / name), pd.read_parquet(FORMAT_1 / name))


@pytest.mark.parametrize("method", ["kmeans", "nearest-label"])
def test_report_shows_the_stored_method(output_directory, method):
    assert method in (output_directory / "report/index.html").read_text()


def test_report_creates_the_mlflow_database(output_directory):
    assert (output_directory / "mlflow.db").is_file()


def test_report_removes_expression_values_from_stored_analyses(output_directory):
    (original_path,) = FORMAT_1.glob("store/analyses/*.zip")
    migrated_path = output_directory / original_path.relative_to(FORMAT_1)
    with zipfile.ZipFile(original_path) as original, zipfile.ZipFile(migrated_path) as migrated:
        assert set(original.namelist()) - set(migrated.namelist()) == {"raw", "denoised"}


def test_report_removes_the_cache_from_the_output_directory(output_directory):
    assert not (output_directory / "cache").exists()


def test_stored_domains_match_the_stored_ari(stored_run, kmeans_row):
    labels = stored_run.read_spots(kmeans_row["sample"])["label"]
    domains = stored_run.read_domains(kmeans_row["result_id"])
    assert kmeans_row["ari"] == pytest.approx(adjusted_rand_score(labels, domains))


def test_stored_embedding_has_a_row_for_each_spot(stored_run, kmeans_row):
    assert len(stored_run.fitted(kmeans_row["result_id"])["embedding"]) == 120


def test_stored_rows_gain_changed_params(stored_run):
    actual = dict(zip(stored_run.results["entry"], stored_run.results["changed_params"], strict=True))
    assert actual == {"kmeans (components=5)": "components", "random": "", "nearest-label": ""}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("network (light)", ""),
        ("network (epochs=5, light, no image)", "epochs"),
        ("network (dec_epochs=5, light)", "dec_epochs"),
        ("network (epochs=5, dec_epochs=5, light)", "epochs dec_epochs"),
    ],
)
def test_missing_changed_params_is_derived_from_the_entry(entry, expected):
    row = {"entry": entry, "status": "ok", "params": json.dumps({"epochs": 5, "dec_epochs": 5, "budget": "light"})}
    assert add_missing_columns(row)["changed_params"] == expected


def test_existing_changed_params_is_preserved():
    row = {"entry": "network (epochs=5)", "status": "ok", "params": '{"epochs": 5}', "changed_params": "width"}
    assert add_missing_columns(row)["changed_params"] == "width"
