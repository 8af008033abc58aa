"""Export a run's domains and embeddings: an `.h5ad` for each sample, and files for viewers for each section."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import anndata
import pandas as pd

from tissuebench.datasets import keys
from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.metadata_tables import set_column, set_section_column
from tissuebench.datasets.sample import Sample
from tissuebench.datasets.section_metadata import SectionMetadata
from tissuebench.datasets.tissue import iter_group_indices
from tissuebench.harness.core.atomic_write import write_atomically
from tissuebench.harness.outputs.denoised_layer import check_layer_size, compute_denoised_layer
from tissuebench.harness.outputs.domain_names import read_domain_names
from tissuebench.harness.outputs.inventory import Inventory
from tissuebench.harness.outputs.merge import MergedRuns
from tissuebench.harness.outputs.sample_loader import SampleLoader
from tissuebench.harness.outputs.viewer_files import SectionPaths, write_viewer_files
from tissuebench.harness.steps.correction import CORRECTION_LABEL
from tissuebench.harness.storage.run import Run
from tissuebench.reports.file_names import NameAllocator
from tissuebench.reports.schema import SectionRecord
from tissuebench.reports.statistics.leaderboard import get_typical_result
from tissuebench.reports.statistics.originals import select_original_results

log = logging.getLogger("tissuebench")

SEED_GROUP_COLUMNS = ["entry", "k_requested", "split", "revealed"]  # a sample's results that differ only in the seed
RESERVED_COLUMNS = (keys.LABEL, keys.SECTION, keys.DONOR, keys.CONDITION, "Barcode", "spot")


@dataclass(frozen=True)
class _SampleExport:
    """What is exported for one sample.

    Attributes:
        results: The exported results, indexed by column name.
        main_column: The one that has outlines, Xenium groups and denoised values, which hold only one result.
        h5ad_path: The path of the `.h5ad` file.
        section_paths: The paths of each section's files.
    """

    results: pd.DataFrame
    main_column: str
    h5ad_path: Path
    section_paths: list[SectionPaths]


def export_run(
    run: Run,
    directory: Path,
    methods: Sequence[str] = (),
    all_seeds: bool = False,
    data_root: str | None = None,
    denoise: bool = False,
    perturbed: bool = False,
) -> Iterator[Path]:
    """Export the native results of a run.

    Args:
        run: The run.
        directory: The directory to write to.
        methods: The names of methods or entries. By default, all are exported.
        all_seeds: Whether to export every seed, and not only the typical one.
        data_root: A directory to search for data that has moved. Without the data, an `.h5ad` has no values or image.
        denoise: Whether to add a layer of denoised values.
        perturbed: Whether to export the perturbed copies too, each as a sample.

    Yields:
        The path of each file, once it is written.

    Raises:
        InputError: If a method is unknown, no trial succeeded, one of the files exists, or a sample cannot be denoised.
            Nothing is written then.
    """
    merged = MergedRuns([run])
    results = merged.results.query("status == 'ok' and clustering == 'native'")
    if not perturbed:
        results = select_original_results(results)
    for name in methods:
        if name not in {*results["method"], *results["entry"]}:
            raise make_unknown_name_error("method with a result:", name, results["method"].unique())
    if methods:
        results = results[results["method"].isin(methods) | results["entry"].isin(methods)]
    if results.empty:
        raise InputError(f"No trial in {run.output_directory} ended with domains, so there is nothing to export.")

    exports = _plan_exports(merged, results, directory, all_seeds)
    if denoise:
        for sample_name, export in exports.items():
            check_layer_size(sample_name, run.manifest["samples"][sample_name])
            if merged.read_embedding(export.results.loc[export.main_column, "result_id"]) is None:
                raise InputError(f"{export.main_column} has no embedding for --denoise. Choose another with --methods.")
    loader = SampleLoader(merged, data_root)
    for sample_name, export in exports.items():
        yield from _write_sample(merged, _load_sample(loader, sample_name), sample_name, export, denoise)


def _plan_exports(
    merged: MergedRuns, results: pd.DataFrame, directory: Path, all_seeds: bool
) -> dict[str, _SampleExport]:
    """Return the export of each sample, after checking that none of its paths exists."""
    settings = Inventory(merged.runs[0].output_directory).report_settings
    results = results.assign(
        is_named=[bool(read_domain_names(merged, result_id)) for result_id in results["result_id"]],
        is_analysed=results["result_id"].isin(settings.analysis_keys if settings else ()),
        is_method=results["kind"] != "control",
    )
    allocator = NameAllocator()
    exports = {}
    for sample_name, sample_results in results.groupby("sample", sort=False):
        exported = _select_exported_results(sample_results, all_seeds)
        priorities = list(exported.filter(["is_analysed", "is_named", "is_method", "ari", "coherence"]))
        main_column = exported.sort_values(priorities, ascending=False, kind="stable").index[0]
        sample_stem = allocator.allocate_name(sample_name)
        section_names = merged.read_spots(sample_name)["section"].cat.categories
        stems = [sample_stem]
        if len(section_names) > 1:
            stems = [allocator.allocate_name(f"{sample_name} {section}") for section in section_names]
        section_paths = [SectionPaths.build(directory, stem, main_column) for stem in stems]
        h5ad_path = directory / f"{sample_stem}.h5ad"
        for path in [h5ad_path, *(path for paths in section_paths for path in paths)]:
            if path.exists():
                raise InputError(f"{path} exists. Choose another --out, or remove it.")
        exports[sample_name] = _SampleExport(exported, main_column, h5ad_path, section_paths)
    return exports


def _select_exported_results(results: pd.DataFrame, all_seeds: bool) -> pd.DataFrame:
    """Return the exported results of one sample, indexed by unique column names that HDF5 and scanpy accept."""
    if not all_seeds:
        seed_groups = results.groupby(SEED_GROUP_COLUMNS, dropna=False, sort=False)
        results = results.loc[[_select_seed(rows).name for _, rows in seed_groups]]
    allocator = NameAllocator()
    for name in RESERVED_COLUMNS:
        allocator.allocate_name(name)
    has_several_k = results["k_requested"].nunique(dropna=False) > 1
    column_names = []
    for row in results.itertuples():
        parts = [row.entry.replace(CORRECTION_LABEL, "")]  # a script reads one name from joint and separate fits
        if has_several_k:
            parts.append(f"k{'auto' if pd.isna(row.k_requested) else row.k_requested}")
        if row.split:
            parts.append(f"{row.split} {row.revealed:.0%}")
        if all_seeds:
            parts.append(f"seed{row.seed}")
        column_names.append(allocator.allocate_name(" ".join(parts)))
    return results.set_axis(column_names)


def _select_seed(rows: pd.DataFrame) -> pd.Series:
    """Return the typical seed, unless only another seed has named domains."""
    median_row = get_typical_result(rows)
    return rows[rows["is_named"]].iloc[0] if rows["is_named"].any() and not median_row["is_named"] else median_row


def _load_sample(loader: SampleLoader, sample_name: str) -> Sample | None:
    try:
        return loader.load_sample(sample_name)
    except InputError as error:
        log.warning(
            "%s is written without its expression, image and own columns, and with outlines in the unit of its "
            "coordinates. %s",
            sample_name,
            error,
        )
        return None


def _write_sample(
    merged: MergedRuns, sample: Sample | None, sample_name: str, export: _SampleExport, denoise: bool
) -> Iterator[Path]:
    spots = merged.read_spots(sample_name)
    data = _build_anndata(sample, spots, merged.manifest["samples"][sample_name].get("sections", []))
    groups = _add_results(data, merged, export.results)
    if denoise and sample:
        embedding = data.obsm[f"X_{export.main_column}"]
        data.layers[f"{export.main_column}_denoised"] = compute_denoised_layer(sample.tissue.x, embedding)
    with write_atomically(export.h5ad_path) as partial_path:
        data.write_h5ad(partial_path)
    yield export.h5ad_path
    metadata = sample.list_section_metadata() if sample else [SectionMetadata()] * len(export.section_paths)
    sections = iter_group_indices(spots["section"].cat.codes.to_numpy())
    for indices, paths, section in zip(sections, export.section_paths, metadata, strict=True):
        yield from write_viewer_files(spots.iloc[indices], groups.iloc[indices], export.main_column, section, paths)


def _build_anndata(sample: Sample | None, spots: pd.DataFrame, sections: list[SectionRecord]) -> anndata.AnnData:
    identifiers = spots["spot"].astype(str)
    if identifiers.duplicated().any():
        identifiers = spots["section"].astype(str) + ":" + identifiers
    if sample:
        data = replace(sample, spots=identifiers.to_numpy()).to_anndata()
    else:
        data = anndata.AnnData(obs=spots.filter([keys.SECTION, keys.LABEL]).set_axis(identifiers.to_numpy()))
        data.obsm[keys.SPATIAL] = spots.filter(["x", "y", "z"]).to_numpy()
        section_indices = spots["section"].cat.codes.to_numpy()
        set_section_column(data.obs, keys.DONOR, [section["donor"] for section in sections], section_indices)
        set_section_column(data.obs, keys.CONDITION, [section["condition"] for section in sections], section_indices)
    set_column(data.obs, "spot", spots["spot"].to_numpy(object))
    return data


def _add_results(data: anndata.AnnData, merged: MergedRuns, results: pd.DataFrame) -> pd.DataFrame:
    """Add `results` to `data`, and return a categorical column for each with the domains as viewers show them."""
    groups = {}
    for column, result_id in results["result_id"].items():
        domains = merged.read_domains(result_id)
        names = read_domain_names(merged, result_id)
        indices = range(domains.max() + 1)
        groups[column] = pd.Categorical.from_codes(domains, [names.get(index, f"Domain {index}") for index in indices])
        categories = [names.get(index, str(index)) for index in indices]
        set_column(data.obs, column, pd.Categorical.from_codes(domains, categories))
        if names:
            set_column(data.obs, f"{column}_number", domains)
        for output_name, values in merged.read_outputs(result_id).items():
            set_column(data.obs, f"{column}_{output_name.replace('/', '_')}", values)
        if (roles := merged.read_roles(result_id)) is not None:
            set_column(data.obs, f"{column}_role", roles.array)
        if (embedding := merged.read_embedding(result_id)) is not None:
            data.obsm[f"X_{column}"] = embedding
    metadata = results.filter(["result_id", "entry", "params", "seed", "k_found", "ari"])
    data.uns["results"] = metadata.astype({"k_found": int})
    return pd.DataFrame(groups)
