"""Recompute a finished run from its manifest, in a temporary store and cache. The run's directory is only read."""

import logging
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tissuebench.datasets.errors import InputError, UnknownNameError
from tissuebench.datasets.sample import Sample
from tissuebench.harness.config.suite import Command, Suite, wrap_validation_errors
from tissuebench.harness.core.atomic_write import write_file
from tissuebench.harness.core.file_listing import list_files
from tissuebench.harness.inputs.method_grid import format_entry_name, instantiate_methods
from tissuebench.harness.inputs.plugins import PluginRegistry, load_plugins
from tissuebench.harness.inputs.provenance import (
    find_recorded_file,
    get_origins,
    load_origin,
    resolve_data_root,
    restore_perturbed_copy,
)
from tissuebench.harness.inputs.samples import build_samples
from tissuebench.harness.reproduce.comparison import Comparison
from tissuebench.harness.reproduce.selection import Selection
from tissuebench.harness.runner import execute_plan, prepare_plan
from tissuebench.harness.steps.command import EXECUTABLE_MODE, is_contained_path
from tissuebench.harness.storage.store import Store
from tissuebench.reports.schema import FileRecord

log = logging.getLogger("tissuebench")

# The settings that are copied from the manifest. It cannot choose an output directory or a cluster.
COPIED_SETTINGS = ("name", "budget", "split", "revealed", "show_label_free", "joint", "threads", "timeout", "memory")


@dataclass(frozen=True)
class _MethodSettings:
    params: dict[str, Any]
    configurations: list[dict[str, Any]]
    command: Command | None


def reproduce_run(selection: Selection, data_root: Path | None = None, progress: bool = True) -> Comparison:
    """Recompute the selected results, which executes the code that `selection.describe_stored_code()` lists.

    Args:
        selection: The results to recompute.
        data_root: A directory to search for data and parameter files that have moved.
        progress: Whether to show a progress bar.

    Returns:
        The comparison with the recorded results. Those whose data or method is unavailable are unverifiable.
    """
    plugins = load_plugins(selection.list_plugin_paths())
    samples, sample_errors = _load_samples(selection, resolve_data_root(data_root), plugins)
    if samples:
        names = ", ".join(sample.name for sample in samples if not sample.perturbation)
        log.info("The data of %s matches its recorded hash.", names)
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        methods, method_errors = _restore_methods(selection, plugins, data_root, directory)
        if not (samples and methods):
            return Comparison(selection, None, {}, method_errors, sample_errors)
        recorded_threads = {name: record["threads"] for name, record in selection.run.manifest["samples"].items()}
        plan = prepare_plan(_build_suite(selection, methods), samples, recorded_threads)
        # A configuration's name can contain a path, and depends on the defaults, but the order of a grid is fixed.
        recorded_names: dict[str, str] = {}
        for name in methods:
            configurations = [format_entry_name(method) for method in plan.methods if method.name == name]
            recorded_names.update(zip(configurations, selection.get_method_records(name), strict=False))
        store = Store(directory / "out", directory / "cache")
        with store.lock():
            reproduced_run = execute_plan(plan, store, progress)
            return Comparison(selection, reproduced_run, recorded_names, method_errors, sample_errors)


def _load_samples(
    selection: Selection, data_root: Path | None, plugins: PluginRegistry
) -> tuple[list[Sample], dict[str, str]]:
    """Return the selected samples that have their recorded content, and an error message for each of the others."""
    manifest = selection.run.manifest
    loaded_sources = []
    errors: dict[str, str] = {}
    for origin in selection.origins:
        try:
            loaded_sources.append(load_origin(origin, data_root, plugins.datasets))
        except InputError as error:
            for name in selection.sample_names:
                if origin in get_origins(manifest, [name]):
                    errors[name] = f"{errors.get(name, '')} {error}".strip()
    if manifest["suite"]["joint"] and errors:
        return [], errors
    samples = {
        sample.name: _restore_k_rule(sample, selection)
        for sample in build_samples(loaded_sources, manifest["suite"]["joint"])
        if sample.name in selection.sample_names
    }
    for name in selection.sample_names:
        if "perturbation" in manifest["samples"][name] and name not in errors:
            try:
                samples[name] = restore_perturbed_copy(manifest["samples"][name], samples)
            except InputError as error:
                errors[name] = str(error)
    return list(samples.values()), errors


def _restore_k_rule(sample: Sample, selection: Selection) -> Sample:
    """In earlier versions "auto" meant "calinski-harabasz". The migrated rows tell which rule a run used."""
    if not (selection.rows["k_rule"] == "method")[selection.rows["sample"] == sample.name].any():
        return sample
    return replace(sample, domains=tuple("calinski-harabasz" if k == "auto" else k for k in sample.domains))


def _restore_methods(
    selection: Selection, plugins: PluginRegistry, data_root: Path | None, directory: Path
) -> tuple[dict[str, _MethodSettings], dict[str, str]]:
    """Return the settings of the selected methods that can be instantiated, and an error message for the others."""
    methods = {}
    errors = {}
    for index, name in enumerate(selection.method_names):
        try:
            settings = _restore_method(selection, name, data_root, directory / f"command-{index}")
            instantiate_methods(_build_suite(selection, {name: settings}), plugins)
        except UnknownNameError as error:
            errors[name] = error.summary
        except InputError as error:
            errors[name] = str(error)
        else:
            methods[name] = settings
    return methods, errors


def _build_suite(selection: Selection, methods: dict[str, _MethodSettings]) -> Suite:
    manifest = selection.run.manifest
    settings = {name: manifest["suite"][name] for name in COPIED_SETTINGS} | {
        "data": [origin["source"] for origin in selection.origins],
        "methods": list(methods),
        "params": {name: method.params for name, method in methods.items()},
        "configurations": {name: method.configurations for name, method in methods.items() if method.configurations},
        "plugins": selection.list_plugin_paths(),
        "commands": {name: method.command for name, method in methods.items() if method.command},
        "batch_correction": manifest["suite"].get("batch_correction", False),  # earlier versions had none
        "seeds": selection.seed_count,
        "max_seeds": {name: count for name, count in manifest["suite"].get("max_seeds", {}).items() if name in methods},
        "device": "cpu" if manifest["device"] == "cpu" else "auto",
    }
    with wrap_validation_errors("The manifest's suite: "):
        return Suite.model_validate(settings)


def _restore_method(selection: Selection, method_name: str, data_root: Path | None, directory: Path) -> _MethodSettings:
    """Return a method's settings, with the current location of each of its files.

    A command's relative paths are linked into `directory`, next to copies of its stored files.
    """
    suite = selection.run.manifest["suite"]
    if method_name in suite["imported"]:
        raise InputError("Its domains were computed elsewhere.")
    file_records: dict[str, FileRecord] = {}
    for method_record in selection.get_method_records(method_name).values():
        file_records |= {method_record["params"][name]: record for name, record in method_record["files"].items()}
        file_records |= method_record.get("paths", {})
    locations = {text: find_recorded_file(record, data_root).absolute() for text, record in file_records.items()}

    command = selection.restore_commands().get(method_name)
    relative_paths = sorted((text for text in locations if is_contained_path(Path(text))), key=len)
    if command and relative_paths:
        if command.folder != selection.run.store.root:
            _copy_directory(command.folder, directory)
        for text in relative_paths:
            location = locations.pop(text)
            if not (directory / text).exists():
                (directory / text).parent.mkdir(parents=True, exist_ok=True)
                (directory / text).symlink_to(location)
        command = command.model_copy(update={"folder": directory})

    def relocate_value(value: Any) -> Any:
        return str(locations[value]) if isinstance(value, str) and value in locations else value

    params = {name: list(map(relocate_value, values)) for name, values in suite["params"].get(method_name, {}).items()}
    configurations = [
        {name: relocate_value(value) for name, value in configuration.items()}
        for configuration in suite.get("configurations", {}).get(method_name, [])
    ]
    return _MethodSettings(params, configurations, command)


def _copy_directory(source: Path, target: Path) -> None:
    for path in list_files(source):
        copy_path = target / path.relative_to(source)
        write_file(copy_path, path.read_bytes())
        copy_path.chmod(EXECUTABLE_MODE)
