"""Hashes of functions and classes that no file defines for a worker, such as those of a notebook."""

import dis
import importlib.util
import sys
from collections.abc import Callable
from functools import cached_property, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from tissuebench.datasets.errors import InputError

# Methods that `dataclass` and the compiler generate, and that do not affect results.
IGNORED_METHODS = {"__repr__", "__eq__", "__replace__", "__annotate__", "__annotate_func__"}


def is_importable(definition: Any) -> bool:
    """Whether another process can import the function or class `definition` by its module and name."""
    module = definition.__module__
    if module == "__main__" or module not in sys.modules or "<" in definition.__qualname__:
        return False
    # The classes of commands and of imported domains are generated, and no step receives them.
    is_built_in = module.partition(".")[0] in ("tissuebench", *sys.stdlib_module_names)
    value: Any = sys.modules[module]
    for name in definition.__qualname__.split("."):
        value = getattr(value, name, None)
    return is_built_in or value is definition


class DefinitionDescriber:
    """Describes a definition by its bytecode and by everything that it refers to, which is what cloudpickle sends.

    File names and line numbers do not count, so running an unchanged notebook cell again gives the same description.

    Args:
        hash_module: Returns the source hash of a module that the definition uses.
    """

    def __init__(self, hash_module: Callable[[str], str]) -> None:
        self._hash_module = hash_module
        self._visited_ids: set[int] = set()

    def describe(self, value: Any) -> Any:
        """Return a description of `value` that `compute_hash` accepts.

        Raises:
            InputError: If `value` refers to an object that cannot be pickled.
        """
        if isinstance(value, str | int | float | bytes | None):
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return value
        if type(value) in (list, tuple):
            return [type(value).__name__, *map(self.describe, value)]
        if type(value) in (set, frozenset):
            return [self.describe(element) for element in sorted(value, key=repr)]
        if type(value) is dict:
            return [[self.describe(key), self.describe(element)] for key, element in value.items()]
        if isinstance(value, ModuleType):
            return [value.__name__, self._hash_module(value.__name__)]
        if isinstance(value, FunctionType | type):
            return self._describe_definition(value)
        if isinstance(value, staticmethod | classmethod) or hasattr(type(value), "cache_info"):  # or `functools.cache`
            return self.describe(value.__wrapped__)
        if isinstance(value, property):
            return self.describe([value.fget, value.fset])
        if isinstance(value, cached_property):
            return self.describe(value.func)
        if isinstance(value, partial):
            return self.describe([value.func, value.args, value.keywords])
        if not is_importable(type(value)) and hasattr(value, "__dict__"):
            return [self.describe(type(value)), self._describe_once(value, lambda: self.describe(vars(value)))]
        try:
            return [self.describe(type(value)), cloudpickle.dumps(value)]
        except Exception as error:
            raise InputError(
                f"A method refers to a {type(value).__name__}, which cannot be sent to a trial's process ({error}). "
                "Create that object inside `fit`."
            ) from error

    def _describe_once(self, value: Any, describe: Callable[[], Any]) -> Any:
        """Definitions can refer to each other, and to themselves."""
        if id(value) in self._visited_ids:
            return "visited"
        self._visited_ids.add(id(value))
        return describe()

    def _describe_definition(self, definition: FunctionType | type) -> Any:
        if is_importable(definition):
            return [definition.__qualname__, self._hash_module(definition.__module__)]
        describe: Any = self._describe_class if isinstance(definition, type) else self._describe_function
        return [definition.__name__, self._describe_once(definition, partial(describe, definition))]

    def _describe_class(self, cls: type) -> Any:
        attributes = {
            name: value
            for name, value in sorted(vars(cls).items())
            if name not in IGNORED_METHODS
            and not name.startswith("_abc_")
            and (not name.startswith("__") or isinstance(value, FunctionType))
        }
        return self.describe([cls.__bases__, attributes])

    def _describe_function(self, function: FunctionType) -> Any:
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        values = self.describe([function.__defaults__, function.__kwdefaults__, closure])
        return [self._describe_code(function.__code__, function.__globals__), values]

    def _describe_code(self, code: CodeType, global_values: dict[str, Any]) -> Any:
        references = []
        imported_module = ""
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in global_values:
                references.append(self.describe(global_values[name]))
            elif instruction.opname == "IMPORT_NAME" and name:
                imported_module = name
                references.append(self._hash_module(name))
            elif instruction.opname == "IMPORT_FROM":  # the name may be a submodule
                references.append(self._hash_module(f"{imported_module}.{name}"))
        constants = [
            self._describe_code(constant, global_values) if isinstance(constant, CodeType) else self.describe(constant)
            for constant in code.co_consts
        ]
        names = [code.co_names, code.co_varnames, code.co_argcount]
        return [importlib.util.MAGIC_NUMBER, code.co_code, code.co_exceptiontable, names, constants, references]
