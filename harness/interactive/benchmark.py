"""`tissuebench.run`: run a benchmark on `AnnData` objects, classes in memory, files and built-in methods."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from anndata import AnnData

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.source import parse_list
from tissuebench.harness.config.suite import Suite, wrap_in_list
from tissuebench.harness.config.suite_loader import load_suite
from tissuebench.harness.extend import metric
from tissuebench.harness.inputs.run_inputs import InMemoryInputs
from tissuebench.harness.interactive.benchmark_run import BenchmarkRun
from tissuebench.harness.interactive.fitting import split_method_object
from tissuebench.harness.runner import run_suite
from tissuebench.harness.storage import run as stored_run
from tissuebench.methods import registry
from tissuebench.methods.interface import Method

type DataEntry = AnnData | str | Path | Mapping[str, Any]
type MethodEntry = str | type[Method] | Method


def run(
    suite: str | Path | None = None,
    /,
    *,
    data: DataEntry | Sequence[DataEntry] | None = None,
    methods: MethodEntry | Sequence[MethodEntry] | None = None,
    metrics: Sequence[Callable[..., float]] = (),
    progress: bool = True,
    **settings: Any,
) -> BenchmarkRun:
    """Run a benchmark, and write its tables, report and MLflow runs to the output directory.

    Args:
        suite: The name of a built-in suite, or the path of a YAML file, whose settings the other arguments replace.
        data: The samples. Each is an `AnnData`, a path, a catalog name, or a dict with the keys of an entry of a
            suite's `data`, in which `adata` can take the place of `path`. An `AnnData` without a `name` is called
            "sample1", "sample2" and so on. A dict whose values are all `AnnData` objects gives samples by name.
        methods: Names, subclasses of `Method`, or instances, which also give parameter values. A class may be defined
            in a notebook. Editing it, or anything that it refers to, recomputes its results.
        metrics: Further metrics: functions of the scored spots' `labels` and `domains`.
        progress: Whether to show a progress bar.
        **settings: Other keys of a suite, such as `seeds`, `out`, `params`, `search`, `perturb` and `debug`.

    Returns:
        The finished run. A failed trial is a row of its `results`, and raises no exception.

    Raises:
        InputError: If the input is invalid, before any trial starts, or if the output cannot be written.
    """
    if isinstance(suite, Suite):
        settings = suite.model_dump(exclude_unset=True) | settings
        suite = None
    if not isinstance(suite, str | Path | None):
        raise InputError(f"The first argument is a suite's name or file, not a {type(suite).__name__}. Use `data=`.")
    in_memory = InMemoryInputs()
    for function in wrap_in_list(metrics):
        if not (callable(function) and getattr(function, "__name__", "").isidentifier()):
            raise InputError(f"{function!r} cannot be a metric. Give a function that is defined with `def`.")
        in_memory.extensions.append(metric(function))
    if data is not None:
        settings["data"] = _convert_data(data, in_memory)
    if methods is not None:
        settings |= _convert_methods(methods, settings.get("configurations", {}), in_memory)
    finished_run = run_suite(load_suite(suite, **settings), progress, in_memory)
    return BenchmarkRun(finished_run.store, finished_run.key)


def open_run(path: str | Path) -> BenchmarkRun:
    """Open the latest run of the output directory at `path`.

    Raises:
        InputError: If it holds no finished run, or the store is damaged or of a later format.
    """
    finished_run = stored_run.open_run(path)
    return BenchmarkRun(finished_run.store, finished_run.key)


def _convert_data(data: Any, in_memory: InMemoryInputs) -> list[Any]:
    """Return entries of a suite's `data`, and move each `AnnData` to `in_memory`."""
    if isinstance(data, Mapping) and "adata" not in data and any(isinstance(value, AnnData) for value in data.values()):
        data = [
            {"name": name, "adata" if isinstance(value, AnnData) else "path": value} for name, value in data.items()
        ]
    entries = []
    for number, entry in enumerate(wrap_in_list(data), start=1):
        if isinstance(entry, AnnData):
            entry = {"adata": entry}
        if isinstance(entry, Mapping) and "adata" in entry:
            entry = dict(entry)
            adata = entry.pop("adata")
            name = str(entry.get("name") or f"sample{number}")
            if not isinstance(adata, AnnData):
                raise InputError(f"`adata` of {name} is a {type(adata).__name__}, not an AnnData.")
            if name in in_memory.adata_by_name:
                raise InputError(f"The sample {name!r} is given twice. Give each a `name` of its own.")
            in_memory.adata_by_name[name] = adata
            entry |= {"name": name, "path": Path(name)}
        entries.append(entry)
    return entries


def _convert_methods(methods: Any, configurations: dict[str, Any], in_memory: InMemoryInputs) -> dict[str, Any]:
    """Return a suite's `methods` and `configurations`, and move each class that is not built in to `in_memory`."""
    names = []
    configurations = dict(configurations)
    for method in parse_list(methods):
        if isinstance(method, str):
            names.append(method)
            continue
        method_class, parameters = split_method_object(method)
        name = method_class.name
        names.append(name)
        if name not in registry.METHODS or registry.get_method_class(name) is not method_class:
            in_memory.extensions.append(method_class)
        if isinstance(method, Method):
            configurations[name] = [*configurations.get(name, []), parameters]
    if not names:
        raise InputError("`methods` is empty. Name at least one method, or omit it to run all.")
    return {"methods": names, "configurations": configurations}
