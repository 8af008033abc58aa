"""Load everything that a suite refers to, so that planning needs no further input."""

import logging
from dataclasses import dataclass, field
from typing import Any

from anndata import AnnData

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.sample import Sample
from tissuebench.harness.config.suite import Suite
from tissuebench.harness.core.source_hash import SourceHasher
from tissuebench.harness.inputs.imported_method import ImportedMethod
from tissuebench.harness.inputs.method_grid import MethodGrid, build_method_grids, select_unlabelled_grids
from tissuebench.harness.inputs.perturbed_samples import add_perturbed_copies
from tissuebench.harness.inputs.plugins import PluginSource, get_entry_points, load_plugins
from tissuebench.harness.inputs.provenance import describe_origin
from tissuebench.harness.inputs.samples import build_samples, load_sources
from tissuebench.harness.inputs.tuning_split import TuningSplit, build_tuning_split
from tissuebench.harness.steps.score import Metrics
from tissuebench.methods.interface import Method
from tissuebench.reports.schema import Origin

log = logging.getLogger("tissuebench")


@dataclass(frozen=True)
class PluginBundle:
    """A plug-in file, with the helper modules that it imports from its directory.

    Attributes:
        source: The plug-in file.
        extension_names: The names of its methods, metrics and data sets.
        modules: The module names of the plug-in and of its helpers.
        helper_files: The content of the helpers, by path relative to the plug-in's directory.
    """

    source: PluginSource
    extension_names: list[str]
    modules: frozenset[str]
    helper_files: dict[str, bytes]


@dataclass(frozen=True)
class InMemoryInputs:
    """Python objects that a suite refers to by name.

    Attributes:
        adata_by_name: The data of the entries of the suite's `data` that have these names.
        extensions: Subclasses of `Method`, and `@metric` functions.
    """

    adata_by_name: dict[str, AnnData] = field(default_factory=dict)
    extensions: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class RunInputs:
    """The loaded inputs of a suite.

    Attributes:
        grids: The configurations of each method, by name.
        methods: All configurations to run: the grids' candidates, and the default of each method that is tuned.
        samples: The samples, each with its values of K, followed by their perturbed copies.
        tuning_split: The samples that choose parameters, if any do.
        origins: The manifest's records of the samples' sources.
        plugins: The plug-in files.
        plugin_metrics: The `@metric` functions, by name.
        hasher: Follows imports into the installed plug-in packages too.
    """

    grids: dict[str, MethodGrid]
    methods: list[Method]
    samples: list[Sample]
    tuning_split: TuningSplit | None
    origins: list[Origin]
    plugins: list[PluginBundle]
    plugin_metrics: Metrics
    hasher: SourceHasher


def load_inputs(
    suite: Suite, samples: list[Sample] | None = None, in_memory: InMemoryInputs | None = None
) -> RunInputs:
    """Import a suite's plug-ins, instantiate its methods, and read its data and imported domains.

    Args:
        suite: The suite.
        samples: Used instead of the suite's `data`, to reproduce a run. The result then has no origins and no split.
        in_memory: The objects that `tissuebench.run` was given.

    Raises:
        InputError: If any of those is invalid.
    """
    in_memory = in_memory or InMemoryInputs()
    hasher = SourceHasher(entry_point.module.partition(".")[0] for entry_point in get_entry_points())
    registry = load_plugins(suite.plugins)
    for extension in in_memory.extensions:
        registry.register(extension, extension.__qualname__)
    plugins = [_bundle_plugin(source, names, hasher) for source, names in registry.names_by_source.items()]
    grids = build_method_grids(suite, registry)
    loaded_sources = []
    tuning_split = None
    if not samples:
        loaded_sources = load_sources(suite, registry.datasets, in_memory.adata_by_name)
        samples = build_samples(loaded_sources, suite.joint)
        tuning_split = build_tuning_split(suite, samples)
    if not suite.methods and all(sample.labels is None for sample in samples):
        grids = select_unlabelled_grids(suite, grids)
        log.info("No sample has labels, so the default methods are %s. '--methods all' runs all.", ", ".join(grids))
    if tuning_split and not any(grid.is_swept for grid in grids.values()):
        raise InputError(
            "The samples are split for tuning, but no method has several configurations. Add --search N, or several "
            "values as in --set METHOD.PARAM=A,B."
        )
    methods = []
    for grid in grids.values():
        if tuning_split and grid.default and grid.default not in grid.candidates:
            methods.append(grid.default)
        methods += grid.candidates
    for method in methods:
        if isinstance(method, ImportedMethod):
            method.load_domains(samples, suite.seeds)
    samples = add_perturbed_copies(samples, suite.perturb, suite.seeds)
    origins = [describe_origin(loaded) for loaded in loaded_sources]
    return RunInputs(grids, methods, samples, tuning_split, origins, plugins, registry.metrics, hasher)


def _bundle_plugin(source: PluginSource, extension_names: list[str], hasher: SourceHasher) -> PluginBundle:
    helper_paths = source.find_helpers(hasher.get_closure(source.module).source_files)
    helper_files = {path.as_posix(): (source.path.parent / path).read_bytes() for path in helper_paths.values()}
    return PluginBundle(source, extension_names, frozenset([source.module, *helper_paths]), helper_files)
