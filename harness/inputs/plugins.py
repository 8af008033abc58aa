"""Load methods, metrics and data sets from users' Python files and from installed packages' entry points."""

import hashlib
import importlib.metadata
import inspect
import linecache
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from tissuebench.datasets.catalog.entries import load_catalog
from tissuebench.datasets.errors import InputError
from tissuebench.harness.extend import EXTENSION_TYPE_ATTRIBUTE
from tissuebench.methods.registry import METHODS

ENTRY_POINT_GROUP = "tissuebench.plugins"

_plugin_directories: list[Path] = []  # appended to `sys.path` by the last call of `load_plugins`


@dataclass(frozen=True)
class PluginSource:
    """A plug-in file. It is sent with the steps that use it, so a worker needs no copy.

    Attributes:
        module: The generated name that it is imported under.
        path: Its location on the driver.
        code: Its content.
    """

    module: str
    path: Path
    code: bytes

    def import_module(self) -> ModuleType:
        """Execute `code` as a new module, register that in `sys.modules`, and return it."""
        file_name = str(self.path)
        module = ModuleType(self.module)
        module.__file__ = file_name
        sys.modules[self.module] = module
        lines = self.code.decode(errors="replace").splitlines(keepends=True)
        linecache.cache[file_name] = (len(self.code), None, lines, file_name)  # for tracebacks on other nodes
        exec(compile(self.code, file_name, "exec"), vars(module))
        return module

    def find_helpers(self, source_files: dict[str, Path]) -> dict[str, Path]:
        """Select the modules that are imported from the plug-in's directory.

        Args:
            source_files: The file of each module that the plug-in imports, by module name.

        Returns:
            The paths of those modules relative to that directory, by module name.
        """
        paths = {name: _get_helper_path(self.path.parent, name, path) for name, path in source_files.items()}
        return {name: path for name, path in paths.items() if path}


@dataclass
class PluginRegistry:
    """The extensions of all loaded plug-ins, by name, and the names that each plug-in file defines."""

    methods: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Callable[..., float]] = field(default_factory=dict)
    datasets: dict[str, Callable[[], Any]] = field(default_factory=dict)
    names_by_source: dict[PluginSource, list[str]] = field(default_factory=dict)

    def get_summaries(self, extension_type: str) -> dict[str, str]:
        """Return a line for each of the "methods", "metrics" or "datasets", from its docstring."""
        summaries = {}
        for name, extension in getattr(self, extension_type).items():
            first_line = (extension.__doc__ or "").strip().partition("\n")[0]
            summaries[name] = f"plug-in: {first_line}" if first_line else "plug-in"
        return summaries

    def register(self, plugin: Any, plugin_name: str) -> list[str]:
        """Register a class, a function, or every extension that a module or package defines.

        Args:
            plugin: The class, function or module.
            plugin_name: Names the plug-in in error messages.

        Returns:
            The names of the registered extensions.

        Raises:
            InputError: If a name is already in use, or `plugin` has no extension.
        """
        names = []
        for extension_type, name, extension in _discover_extensions(plugin):
            built_in_names = {"methods": METHODS, "metrics": (), "datasets": load_catalog()}[extension_type]
            if name in built_in_names or getattr(self, extension_type).setdefault(name, extension) is not extension:
                raise InputError(f"{plugin_name}: the name {name!r} is taken. Choose another.")
            names.append(name)
        if not names:
            raise InputError(
                f"The plug-in {plugin_name} has no subclass of Method with a `name`, no @metric and no @dataset."
            )
        return names


def get_entry_points() -> Iterable[importlib.metadata.EntryPoint]:
    """Return the plug-in entry points of the installed packages."""
    return importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)


def load_plugins(paths: Iterable[Path] = ()) -> PluginRegistry:
    """Import the installed plug-ins and the files at `paths`. A file can import the modules in its directory.

    Raises:
        InputError: If a plug-in raises an exception, or its extensions are invalid.
    """
    _unload_helpers()
    registry = PluginRegistry()
    for entry_point in get_entry_points():
        with wrap_plugin_errors(f"The plug-in {entry_point.value} does not load."):
            registry.register(entry_point.load(), entry_point.value)
    for path in dict.fromkeys(path.expanduser().resolve() for path in paths):
        _plugin_directories.append(path.parent)
        sys.path.append(str(path.parent))
        with wrap_plugin_errors(f"The plug-in {path} does not load."):
            module_name = "tissuebench_plugin_" + hashlib.sha256(bytes(path)).hexdigest()[:12]
            source = PluginSource(module_name, path, path.read_bytes())
            registry.names_by_source[source] = registry.register(source.import_module(), str(path))
    return registry


@contextmanager
def wrap_plugin_errors(prefix: str) -> Iterator[None]:
    """Convert an exception from a user's code in the block into an `InputError` that starts with `prefix`."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{prefix} {type(error).__name__}: {' '.join(str(error).split())}") from error


def _get_helper_path(directory: Path, module: str, module_path: Path) -> Path | None:
    """Return `module_path` relative to `directory`, if `directory` is the `sys.path` entry that provides `module`."""
    stem = Path(*module.split("."))
    return next((path for path in (Path(f"{stem}.py"), stem / "__init__.py") if directory / path == module_path), None)


def _discover_extensions(plugin: Any) -> Iterator[tuple[str, str, Any]]:
    """Yield the type, the name and the class or function of each extension in `plugin`."""
    from tissuebench.methods.interface import Method  # NumPy is slow to import

    candidates = [plugin]
    if isinstance(plugin, ModuleType):
        candidates = [
            value
            for value in vars(plugin).values()
            if (inspect.isclass(value) or inspect.isfunction(value))
            and f"{value.__module__}.".startswith(f"{plugin.__name__}.")
        ]
    for candidate in candidates:
        if inspect.isclass(candidate) and issubclass(candidate, Method) and "name" in vars(candidate):
            candidate.kind = vars(candidate).get("kind", "plug-in")  # a subclass of a port does not inherit its kind
            yield "methods", candidate.name, candidate
        elif extension_type := getattr(candidate, EXTENSION_TYPE_ATTRIBUTE, None):
            yield extension_type, candidate.__name__, candidate


def _unload_helpers() -> None:
    """Undo the last load, so that the next one imports an edited helper, or another directory's of the same name."""
    while _plugin_directories:
        directory = _plugin_directories.pop()
        if str(directory) in sys.path:
            del sys.path[-1 - sys.path[::-1].index(str(directory))]  # the last occurrence
        for name, module in list(sys.modules.items()):
            file_name = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file_name, str) and _get_helper_path(directory, name, Path(file_name)):
                del sys.modules[name]
    importlib.invalidate_caches()
