"""Load and validate the samples of a suite, before any trial starts."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from anndata import AnnData

from tissuebench.datasets.catalog.resolve import expand_sources
from tissuebench.datasets.concatenation import concatenate_samples
from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.grouping import infer_datasets
from tissuebench.datasets.loading import load_sample
from tissuebench.datasets.sample import Sample
from tissuebench.datasets.source import K, Source
from tissuebench.harness.config.suite import Suite, wrap_validation_errors
from tissuebench.harness.inputs.plugins import wrap_plugin_errors

MIN_SPOTS = 10

PluginDatasets = Mapping[str, Callable[[], Any]]


@dataclass(frozen=True)
class LoadedSource:
    """A source and its sample, with all its sections. The `source.path` of in-memory data is only a name."""

    source: Source
    sample: Sample
    in_memory: bool = False


@dataclass(frozen=True)
class PendingSource:
    """A source that has not been read. `adata` is its data if that is already in memory."""

    source: Source
    adata: AnnData | None

    def load(self) -> LoadedSource:
        """Read the sample."""
        return LoadedSource(self.source, load_sample(self.source, data=self.adata), self.adata is not None)


def load_sources(
    suite: Suite, plugin_datasets: PluginDatasets, adata_by_name: Mapping[str, AnnData] | None = None
) -> list[LoadedSource]:
    """Read all data of a suite.

    Args:
        suite: Its reader options are the defaults of each entry of its `data`.
        plugin_datasets: The `@dataset` functions, by name.
        adata_by_name: The data of the entries of `data` that have these names.

    Returns:
        An element for each file, directory or catalog sample, with unique sample names.

    Raises:
        InputError: If a source is unreadable, two have the same name, or several use one label file or image.
    """
    sources = (source.with_defaults(suite) for source in suite.data)
    pending_sources = list_pending_sources(sources, plugin_datasets, adata_by_name)
    loaded_sources = _disambiguate_names([pending.load() for pending in pending_sources])
    _check_sidecar_files([loaded.sample for loaded in loaded_sources])
    return loaded_sources


def build_samples(loaded_sources: list[LoadedSource], joint: bool) -> list[Sample]:
    """Return a sample for each section, or with `joint` one sample of all sections. Each has its `domains` set.

    Raises:
        InputError: If a sample has too few spots, or too few for a requested K.
    """
    samples = infer_datasets([loaded.sample for loaded in loaded_sources])
    if joint:
        return [resolve_k(concatenate_samples(samples))]
    return [resolve_k(section) for sample in samples for section in sample.split_by_section()]


def list_pending_sources(
    sources: Iterable[Source], plugin_datasets: PluginDatasets, adata_by_name: Mapping[str, AnnData] | None = None
) -> list[PendingSource]:
    """Expand each data set and multi-sample directory among `sources` into its samples, without reading any file.

    The other arguments are those of `load_sources`.

    Raises:
        InputError: If a name or a path does not exist, or one of `plugin_datasets` fails.
    """
    pending_sources: list[PendingSource] = []
    for source in sources:
        if adata_by_name and source.name and source.name in adata_by_name:
            pending_sources.append(PendingSource(source, adata_by_name[source.name]))
        else:
            pending_sources += _expand_plugin_dataset(source, plugin_datasets)
    in_memory = {pending.source.name: pending.adata for pending in pending_sources if pending.adata is not None}
    expanded_sources = expand_sources([pending.source for pending in pending_sources], in_memory=in_memory)
    return [PendingSource(source, in_memory.get(source.name)) for source in expanded_sources]


def _expand_plugin_dataset(source: Source, plugin_datasets: PluginDatasets) -> Iterator[PendingSource]:
    """Yield the samples of a plug-in's DATASET or DATASET/SAMPLE, and any other source unchanged."""
    name_parts = source.catalog.split("/") if source.catalog else []
    if source.path and not source.path.expanduser().exists():
        name_parts = list(source.path.parts[-2 if source.path.parent.name in plugin_datasets else -1 :])
    if not name_parts or name_parts[0] not in plugin_datasets:
        yield PendingSource(source, None)
        return
    dataset = name_parts[0]
    with wrap_plugin_errors(f"The data set {dataset} does not load."):
        data = plugin_datasets[dataset]()
    entries = (
        {f"{dataset}/{name}": entry for name, entry in data.items()} if isinstance(data, dict) else {dataset: data}
    )
    if len(name_parts) > 1:
        requested = "/".join(name_parts)
        if requested not in entries:
            raise make_unknown_name_error("sample", requested, entries)
        entries = {requested: entries[requested]}
    overrides = source.model_dump(exclude_unset=True, exclude={"path", "catalog", "name"})
    for name, entry in entries.items():
        if not isinstance(entry, AnnData | dict | str | Path):
            raise InputError(f"The data set {dataset} returns a {type(entry).__name__}, not an AnnData or a path.")
        adata = entry if isinstance(entry, AnnData) else None
        settings = entry if isinstance(entry, dict) else {"path": entry if adata is None else Path(name)}
        with wrap_validation_errors(f"The data set {name}: "):
            sample_source = Source.model_validate({"name": name, "dataset": dataset} | settings | overrides)
        yield PendingSource(sample_source, adata)


def _check_sidecar_files(samples: list[Sample]) -> None:
    """Reject a label file or an image that several samples use, unless each sample has its own rows of the file.

    Slides share barcodes and coordinates, so one slide's file would join another slide without an error.
    """
    rows_by_file: dict[tuple[str, Path], dict[tuple[Path | None, str], str | None]] = {}
    for files in (sample.files for sample in samples):
        sample_id = (files.path, files.file_prefix)
        if files.label_file:
            rows_by_file.setdefault(("labels", files.label_file), {})[sample_id] = files.label_file_rows
        if files.image_file:
            rows_by_file.setdefault(("image", files.image_file), {})[sample_id] = None
    for (setting, path), rows_by_sample in rows_by_file.items():
        if len(rows_by_sample) > max(1, len(set(rows_by_sample.values()) - {None})):
            raise InputError(
                f"{path} would be the {setting} of {len(rows_by_sample)} samples. Keep such a file in each sample's "
                f"directory, or give each sample its own `{setting}` in a sample sheet."
            )


def _disambiguate_names(loaded_sources: list[LoadedSource]) -> list[LoadedSource]:
    """Prefix the parent directory's name to each sample name that several paths have."""
    name_counts = Counter(loaded.sample.name for loaded in loaded_sources)
    renamed_sources = []
    for loaded in loaded_sources:
        sample = loaded.sample
        if name_counts[sample.name] > 1 and loaded.source.path and not loaded.source.name:
            path = sample.files.path or loaded.source.path
            parent_names = [name for name in path.absolute().parent.parts if name != sample.name]
            sample = replace(sample, name=f"{parent_names[-1]}/{sample.name}")
        renamed_sources.append(replace(loaded, sample=sample))
    for name, count in Counter(loaded.sample.name for loaded in renamed_sources).items():
        if count > 1:
            raise InputError(f"The sample {name!r} is given {count} times. Give it once, or give each a `name`.")
    return renamed_sources


def resolve_k(sample: Sample) -> Sample:
    """Default `sample.domains` to the number of annotated classes, or else to "auto".

    Raises:
        InputError: If the sample has too few spots, or too few for a requested K.
    """
    class_count = 0 if sample.labels is None else len(sample.labels.categories)
    default_k: K = class_count if class_count >= 2 else "auto"
    k_values = tuple(dict.fromkeys(sample.domains or [default_k]))
    spot_count = sample.tissue.n_spots
    if spot_count < MIN_SPOTS:
        raise InputError(f"{sample.name} has {spot_count} spots, and a sample needs at least {MIN_SPOTS}.")
    for k in k_values:
        if isinstance(k, int) and k > spot_count / 2:
            raise InputError(f"{sample.name} has {spot_count} spots, too few for {k} domains. Check K and --labels.")
    return replace(sample, domains=k_values)
