"""A manifest's data is found again by its content hash."""

import anndata
import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.harness import Suite
from tissuebench.harness.inputs.provenance import load_recorded_samples
from tissuebench.harness.runner import prepare_plan
from tissuebench.harness.storage.manifest import build_manifest
from tissuebench.harness.storage.store import Store


@pytest.fixture
def record_manifest(tmp_path):
    """A function that returns the manifest of a suite, without executing it."""

    def record_suite(**settings):
        store = Store(tmp_path / "out")
        with store.lock():
            return build_manifest(prepare_plan(Suite(methods="random", seeds=1, **settings)), store)

    return record_suite


def increment_count(adata):
    adata.X.data[0] += 1


def reverse_labels(adata):
    adata.obs["label"] = adata.obs["label"].to_numpy()[::-1]


def test_unchanged_data_is_loaded(record_manifest, sample_path):
    assert list(load_recorded_samples(record_manifest(data=sample_path))) == ["slide"]


@pytest.mark.parametrize("modify", [increment_count, reverse_labels])
def test_changed_data_is_rejected(modify, record_manifest, sample_path):
    manifest = record_manifest(data=sample_path)
    adata = anndata.read_h5ad(sample_path)
    modify(adata)
    adata.write_h5ad(sample_path)
    for data_root in (None, sample_path.parent):
        with pytest.raises(InputError, match="slide has changed"):
            load_recorded_samples(manifest, data_root)


def test_in_memory_data_is_not_loaded_without_its_plugin(record_manifest, write_plugin, sample_path):
    plugin_path = write_plugin(f"""
        import anndata
        from tissuebench.harness.extend import dataset
        @dataset
        def study(): return anndata.read_h5ad("{sample_path}")
    """)
    with pytest.raises(InputError, match="came from a plug-in"):
        load_recorded_samples(record_manifest(data="study", plugins=plugin_path))


def test_joint_sample_is_rebuilt_from_a_moved_file(record_manifest, simulated, tmp_path):
    path = tmp_path / "sections.h5ad"
    simulated(sections=2).to_anndata().write_h5ad(path)
    manifest = record_manifest(data=[path, {"simulate": {"spots": 100, "genes": 80, "layers": 3}}], joint=True)
    path.rename(tmp_path / "moved.h5ad")
    assert load_recorded_samples(manifest, tmp_path)["joint"].tissue.n_spots == 400
