"""Record the data that a run read, and find it again by its content hash."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.loading import load_sample
from tissuebench.datasets.perturbations import perturb_sample
from tissuebench.datasets.readers import SAMPLE_FILE_SUFFIXES, get_sample_name
from tissuebench.datasets.sample import Perturbation, Sample
from tissuebench.datasets.source import Source
from tissuebench.harness.core.file_listing import list_files, walk_directory
from tissuebench.harness.core.hashing import compute_hash, hash_tissue
from tissuebench.harness.inputs.samples import LoadedSource, PluginDatasets, build_samples, list_pending_sources
from tissuebench.reports.schema import FileRecord, Manifest, Origin, SampleRecord


def describe_origin(loaded: LoadedSource) -> Origin:
    """Return the manifest's record of a source, with absolute paths."""
    source = loaded.source
    sample = loaded.sample
    settings = source.model_dump(mode="json", include=source.model_fields_set)
    if source.path:
        path = source.path.expanduser()
        settings["path"] = str(path if loaded.in_memory else path.absolute())
        settings["name"] = source.name or source.file_prefix or get_sample_name(path)
    if source.data_root:
        settings["data_root"] = str(source.data_root.expanduser().absolute())
    sidecar_files = {"labels": sample.files.label_file, "image": sample.files.image_file}
    return {
        "name": sample.name,
        "sections": list(sample.section_names),
        "source": settings,
        "in_memory": loaded.in_memory,
        "hash": _hash_sample(sample),
        "files": {
            setting: describe_file(path) for setting, path in sidecar_files.items() if path and settings.get(setting)
        },
    }


def describe_file(path: Path) -> FileRecord:
    """Return the manifest's record of the file or directory at `path`."""
    return {"path": str(path.absolute()), "bytes": _get_size(path), "hash": compute_hash(path)}


def find_recorded_file(record: FileRecord, data_root: Path | None) -> Path:
    """Return a file or directory with the content of `record`: under `data_root`, or else at the recorded path.

    Raises:
        InputError: If there is none.
    """
    for path in [*_iter_paths(data_root), Path(record["path"])]:
        with suppress(InputError):  # unreadable, or a directory of too many files
            if path.exists() and _get_size(path) == record["bytes"] and compute_hash(path) == record["hash"]:
                return path
    state = "has changed since the run" if Path(record["path"]).exists() else "is missing"
    raise InputError(f"{record['path']} {state}. Give a directory that holds the original as --data-root.")


def load_recorded_samples(
    manifest: Manifest, data_root: str | Path | None = None, sample_names: Collection[str] | None = None
) -> dict[str, Sample]:
    """Read a run's samples again, without running any plug-in.

    Args:
        manifest: The run's manifest.
        data_root: A directory to search for data that has moved.
        sample_names: Read only the origins of these samples. By default, all are read.

    Returns:
        Every sample of those origins, and the perturbed copies among `sample_names`, by name.

    Raises:
        InputError: If the data of an origin is missing or has changed.
    """
    origins = get_origins(manifest, sample_names or manifest["samples"])
    loaded_sources = [load_origin(origin, data_root) for origin in origins]
    samples = {sample.name: sample for sample in build_samples(loaded_sources, manifest["suite"]["joint"])}
    for name in sample_names or ():
        if "perturbation" in manifest["samples"][name]:
            samples[name] = restore_perturbed_copy(manifest["samples"][name], samples)
    return samples


def restore_perturbed_copy(record: SampleRecord, samples: Mapping[str, Sample]) -> Sample:
    """Derive the perturbed copy that `record` describes from its original, which is among `samples`.

    Raises:
        InputError: If the copy does not have the recorded hash.
    """
    perturbation = Perturbation(**record["perturbation"])
    copy = perturb_sample(samples[perturbation.original], perturbation)
    if hash_tissue(copy.tissue) != record["data_hash"]:
        raise InputError(
            f"{copy.name} differs from the copy that the run drew. Install the manifest's versions of tissuebench and "
            "NumPy."
        )
    return copy


def get_origins(manifest: Manifest, sample_names: Collection[str]) -> list[Origin]:
    """Return the origins in `manifest` that the samples named `sample_names` were built from."""
    if manifest["suite"]["joint"]:
        return manifest["origins"]
    records = (manifest["samples"][name] for name in sample_names)
    names = {*sample_names, *(record["perturbation"]["original"] for record in records if "perturbation" in record)}
    return [origin for origin in manifest["origins"] if names.intersection(_list_sample_names(origin))]


def resolve_data_root(data_root: str | Path | None) -> Path | None:
    """Return `data_root` as an absolute path.

    Raises:
        InputError: If it does not exist.
    """
    root = Path(data_root).expanduser().absolute() if data_root else None
    if root and not root.exists():
        raise InputError(f"{root} does not exist. Check --data-root.")
    return root


def load_origin(
    origin: Origin, data_root: str | Path | None, plugin_datasets: PluginDatasets | None = None
) -> LoadedSource:
    """Read the data that has the content hash of `origin`.

    Args:
        origin: The manifest's record.
        data_root: Searched first, whatever the data's name there. With it, nothing is downloaded.
        plugin_datasets: The `@dataset` functions, for in-memory data.

    Returns:
        The source, with the recorded names of the sample and its sections.

    Raises:
        InputError: If no data has that hash. The message says that the data has changed only if a sample with the
            recorded path or name could be read.
    """
    root = resolve_data_root(data_root)
    name = origin["name"]
    settings = dict(origin["source"])
    for setting, record in origin["files"].items():
        _, separator, column = settings[setting].rpartition(Path(record["path"]).name + ":")
        settings[setting] = str(find_recorded_file(record, root)) + (f":{column}" if separator else "")
    source = Source.model_validate(settings)
    is_from_plugin = origin["in_memory"] and name.partition("/")[0] in (plugin_datasets or {})

    def iter_candidates() -> Iterator[tuple[Sample, bool]]:
        """Yield samples, each with whether it has the recorded path or name."""
        if plugin_datasets and is_from_plugin:
            yield from ((pending.load().sample, True) for pending in list_pending_sources([source], plugin_datasets))
            return
        if root and not source.simulate:
            yield from _iter_readable_samples(source, root, name)
        if not (origin["in_memory"] or (root and source.catalog)):
            yield load_sample(source), True

    has_changed = False
    cause = ""
    try:
        for sample, has_recorded_name in iter_candidates():
            if _hash_sample(sample) == origin["hash"]:
                return LoadedSource(source, replace(sample, name=name, section_names=tuple(origin["sections"])))
            has_changed |= has_recorded_name
    except InputError as error:
        cause = f" {error}"
    if has_changed:
        raise InputError(f"The data of {name} has changed since the run, in its values, positions, images or labels.")
    if origin["in_memory"] and not is_from_plugin:
        cause = (
            " It came from a plug-in or an AnnData; 'tissuebench inspect --save' or `write_h5ad` writes it to a file."
        )
    hint = f"Nothing under {root} has its content." if root else "--data-root finds data that has moved."
    raise InputError(f"The data of {name} is missing.{cause} {hint}")


def _get_size(path: Path) -> int:
    return sum(file_path.stat().st_size for file_path in list_files(path))


def _list_sample_names(origin: Origin) -> list[str]:
    if len(origin["sections"]) == 1:
        return [origin["name"]]
    return [f"{origin['name']}/{section}" for section in origin["sections"]]


def _hash_sample(sample: Sample) -> str:
    labels = None if sample.labels is None else [np.asarray(sample.labels.categories), sample.labels.codes]
    return compute_hash(hash_tissue(sample.tissue), sample.spots, labels)


def _iter_readable_samples(source: Source, root: Path, name: str) -> Iterator[tuple[Sample, bool]]:
    """Yield each sample under `root`, in order of its name's similarity to `name`, with whether it has that name."""

    def has_name(path: Path) -> bool:
        return get_sample_name(path) == name.rpartition("/")[2]

    def get_sort_key(path: Path) -> tuple[bool, float]:
        similarity = SequenceMatcher(None, f"{path.parent.name}/{get_sample_name(path)}", name).ratio()
        return not has_name(path), -similarity

    paths = [path for path in _iter_paths(root) if path.is_dir() or path.name.lower().endswith(SAMPLE_FILE_SUFFIXES)]
    for path in sorted(paths, key=get_sort_key):
        with suppress(InputError):
            yield load_sample(source, data=path), has_name(path)


def _iter_paths(root: Path | None) -> Iterator[Path]:
    """Yield `root` and the files and directories under it, without entering hidden directories or Zarr stores."""
    if root is None:
        return
    if root.is_file():
        yield root
    for directory, subdirectories, file_names in walk_directory(root):
        is_zarr = directory.resolve().suffix == ".zarr"
        subdirectories[:] = [name for name in subdirectories if not (is_zarr or name.startswith("."))]
        yield directory
        yield from (directory / name for name in file_names)
