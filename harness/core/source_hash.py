"""Hashes of source code, which make a step's cache key change when its implementation changes."""

import ast
import dataclasses
import importlib.metadata
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tissuebench.harness.core.definition_hash import DefinitionDescriber
from tissuebench.harness.core.hashing import compute_hash, get_field_values

PROJECT_PACKAGE = "tissuebench"


@dataclass(frozen=True)
class ImportClosure:
    """A module and everything that it imports, directly or indirectly.

    Attributes:
        hash: Covers the content of `source_files` and the versions of `library_modules`.
        source_files: The path of each source module, by module name.
        library_modules: The imported modules of installed libraries. Their own imports are not followed.
    """

    hash: str
    source_files: dict[str, Path]
    library_modules: frozenset[str]

    def uses_library(self, package: str) -> bool:
        """Whether the top-level `package` or one of its submodules is among the `library_modules`."""
        return any(module.partition(".")[0] == package for module in self.library_modules)


class SourceHasher:
    """Hashes modules by following their import statements, including those inside functions.

    Source is tissuebench, the `followed_packages`, and any module outside `site-packages`. It counts without comments,
    docstrings and formatting. An installed library counts by its version. Each file is read once, so an instance does
    not see later edits.

    Args:
        followed_packages: Top-level packages that count as source even if they are installed in `site-packages`.
    """

    def __init__(self, followed_packages: Iterable[str] = ()) -> None:
        self._followed_packages = {PROJECT_PACKAGE, *followed_packages}
        self._closures: dict[str, ImportClosure] = {}
        self._parsed_files: dict[Path, tuple[str, list[str]]] = {}
        self._hash_path = cache(compute_hash)  # a parameter's files are read once for all the steps of a plan
        self._hash_definition = cache(self._compute_definition_hash)

    def get_closure(self, module: str) -> ImportClosure:
        """Return the import closure of the module named `module`, without executing it."""
        if module not in self._closures:
            self._closures[module] = self._compute_closure(module)
        return self._closures[module]

    def describe_value(self, value: Any, modules: set[str]) -> Any:
        """Make a step's function or arguments hashable by `compute_hash`.

        Args:
            value: A function, a class, a dataclass instance, a path, a plain value, or a dict of those.
            modules: Receives the name of each module that defines a function or a class in `value`, or that a
                definition in memory uses.

        Returns:
            `value`, with each function and class replaced by its name and source hash, and each path by its hash.

        Raises:
            InputError: If a definition in memory refers to an object that cannot be pickled.
        """
        if isinstance(value, dict):
            return {name: self.describe_value(element, modules) for name, element in value.items()}
        if isinstance(value, Path):
            return self._hash_path(value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return [self.describe_value(type(value), modules), self.describe_value(get_field_values(value), modules)]
        if callable(value):
            definition_hash, used_modules = self._hash_definition(value)
            modules.update(used_modules)
            return definition_hash
        return value

    def _compute_definition_hash(self, definition: Any) -> tuple[str, set[str]]:
        used_modules = set()

        def hash_module(module: str) -> str:
            used_modules.add(module)
            return self.get_closure(module).hash

        return compute_hash(DefinitionDescriber(hash_module).describe(definition)), used_modules

    def list_source_modules(self) -> list[str]:
        """Return the source modules of all closures computed so far."""
        return sorted({module for closure in self._closures.values() for module in closure.source_files})

    def list_library_modules(self) -> list[str]:
        """Return the library modules of all closures computed so far."""
        return sorted({module for closure in self._closures.values() for module in closure.library_modules})

    def list_distributions(self) -> list[str]:
        """Return the installed distributions that provide the library modules and the followed packages."""
        packages = {module.partition(".")[0] for module in self.list_library_modules()}
        packages |= self._followed_packages - {PROJECT_PACKAGE}
        return sorted({name for package in packages for name in _get_distributions_by_package().get(package, [])})

    def _compute_closure(self, root_module: str) -> ImportClosure:
        source_files = {}
        source_hashes = []
        library_versions = {}
        visited_modules = {root_module}
        pending_modules = [root_module]
        while pending_modules:
            module = pending_modules.pop()
            if path := self._find_source_file(module):
                source_files[module] = path
                source_hash, imports = self._parse_file(path, module)
                source_hashes.append(source_hash)
                pending_modules += set(imports) - visited_modules
                visited_modules.update(imports)
            elif version := self._get_library_version(module.partition(".")[0]):
                library_versions[module] = version
        closure_hash = compute_hash(sorted(source_hashes), sorted(set(library_versions.values())))
        return ImportClosure(closure_hash, source_files, frozenset(library_versions))

    def _get_library_version(self, package: str) -> str | None:
        return _get_distribution_versions(package)

    def _parse_file(self, path: Path, module: str) -> tuple[str, list[str]]:
        """Return the hash of the file's syntax tree, and the modules that it imports."""
        if path not in self._parsed_files:
            tree = ast.parse(path.read_bytes())
            _strip_docstrings(tree)
            package = module if path.name == "__init__.py" else module.rpartition(".")[0]
            self._parsed_files[path] = compute_hash(ast.unparse(tree)), list(self._iter_imports(tree, package))
        return self._parsed_files[path]

    def _iter_imports(self, tree: ast.Module, package: str) -> Iterator[str]:
        # Importing a module executes its parents' __init__.py. Those of tissuebench do not affect results.
        if package and not package.startswith(PROJECT_PACKAGE):
            yield package
            yield package.rpartition(".")[0] or package
        for node in _walk_runtime_nodes(tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield parent
                yield from filter(self._find_source_file, (f"{parent}.{alias.name}" for alias in node.names))

    def _find_source_file(self, module: str) -> Path | None:
        package = module.partition(".")[0]
        if package in sys.stdlib_module_names or (package not in self._followed_packages and is_library(package)):
            return None
        origin = _find_module_origin(module)
        return Path(origin) if origin and origin.endswith(".py") else None


def _strip_docstrings(tree: ast.Module) -> None:
    """Remove every statement of `tree` that is only a constant. That includes the docstrings of attributes."""
    for node in _walk_runtime_nodes(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [
                statement
                for statement in body
                if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
            ]


def _walk_runtime_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield `node` and its descendants, except expressions and the statements under `if TYPE_CHECKING`."""
    yield node
    if not (isinstance(node, ast.If) and ast.unparse(node.test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING")):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from _walk_runtime_nodes(child)


def _find_module_origin(module: str) -> str | None:
    if module in sys.modules:
        return getattr(sys.modules[module], "__file__", None)
    parent = module.rpartition(".")[0]
    parent_origin = parent and _find_module_origin(parent)
    if parent_origin and not parent_origin.endswith("__init__.py"):
        return None  # `module` is an attribute of `parent`, which `find_spec` would import
    try:
        spec = importlib.util.find_spec(module)
    except ImportError:
        return None
    return spec.origin if spec else None


@cache
def is_library(package: str) -> bool:
    """Whether the top-level `package` is installed in `site-packages`."""
    return bool({"site-packages", "dist-packages"} & set(Path(_find_module_origin(package) or "").parts))


@cache
def _get_distribution_versions(package: str) -> str | None:
    if package == PROJECT_PACKAGE or not is_library(package):
        return None
    distributions = sorted(set(_get_distributions_by_package().get(package, [])))
    return ",".join(f"{name}=={importlib.metadata.version(name)}" for name in distributions) or None


_get_distributions_by_package = cache(importlib.metadata.packages_distributions)
