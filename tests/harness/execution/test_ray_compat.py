"""Ray's private API is confined to one module, which is all that an upgrade of Ray has to review."""

import ast
import re
from pathlib import Path

import psutil

from tissuebench.harness.core.environment import PROJECT_PACKAGES

REPOSITORY_ROOT = Path(__file__).parents[3]
PRIVATE_RAY_NAME = re.compile(r"ray(\.\w+)*\._(?!_)")


def iter_dotted_names(source):
    """Yield the names that `source` imports, and its attribute expressions."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute):
            yield ast.unparse(node)


def test_only_ray_compat_uses_private_modules_of_ray():
    sources = {
        path.relative_to(REPOSITORY_ROOT).as_posix(): path.read_text("utf-8")
        for package in PROJECT_PACKAGES
        for path in (REPOSITORY_ROOT / package).rglob("*.py")
    }
    actual = [name for name, source in sources.items() if any(map(PRIVATE_RAY_NAME.match, iter_dotted_names(source)))]
    assert actual == ["harness/execution/ray_compat.py"]


def test_private_instance_starts_no_agent(ray_instance):
    names = {process.name() for process in psutil.Process().children(recursive=True)}
    assert "raylet" in names
    assert not [name for name in names if name.startswith(("ray::Dashboard", "ray::RuntimeEnv"))]
