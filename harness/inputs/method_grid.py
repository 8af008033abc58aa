"""Instantiate a suite's methods, once for each combination of their parameter values."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter

from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.harness.config.suite import RelativePathString, Suite, wrap_validation_errors
from tissuebench.harness.core.hashing import get_field_values
from tissuebench.harness.inputs.command_method import define_command_method
from tissuebench.harness.inputs.imported_method import define_imported_method
from tissuebench.harness.inputs.plugins import PluginRegistry, load_plugins, wrap_plugin_errors
from tissuebench.harness.inputs.search import SearchSpace, list_configurations
from tissuebench.methods import registry
from tissuebench.methods.interface import Method, Range

VALIDATION_CONFIG = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
SEMI_SUPERVISED_CONTROL = "nearest-label"


@dataclass(frozen=True)
class MethodGrid:
    """The configurations of one method.

    Attributes:
        candidates: An instance for each combination of parameter values that the suite requests.
        default: The instance that has its default for every parameter that varies, unless one of them has no default.
            It need not be among the candidates.
    """

    candidates: list[Method]
    default: Method | None

    @property
    def is_swept(self) -> bool:
        """Whether there are several candidates."""
        return len(self.candidates) > 1

    def is_default(self, method: Method) -> bool:
        """Whether `method` has the parameter values of `default`."""
        return method == self.default


def instantiate_methods(suite: Suite, plugins: PluginRegistry | None = None) -> list[Method]:
    """Return the candidates of all of `build_method_grids(suite, plugins)`."""
    return [method for grid in build_method_grids(suite, plugins).values() for method in grid.candidates]


def build_method_grids(suite: Suite, plugins: PluginRegistry | None = None) -> dict[str, MethodGrid]:
    """Create the built-in, plug-in, command and imported methods of a suite.

    Args:
        suite: Its `methods` selects the methods. Its `params`, `configurations` and `search` give their grids.
        plugins: The suite's plug-ins, if they are already loaded.

    Returns:
        The grids, by method name. If a method needs labels, the semi-supervised control is added.

    Raises:
        InputError: If a method or a parameter is unknown, or a value is invalid.
    """
    added_classes = dict((plugins or load_plugins(suite.plugins)).methods)
    declared_names = [*suite.commands, *suite.imported]
    valid_names = [*registry.METHODS, *added_classes, *declared_names]
    for name in declared_names:
        if valid_names.count(name) > 1:
            raise InputError(f"The method name {name!r} is taken. Give the command or the imported domains another.")
    listed_names = [name for name in suite.methods if name != registry.ALL_METHODS]
    selects_all = not suite.methods or registry.ALL_METHODS in suite.methods
    selected_names = list(dict.fromkeys([*(valid_names if selects_all else []), *listed_names, *declared_names]))
    for name in [*selected_names, *suite.params, *suite.configurations, *suite.max_seeds]:
        if name not in valid_names:
            raise make_unknown_name_error("method", name, valid_names)
    for name in [*suite.params, *suite.configurations]:
        if name not in selected_names:
            raise InputError(f"Parameters are set for {name!r}, which is not among the methods to run.")
    added_classes |= {name: define_command_method(name, command) for name, command in suite.commands.items()}
    added_classes |= {name: define_imported_method(name, source) for name, source in suite.imported.items()}
    classes = {name: added_classes.get(name) or registry.get_method_class(name) for name in selected_names}
    if any("labels" in method_class.needs for method_class in classes.values()):
        classes.setdefault(SEMI_SUPERVISED_CONTROL, registry.get_method_class(SEMI_SUPERVISED_CONTROL))
    return {
        name: _build_grid(method_class, suite)
        for name, method_class in classes.items()
        if suite.joint or name in listed_names or not (selects_all and "sections" in method_class.needs)
    }


def select_unlabelled_grids(suite: Suite, grids: dict[str, MethodGrid]) -> dict[str, MethodGrid]:
    """Keep the `registry.UNLABELLED_METHODS`, every method that is not built in, and those that `suite` configures."""
    added_names = [
        name for name in grids if name not in registry.METHODS or name in suite.params | suite.configurations
    ]
    return {name: grids[name] for name in [*registry.UNLABELLED_METHODS, *added_names]}


def find_method_class(name: str, plugins: PluginRegistry | None = None) -> type[Method]:
    """Return the class of a built-in method, or of one in `plugins`, by default the installed ones.

    Raises:
        InputError: If no method has that name.
    """
    if name in registry.METHODS:
        return registry.get_method_class(name)
    plugin_classes = (plugins or load_plugins()).methods
    if name not in plugin_classes:
        raise make_unknown_name_error("method", name, [*registry.METHODS, *plugin_classes])
    return plugin_classes[name]


def create_method(method_class: type[Method], parameters: dict[str, Any], budget: str = "light") -> Method:
    """Validate parameter values against their types, and instantiate a method.

    Args:
        method_class: The method's class.
        parameters: One value for each parameter to set. Text is converted to the parameter's type.
        budget: The value of a parameter `budget` that is not among `parameters`.

    Raises:
        InputError: If a parameter is unknown, has an invalid value, or has neither a value nor a default.
    """
    fields = {field.name: field for field in _get_fields(method_class)}
    if "budget" in fields:
        parameters = {"budget": budget} | parameters
    values = {name: _validate_value(method_class, name, value) for name, value in parameters.items()}
    for name in fields.keys() - values.keys() - get_defaults(method_class).keys():
        raise InputError(f"{method_class.name}.{name} has no default. Give it with --set.")
    with wrap_plugin_errors(f"{method_class.name} rejects its parameters."):
        return method_class(**values)


def get_defaults(method_class: type[Method]) -> dict[str, Any]:
    """Return the default of each parameter that has one, by name."""
    defaults = {}
    for field in _get_fields(method_class):
        if field.default is not dataclasses.MISSING:
            defaults[field.name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory()
    return defaults


def get_parameters(method: Method) -> dict[str, Any]:
    """Return the values of all of `method`'s parameters, by name."""
    return get_field_values(method)


def get_changed_parameters(method: Method) -> dict[str, Any]:
    """Return the values of the parameters that differ from their defaults, except `budget`."""
    defaults = get_defaults(type(method))
    parameters = get_parameters(method)
    return {
        name: value
        for name, value in parameters.items()
        if name != "budget" and (name not in defaults or value != defaults[name])
    }


def format_entry_name(method: Method, *variants: str) -> str:
    """Return the name with the changed parameters, the budget and `variants`: "deepst (neighbours=6, light)"."""
    changed_parameters = get_changed_parameters(method)
    parts = [
        value if name == "budget" else f"{name}={value}"
        for name, value in get_parameters(method).items()
        if name == "budget" or name in changed_parameters
    ]
    parts += filter(None, variants)
    return f"{method.name} ({', '.join(parts)})" if parts else method.name


def _get_fields(method: Any) -> tuple[dataclasses.Field[Any], ...]:
    """Type checkers do not know that each subclass of `Method` is a dataclass."""
    return dataclasses.fields(method)


def _validate_value(method_class: type[Method], name: str, raw_value: Any) -> Any:
    parameter_names = [field.name for field in _get_fields(method_class)]
    if name not in parameter_names:
        raise make_unknown_name_error(f"parameter of {method_class.name}:", name, parameter_names)
    with wrap_plugin_errors(f"The type of {method_class.name}.{name} cannot be used."):
        annotation = get_type_hints(method_class, include_extras=True)[name]
        adapter: TypeAdapter[Any] = TypeAdapter(annotation, config=VALIDATION_CONFIG)
    is_from_file = isinstance(raw_value, RelativePathString)
    with wrap_validation_errors(f"{method_class.name}.{name}: "):
        value = adapter.validate_python(str(raw_value) if is_from_file else raw_value)
    if isinstance(value, Path):
        return ((raw_value.base_directory if is_from_file else Path()) / value.expanduser()).absolute()
    return value


def _build_grid(method_class: type[Method], suite: Suite) -> MethodGrid:
    method_name = method_class.name
    axes = {}
    for name, raw_values in suite.params.get(method_name, {}).items():
        if isinstance(raw_values, Range):
            raise InputError(f"{method_name}.{name} is given a range. Declare it in the class's `search_space`.")
        if not isinstance(raw_values, list):
            raw_values = [raw_values]
        if not raw_values:
            raise InputError(f"{method_name}.{name} is given an empty list. Give it at least one value.")
        axes[name] = remove_duplicates([_validate_value(method_class, name, value) for value in raw_values])
    fixed_values = {name: values[0] for name, values in axes.items() if len(values) == 1}
    space: SearchSpace = {name: values for name, values in axes.items() if len(values) > 1}
    defaults = get_defaults(method_class) | {"budget": suite.budget}

    if method_name in suite.configurations:
        if space:
            raise InputError(f"{method_name} has both `configurations` and lists of values. Give only one of them.")
        configurations = suite.configurations[method_name]
    else:
        if suite.search and not space:
            space = {name: values for name, values in method_class.search_space.items() if name not in fixed_values}
        configurations = list_configurations(method_name, space, suite.search or "grid", defaults)
    candidates = remove_duplicates(
        [create_method(method_class, fixed_values | configuration, suite.budget) for configuration in configurations]
    )
    first_values = get_parameters(candidates[0])
    varied_names = {
        name for method in candidates for name, value in get_parameters(method).items() if value != first_values[name]
    }
    if not varied_names <= defaults.keys():
        return MethodGrid(candidates, None)
    return MethodGrid(candidates, method_class(**first_values | {name: defaults[name] for name in varied_names}))


def remove_duplicates(values: list[Any]) -> list[Any]:
    """Return the first occurrence of each of `values`, which need not be hashable."""
    return [value for index, value in enumerate(values) if value not in values[:index]]
