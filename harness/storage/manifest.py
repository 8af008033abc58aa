"""Build the manifest: everything that is needed to repeat a run."""

from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from tissuebench.datasets.cell_types import find_cell_types
from tissuebench.datasets.sample import Sample
from tissuebench.datasets.source import ReaderOptions
from tissuebench.harness.core.environment import describe_environment
from tissuebench.harness.core.hashing import compute_hash, hash_tissue
from tissuebench.harness.inputs.command_method import CommandMethod
from tissuebench.harness.inputs.method_grid import (
    format_entry_name,
    get_changed_parameters,
    get_parameters,
    remove_duplicates,
)
from tissuebench.harness.inputs.provenance import describe_file
from tissuebench.harness.inputs.run_inputs import PluginBundle
from tissuebench.harness.planning.plan import Plan
from tissuebench.harness.storage.run_record import read_k_evidence
from tissuebench.harness.storage.store import STORE_FORMAT, Store
from tissuebench.methods.blocks.clustering.subsample import CLUSTERING_MAX_SPOTS
from tissuebench.methods.blocks.image import weights
from tissuebench.methods.interface import Method
from tissuebench.reports.schema import Manifest, MethodRecord, PerturbationRecord, PluginRecord, SampleRecord


def build_manifest(plan: Plan, store: Store) -> Manifest:
    """Return the manifest of `plan`, and write the spot tables and code files that it refers to into `store`."""
    return {
        "format": STORE_FORMAT,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "suite": _describe_suite(plan),
        "origins": plan.origins,
        "samples": {sample.name: _describe_sample(plan, sample, store) for sample in plan.samples},
        "methods": {format_entry_name(method): _describe_method(plan, method, store) for method in plan.methods},
        "plugins": [_describe_plugin(plugin, store) for plugin in plan.plugins],
        "pretrained_weights": weights.PRETRAINED_WEIGHTS if weights.__name__ in plan.code.source_modules else {},
        "measures": plan.metric_columns,
        "device": plan.device.name,
        **describe_environment(plan.device.gpu_names),
    }


def _describe_suite(plan: Plan) -> dict[str, Any]:
    suite = plan.suite
    # Unset reader options are omitted, so that they do not override the catalog's when the run is repeated.
    settings = suite.model_dump(mode="json", exclude=ReaderOptions.model_fields.keys() - suite.model_fields_set)
    settings["methods"] = list(dict.fromkeys(method.name for method in plan.methods))
    sources = (source.with_defaults(suite) for source in suite.data)
    settings["data"] = [source.model_dump(mode="json", include=source.model_fields_set) for source in sources]
    for name in settings["methods"]:
        methods = [method for method in plan.methods if method.name == name]
        combinations = [_serialize_parameters(method) for method in methods]
        grid = settings["params"].get(name, {})
        if name in suite.configurations or (plan.grids[name].is_swept and (suite.search or plan.tuning_split)):
            # These configurations are not the product of lists, so each is recorded.
            names = dict.fromkeys([*grid, *(key for method in methods for key in get_changed_parameters(method))])
            settings["configurations"][name] = [{key: values[key] for key in names} for values in combinations]
            settings["params"].pop(name, None)
            continue
        for parameter in grid:
            grid[parameter] = remove_duplicates([values[parameter] for values in combinations])
    for name, command in suite.commands.items():
        settings["commands"][name]["folder"] = str(command.folder.expanduser().absolute())
    return settings


def _describe_sample(plan: Plan, sample: Sample, store: Store) -> SampleRecord:
    tissue = sample.tissue
    cell_types = find_cell_types(sample)
    record: SampleRecord = {
        "data_hash": hash_tissue(tissue),
        "spots_key": store.write_spot_table(sample.to_spot_table()),
        "spots": tissue.n_spots,
        "clustered_spots": min(tissue.n_spots, CLUSTERING_MAX_SPOTS),
        "genes": len(tissue.genes),
        "values": tissue.values,
        "has_image": bool(tissue.images),
        "platform": sample.platform,
        "dataset_inferred": sample.is_dataset_inferred,
        "domains": list(sample.domains),
        "label_kind": sample.label_kind,
        "condition": sample.condition,
        "sections": [
            {"name": name, "source": section.source, "donor": section.donor, "condition": section.condition}
            for name, section in zip(sample.section_names, sample.list_section_metadata(), strict=True)
        ],
        "cell_types_hash": "" if cell_types is None else compute_hash(list(cell_types.categories), cell_types.codes),
        "simulated": sample.simulated,
        "threads": plan.threads[sample.name],
        "notes": sample.notes,
        "k_evidence": read_k_evidence(plan, sample, store),
    }
    if sample.perturbation:
        record["perturbation"] = cast(PerturbationRecord, asdict(sample.perturbation))
    if sample.skipped_perturbations:
        record["skipped_perturbations"] = list(sample.skipped_perturbations)
    return record


def _describe_method(plan: Plan, method: Method, store: Store) -> MethodRecord:
    parameters = get_parameters(method)
    paths = {name: value for name, value in parameters.items() if isinstance(value, Path) and value.exists()}
    record: MethodRecord = {
        "name": method.name,
        "kind": method.kind,
        "citation": method.citation,
        "params": _serialize_parameters(method),
        "files": {name: describe_file(path) for name, path in paths.items()},
        "clustering": method.clustering,
        "refinement": method.refinement,
        "code_hash": plan.code.method_hashes[method.name],
    }
    if isinstance(method, CommandMethod):
        record["code_key"] = store.write_code(method.files.value)
        record["versions"] = method.versions.splitlines()
        record["paths"] = {text: describe_file(path) for text, path in method.find_paths(parameters).items()}
    return record


def _describe_plugin(plugin: PluginBundle, store: Store) -> PluginRecord:
    file_name = plugin.source.path.name
    code_key = store.write_code({file_name: plugin.source.code} | plugin.helper_files)
    return {"file": file_name, "offers": plugin.extension_names, "code_key": code_key}


def _serialize_parameters(method: Method) -> dict[str, Any]:
    return {name: str(value) if isinstance(value, Path) else value for name, value in get_parameters(method).items()}
