"""The hash of the project's source, and the comparison of a node's software with the driver's."""

import re
from pathlib import Path

import pytest

from tissuebench.harness.core import environment
from tissuebench.harness.core.atomic_write import write_file

REPOSITORY_ROOT = Path(__file__).parents[3]
PACKAGES = ("datasets", "harness", "methods", "metrics", "reports")

hash_without_cache = environment.hash_project_source.__wrapped__


def test_project_hash_reads_every_python_file_of_the_five_packages(monkeypatch):
    read_paths = set()
    read_bytes = Path.read_bytes

    def record_read(path):
        read_paths.add(path.resolve())
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", record_read)
    hash_without_cache()
    expected = {path.resolve() for package in PACKAGES for path in (REPOSITORY_ROOT / package).rglob("*.py")}
    assert read_paths == expected - {(REPOSITORY_ROOT / "harness" / "api" / "__init__.py").resolve()}
    assert (REPOSITORY_ROOT / "methods/blocks/nn/training.py").resolve() in read_paths


@pytest.mark.parametrize("package", PACKAGES)
def test_project_hash_changes_with_a_file_in_a_subpackage(package, tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "PROJECT_ROOT", tmp_path)
    module_path = tmp_path / package / "outer/inner/module.py"
    write_file(module_path, "WIDTH = 1")
    original_hash = hash_without_cache()
    module_path.write_text("WIDTH = 2")
    assert hash_without_cache() != original_hash


def test_version_mismatch_is_empty_for_the_same_software():
    assert environment.describe_version_mismatch(environment.get_software_versions(["numpy"])) == ""


def test_version_mismatch_names_the_differing_package():
    driver_versions = environment.get_software_versions(["numpy"]) | {"numpy": "0.1"}
    assert re.fullmatch(r"numpy \S+ where the driver has 0.1", environment.describe_version_mismatch(driver_versions))
