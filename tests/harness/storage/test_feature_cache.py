"""Expression values stay out of the output directory, in a cache of limited size."""

import io
import os
import zipfile

import pandas as pd
import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.harness.storage import feature_cache, npz

COUNT_FEATURE_PLUGIN = """
    def get_counts(tissue): return tissue.x
    class Projection(Base):
        name = "projection"
        def features(self): return {"x": Feature(get_counts)}
        def fit(self, task): self.x = np.log1p(task.tissue.x.toarray()) @ np.random.randn(80, 9)
"""


def iter_spot_columns(directory, spot_count):
    """Yield every numeric column with a value for each spot, from all archives and tables under `directory`."""
    tables = [pd.read_parquet(path) for path in directory.rglob("*.parquet")]
    for path in directory.rglob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            table_names = [name for name in archive.namelist() if name != "image.jpg"]
            tables += [pd.read_parquet(io.BytesIO(archive.read(name))) for name in table_names]
    arrays = [table.select_dtypes("number").to_numpy(float) for table in tables]
    arrays += [array for path in directory.rglob("*.npz") for array in npz.read_arrays(path).values()]
    for array in arrays:
        if array.shape[:1] == (spot_count,):
            yield from (array.toarray() if hasattr(array, "toarray") else array.reshape(spot_count, -1)).T


def count_stored_genes(directory, tissue):
    gene_counts = tissue.x.toarray().T
    return sum((gene_counts == column).all(axis=1).any() for column in iter_spot_columns(directory, tissue.n_spots))


@pytest.fixture(scope="module")
def count_feature_run(open_workspace):
    """A published run of a method whose feature is the count matrix."""
    with open_workspace() as workspace:
        return workspace.run_suite(plugins=workspace.write_plugin(COUNT_FEATURE_PLUGIN), methods="projection")


def test_cache_holds_the_expression_values_of_a_feature(count_feature_run, sample):
    assert count_stored_genes(count_feature_run.store.cache_directory, sample.tissue) == len(sample.tissue.genes)


def test_output_directory_holds_no_expression_values(count_feature_run, sample):
    assert count_stored_genes(count_feature_run.output_directory, sample.tissue) == 0


def test_report_maps_expression_without_stored_values(count_feature_run):
    assert "Raw and denoised" in (count_feature_run.output_directory / "report/samples/slide.html").read_text()


def test_default_cache_is_private_to_the_user(tmp_path, monkeypatch):
    monkeypatch.delenv("TISSUEBENCH_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with feature_cache.open_cache(feature_cache.get_cache_directory()) as directory:
        assert directory == tmp_path / "tissuebench/features"
        assert directory.stat().st_mode & 0o077 == 0


def test_cache_evicts_the_least_recently_used_features(tmp_path, monkeypatch):
    monkeypatch.setenv("TISSUEBENCH_CACHE_GB", str(2500 / 2**30))
    paths = [tmp_path / f"{index:024x}.npz" for index in range(4)]
    with feature_cache.open_cache(tmp_path):
        for timestamp, path in enumerate(paths):
            path.write_bytes(bytes(1000))
            os.utime(path, (timestamp, timestamp))
    assert [path.exists() for path in paths] == [False, False, True, True]


def test_invalid_size_limit_is_rejected(monkeypatch):
    monkeypatch.setenv("TISSUEBENCH_CACHE_GB", "lots")
    with pytest.raises(InputError, match="TISSUEBENCH_CACHE_GB is 'lots'"):
        feature_cache.get_size_limit()
