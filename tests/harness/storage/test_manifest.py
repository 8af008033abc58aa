"""The manifest records what is needed to repeat a run."""

from dataclasses import replace

import pytest

from tissuebench.harness import Suite, load_suite
from tissuebench.harness.core.hashing import hash_tissue
from tissuebench.harness.runner import prepare_plan
from tissuebench.harness.storage.manifest import build_manifest
from tissuebench.harness.storage.store import Store

MIN_COUNTS = 2000


@pytest.fixture(scope="module")
def manifest(sample, tmp_path_factory):
    """The manifest of a sample sheet with a quality filter."""
    directory = tmp_path_factory.mktemp("sheet")
    sample.to_anndata().write_h5ad(directory / "slide.h5ad")
    (directory / "sheet.csv").write_text("path,condition\nslide.h5ad,treated\n")
    plan = prepare_plan(load_suite(samples=directory / "sheet.csv", min_counts=MIN_COUNTS, methods="random"))
    store = Store(directory / "out")
    with store.lock():
        return build_manifest(plan, store)


def test_manifest_records_the_filtered_spot_count(manifest, sample):
    removed_count = (sample.tissue.x.sum(axis=1) < MIN_COUNTS).sum()
    assert f"{removed_count} of 300 spots" in manifest["samples"]["slide"]["notes"]["filters"]


def test_manifest_records_the_condition(manifest):
    assert manifest["samples"]["slide"]["condition"] == "treated"


def test_recorded_suite_loads_the_same_data(manifest):
    samples = prepare_plan(load_suite(**manifest["suite"])).samples
    actual = {sample.name: hash_tissue(sample.tissue) for sample in samples}
    assert actual == {"slide": manifest["samples"]["slide"]["data_hash"]}


def test_manifest_records_the_platform_and_the_inferred_data_set(sample, tmp_path):
    replace(sample, simulated=False).to_anndata().write_h5ad(tmp_path / "a.h5ad")
    plan = prepare_plan(Suite(data=[{"path": tmp_path / "a.h5ad", "platform": "MERFISH"}], methods="random"))
    record = build_manifest(plan, Store(tmp_path / "out"))["samples"]["a"]
    assert (record["platform"], record["dataset_inferred"]) == ("MERFISH", True)
