"""The output of `tissuebench list methods NAME`."""

import dataclasses
import inspect
import re
from typing import Any, Literal, get_args, get_origin, get_type_hints

from tissuebench.harness.inputs.method_grid import find_method_class, get_defaults
from tissuebench.harness.inputs.plugins import PluginRegistry
from tissuebench.methods.interface import Method, Range
from tissuebench.methods.registry import METHODS

ATTRIBUTE_ENTRY = re.compile(r"^    (\w+): (.+(?:\n {8}.+)*)", re.MULTILINE)  # of a Google-style docstring


def format_method_help(name: str, plugins: PluginRegistry) -> str:
    """Describe the built-in or plug-in method `name`: its needs, clustering, citation and parameters.

    Raises:
        InputError: If there is no such method.
    """
    method_class = find_method_class(name, plugins)
    summary = METHODS[name][1] if name in METHODS else plugins.get_summaries("methods")[name]
    needs = [*method_class.needs, *(["an image if there is one"] if method_class.image_optional else [])]
    properties = {
        "kind": method_class.kind,
        "needs": ", ".join(needs) or "expression values and coordinates only",
        "clustering": method_class.clustering or "assigns domains itself",
        "refinement": method_class.refinement or "none",
        "GPU": "used if available" if method_class.gpu else "not used",
        "citation": method_class.citation or "none",
    }
    lines = [f"{name}: {summary}", "", *(f"{label:<12}{text}" for label, text in properties.items()), ""]
    return "\n".join([*lines, *(_format_parameters(method_class) or ["It has no parameters."])])


def _format_parameters(method_class: Any) -> list[str]:
    type_hints = get_type_hints(method_class)
    defaults = get_defaults(method_class)
    descriptions: dict[str, str] = {}
    for base in reversed(method_class.__mro__):
        if issubclass(base, Method):
            descriptions |= dict(ATTRIBUTE_ENTRY.findall(inspect.cleandoc(base.__doc__ or "")))
    lines = []
    for name in (field.name for field in dataclasses.fields(method_class)):
        default = f" = {defaults[name]}" if name in defaults else " (required)"
        lines.append(f"  {name}: {_format_type(type_hints[name])}{default}")
        if name in descriptions:
            lines.append(f"      {' '.join(descriptions[name].split())}")
        if (values := method_class.search_space.get(name)) is not None:
            text = f"{values.low} to {values.high}" if isinstance(values, Range) else ", ".join(map(str, values))
            lines.append(f"      --search tries {text}.")
    return lines and ["Parameters, for --set METHOD.PARAM=VALUE:", *lines]


def _format_type(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return " | ".join(map(str, get_args(annotation)))
    return annotation.__name__ if isinstance(annotation, type) else re.sub(r"\b\w+\.", "", str(annotation))
