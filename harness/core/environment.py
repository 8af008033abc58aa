"""The software and hardware of this process."""

import hashlib
import importlib.metadata
import os
import platform
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from tissuebench.harness.core.allocation import get_cpu_count, get_memory_limit
from tissuebench.reports.schema import EnvironmentRecord, HardwareRecord

PROJECT_ROOT = Path(__file__).parents[2]
PROJECT_PACKAGES = ("datasets", "harness", "methods", "metrics", "reports")
ROOT_PACKAGE_FILE = PROJECT_ROOT / "harness" / "api" / "__init__.py"  # a wheel has it at another path
PROJECT_SOURCE = "tissuebench's source"  # stands for `hash_project_source` among the names of distributions


def describe_environment(gpu_names: Iterable[str]) -> EnvironmentRecord:
    """Return the manifest's fields for this environment. `gpu_names` are the models of the GPUs in use."""
    return {
        "code": {"version": importlib.metadata.version("tissuebench"), "source_hash": hash_project_source()},
        "python": platform.python_version(),
        "packages": dict(_list_installed_versions()),
        "hardware": _describe_hardware(gpu_names),
        "image_digest": os.environ.get("TISSUEBENCH_IMAGE_DIGEST"),
    }


def get_software_versions(distributions: Iterable[str]) -> dict[str, str]:
    """Return the hash of tissuebench's source and the version of each of `distributions`, by name."""
    return {name: _get_version(name) for name in [PROJECT_SOURCE, *distributions]}


def describe_version_mismatch(expected_versions: dict[str, str]) -> str:
    """Compare this node's software with the driver's, which is the software that a step's key covers.

    Args:
        expected_versions: The result of `get_software_versions` on the driver.

    Returns:
        The differences as a phrase, or "" if there are none.
    """
    return ", ".join(
        f"{name} {_get_version(name)} where the driver has {expected_version}"
        for name, expected_version in expected_versions.items()
        if _get_version(name) != expected_version
    )


@cache
def hash_project_source() -> str:
    """Return a hash of the paths and bytes of all of tissuebench's Python files."""
    hasher = hashlib.sha256()
    paths = {path for package in PROJECT_PACKAGES for path in (PROJECT_ROOT / package).rglob("*.py")}
    for path in sorted(paths - {ROOT_PACKAGE_FILE}):
        hasher.update(path.relative_to(PROJECT_ROOT).as_posix().encode() + b"\0" + path.read_bytes())
    return hasher.hexdigest()[:24]


@cache
def _list_installed_versions() -> list[tuple[str, str]]:
    metadata = (distribution.metadata for distribution in importlib.metadata.distributions())  # each access parses it
    return sorted((fields["Name"], fields["Version"]) for fields in metadata)


@cache
def _get_version(name: str) -> str:
    try:
        return hash_project_source() if name == PROJECT_SOURCE else importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return "missing"


def _describe_hardware(gpu_names: Iterable[str]) -> HardwareRecord:
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    return {
        "system": platform.platform(),
        "cpu": next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine()),
        "cpus": get_cpu_count(),
        "memory_mb": get_memory_limit() // 2**20,
        "gpus": list(gpu_names),
    }
