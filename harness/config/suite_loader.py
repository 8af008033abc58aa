"""Build a `Suite` from a YAML file, sample sheets and overrides."""

from pathlib import Path
from typing import Any

import yaml

from tissuebench.datasets.errors import InputError, make_unknown_name_error, wrap_read_errors
from tissuebench.datasets.source import Source, parse_list, resolve_source_path
from tissuebench.harness.config.suite import RelativePathString, Suite, wrap_in_list, wrap_validation_errors
from tissuebench.methods.registry import ALL_METHODS

BUILT_IN_DIRECTORY = Path(__file__).parents[1] / "suites"
PER_METHOD_KEYS = {"params", "configurations", "commands", "imported", "max_seeds"}
PATH_KEYS = {"samples", "data_root", "plugins", "imported", "out", "cache"}


def list_built_in_suites() -> dict[str, Path]:
    """Return the file of each built-in suite, by name."""
    return {path.stem: path for path in sorted(BUILT_IN_DIRECTORY.glob("*.yaml"))}


def load_suite(suite: str | Path | None = None, /, **overrides: Any) -> Suite:
    """Load a suite, and apply overrides.

    Args:
        suite: The name of a built-in suite, the path of a YAML file, or None to use only `overrides`.
        **overrides: Fields of `Suite`, which replace the file's. `params`, `commands` and `imported` are merged by
            method instead. `samples` names sample sheets, whose rows are appended to `data`. Overriding either `data`
            or `samples` replaces both.

    Returns:
        The validated suite. Relative paths from a file are resolved against that file's directory.

    Raises:
        InputError: If a file is unreadable, or a setting is unknown or invalid.
    """
    settings: dict[str, Any] = {}
    if suite is not None:
        path = list_built_in_suites().get(str(suite), Path(suite).expanduser())
        if not path.is_file():
            raise make_unknown_name_error("suite or suite file", str(suite), list_built_in_suites())
        settings = {"name": path.stem, **_read_suite_file(path)}
    overrides["data"] = _collect_sources(overrides if overrides.keys() & {"data", "samples"} else settings)
    if not overrides["data"] and settings.keys() <= Suite.model_fields.keys():
        raise InputError("There is no data to run on. Name a suite, such as 'quick', or give --data or --samples.")
    settings.pop("samples", None)
    overrides.pop("samples", None)
    with wrap_validation_errors(f"{suite}: " if suite else ""):
        return Suite.model_validate(settings | overrides | _merge_per_method_settings(settings, overrides))


def _collect_sources(settings: dict[str, Any]) -> list[Any]:
    sources = list(wrap_in_list(settings.get("data", [])))
    for sheet in wrap_in_list(settings.get("samples", [])):
        sources += _read_sheet_sources(Path(str(sheet)).expanduser())
    return sources


def _merge_per_method_settings(settings: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Merge the `PER_METHOD_KEYS`. If `overrides` selects methods, the file's entries for other methods are dropped."""
    selected_methods = parse_list(overrides.get("methods") or [])
    if ALL_METHODS in selected_methods:
        selected_methods = []
    merged_settings = {}
    for key in settings.keys() & PER_METHOD_KEYS:
        file_entries = settings[key]
        override_entries = overrides.get(key, {})
        if not (isinstance(file_entries, dict) and isinstance(override_entries, dict)):
            continue  # validation reports the type
        entries = {name: entry for name, entry in file_entries.items() if name in (selected_methods or file_entries)}
        for name, entry in override_entries.items():
            is_mergeable = isinstance(entries.get(name), dict) and isinstance(entry, dict)
            entries[name] = entries[name] | entry if is_mergeable else entry
        merged_settings[key] = entries
    return merged_settings


class _TextLoader(yaml.BaseLoader):
    """Reads every value as text, so that a sample named `010` or `no` keeps its name, and rejects duplicate keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key, _ in node.value:
            if key.value in keys:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            keys.add(key.value)
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value not in ("", "~", "null")}


def _read_suite_file(path: Path) -> dict[str, Any]:
    with wrap_read_errors(path):
        try:
            settings = yaml.load(path.read_bytes(), _TextLoader)
        except yaml.MarkedYAMLError as error:
            line_number = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(f"{path}, line {line_number}: {error.problem}. Correct the YAML there.") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} is not a suite: it should hold settings such as 'data:' and 'methods:'.")
    return _resolve_relative_paths(settings, path.parent)


def _read_sheet_sources(path: Path) -> list[Source]:
    from tissuebench.datasets.tables.sample_sheet import read_sample_sheet  # pandas is slow to import

    sources = []
    for line_number, row in read_sample_sheet(path):
        with wrap_validation_errors(f"{path}, line {line_number}: "):
            sources.append(Source.model_validate(_resolve_relative_paths(row, path.parent, "data")))
    return sources


def _resolve_relative_paths(value: Any, directory: Path, key: str = "") -> Any:
    """Return `value`, the setting under `key`, with each relative path in it resolved against `directory`."""
    if isinstance(value, list):
        return [_resolve_relative_paths(element, directory, key) for element in value]
    if key == "data":
        entry = _resolve_relative_paths(value, directory) if isinstance(value, dict) else {"path": value}
        return resolve_source_path(entry, directory)
    if isinstance(value, dict):
        return _resolve_mapping_paths(value, directory, key)
    if not isinstance(value, str):
        return value
    if key in ("params", "configurations"):
        parameter = RelativePathString(value)
        parameter.base_directory = directory
        return parameter
    if key in PATH_KEYS:
        return str(directory / Path(value).expanduser())
    # These two may instead name a column, or a file in each sample's own directory.
    if key in ("labels", "image") and any((directory / name).is_file() for name in (value, value.rpartition(":")[0])):
        return str(directory.absolute() / value)
    return value


def _resolve_mapping_paths(mapping: dict[str, Any], directory: Path, key: str) -> dict[str, Any]:
    if key == "select":  # its keys are the user's column names
        return mapping
    if key == "commands":
        commands = {name: entry if isinstance(entry, dict) else {"run": entry} for name, entry in mapping.items()}
        return {name: entry | {"folder": directory / str(entry.get("folder", ""))} for name, entry in commands.items()}
    return {
        name: _resolve_relative_paths(element, directory, key if key in PER_METHOD_KEYS else name)
        for name, element in mapping.items()
    }
