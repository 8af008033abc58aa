"""Finished runs that several modules read. No test changes them."""

import numpy as np
import pytest

from tissuebench.harness import Suite, run
from tissuebench.harness.runner import execute_plan, prepare_plan
from tissuebench.harness.storage.store import Store


@pytest.fixture(scope="session")
def markup_name():
    """A sample name with HTML, LaTeX and path syntax."""
    return "<i>$\\x{$ ../é"


@pytest.fixture(scope="session")
def published_run(ray_instance, simulated, markup_name, tmp_path_factory):
    """A run with all its outputs, on `a.h5ad` and `b.h5ad`, which lie beside its output directory."""
    directory = tmp_path_factory.mktemp("published")
    for seed, name in enumerate("ab"):
        simulated(seed=seed, islands=1, genes=150, depth=3).to_anndata().write_h5ad(directory / f"{name}.h5ad")
    data = [{"path": directory / "a.h5ad", "name": markup_name}, directory / "b.h5ad"]
    finished_run = run(data=data, methods="kmeans,coordinates,random", seeds=2, out=directory / "out", progress=False)
    assert finished_run.ok
    return finished_run


@pytest.fixture(scope="session")
def execute_settings(ray_instance):
    def execute_without_publishing(**settings):
        suite = Suite(seeds=1, **settings)
        plan = prepare_plan(suite)
        store = Store(suite.output_directory, suite.cache)
        with store.lock():
            return execute_plan(plan, store, progress=False)

    return execute_without_publishing


@pytest.fixture(scope="session")
def joint_run(execute_settings, simulated, tmp_path_factory):
    """A stored joint fit without labels, in three dimensions, whose two sections have the same barcodes."""
    directory = tmp_path_factory.mktemp("joint")
    data = simulated(sections=2, image=False).to_anndata()
    data.obsm["spatial"] = np.c_[data.obsm["spatial"], data.obs["section"].cat.codes]
    data.obs_names = np.tile(np.arange(150), 2).astype(str)
    data.write_h5ad(directory / "stack.h5ad")
    settings = {"labels": "none", "domains": 3, "joint": True, "out": directory / "out"}
    return execute_settings(data=directory / "stack.h5ad", methods="kmeans,smooth-pca,random", **settings)


@pytest.fixture
def missing_data(published_run, tmp_path):
    """Move `b.h5ad` of the published run away for one test."""
    path = published_run.output_directory.parent / "b.h5ad"
    moved_path = path.rename(tmp_path / "moved.h5ad")
    yield
    moved_path.rename(path)
