"""The project declares and pins what it imports."""

import ast
import importlib.metadata
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def normalise_name(requirement):
    return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def test_every_imported_library_is_declared():
    modules = set()
    for package in ("datasets", "harness", "methods", "metrics", "reports"):
        for node in (node for path in (ROOT / package).rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                modules.update(name.partition(".")[0] for name in names)
    declared = set(map(normalise_name, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["scanorama"]))
    distributions = importlib.metadata.packages_distributions()
    libraries = modules - sys.stdlib_module_names - {"tissuebench"}
    assert [
        name for name in libraries if declared.isdisjoint(map(normalise_name, distributions.get(name, [name])))
    ] == []


def test_every_dependency_is_pinned_without_an_address():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", line) for line in lines)
    assert set(map(normalise_name, PROJECT["dependencies"])) <= set(map(normalise_name, lines))


def test_every_package_directory_is_listed():
    expected = {
        ".".join(["tissuebench", *path.parent.relative_to(ROOT).parts])
        for package in ("datasets", "harness", "methods", "metrics", "reports")
        for path in (ROOT / package).rglob("__init__.py")
    }
    expected ^= {"tissuebench.harness.api", "tissuebench"}  # that directory is the root package
    assert set(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]) == expected
