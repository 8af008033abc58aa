"""The import closure of a module. `steps/test_builder.py` tests its effect on step keys."""

import pytest

from tissuebench.harness.core.source_hash import SourceHasher


@pytest.fixture(scope="module")
def hasher():
    return SourceHasher()


@pytest.fixture
def deepst_closure(hasher):
    return hasher.get_closure("tissuebench.methods.deepst.method")


@pytest.fixture
def kmeans_closure(hasher):
    return hasher.get_closure("tissuebench.methods.baselines.single_cell")


def test_closure_includes_a_shared_block_for_both_methods(deepst_closure, kmeans_closure):
    assert "tissuebench.methods.blocks.pca" in deepst_closure.source_files
    assert "tissuebench.methods.blocks.pca" in kmeans_closure.source_files


def test_closure_excludes_the_blocks_of_other_methods(deepst_closure, kmeans_closure):
    assert "tissuebench.methods.blocks.nn.edge_ops" in deepst_closure.source_files
    assert "tissuebench.methods.blocks.nn.edge_ops" not in kmeans_closure.source_files


def test_closure_excludes_the_libraries_of_other_methods(deepst_closure, kmeans_closure):
    assert "torch" in deepst_closure.library_modules
    assert "torch" not in kmeans_closure.library_modules


def test_closure_of_a_harness_module_excludes_the_rest_of_the_harness(hasher):
    closure = hasher.get_closure("tissuebench.harness.steps.command")
    assert "tissuebench.harness.core.process_usage" in closure.source_files
    assert closure.library_modules.isdisjoint({"ray", "mlflow"})
