"""Detect the format of a path, and dispatch to its reader. Each reader returns an `AnnData` that follows `keys`."""

import re
import warnings
from pathlib import Path
from typing import Any

from anndata import AnnData, OldFormatWarning

from tissuebench.datasets import limits
from tissuebench.datasets.compression import get_suffix
from tissuebench.datasets.errors import InputError, wrap_read_errors
from tissuebench.datasets.readers import anndata_loom, spaceranger, stereoseq, tabular, xenium_merscope
from tissuebench.datasets.readers.sample_files import COUNT_FILE_PATTERN, SampleFiles, list_entries, list_prefixes
from tissuebench.datasets.source import ReaderOptions

FORMAT_SUFFIXES = (".h5ad", ".loom", ".gef", ".gem")  # of files that hold a whole sample
SAMPLE_FILE_SUFFIXES = tuple(f"{suffix}{compression}" for suffix in FORMAT_SUFFIXES for compression in ("", ".gz"))


def read_path(path: Path, options: ReaderOptions) -> tuple[AnnData, str]:
    """Read one sample from a file or a directory in any supported format.

    Returns:
        The data, and the name of its format.

    Raises:
        InputError: The format is not recognised, the path holds several samples, or the data is invalid or too large.
    """
    with wrap_read_errors(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(Variable|Observation) names are not unique")
        warnings.filterwarnings("ignore", category=OldFormatWarning)
        data, format_name = _read_directory(path, options) if path.is_dir() else _read_file(path, options.bin_size)
    limits.check_size(path, data.n_obs, "spots")
    return data, format_name


def list_sample_directories(path: Path) -> list[Path]:
    """List the directories that may hold a sample's files: a file's parent, or a pipeline's `outs/` and its parent."""
    if not path.is_dir():
        return [path.parent]
    return [path, path.resolve().parent] if path.resolve().name == "outs" else [path, path / "outs"]


def get_sample_name(path: Path) -> str:
    """Return the default name of the sample at `path`: its name without format suffixes, or the parent of `outs/`."""
    path = path.absolute() if path.name not in ("", "..") else path.resolve()
    if path.is_dir():
        return path.parent.name if path.name == "outs" else path.name.removesuffix(".zarr")
    return Path(path.name.removesuffix(".gz")).stem


def list_samples(directory: Path) -> dict[str, dict[str, Any]]:
    """List the samples whose files lie side by side in a directory.

    Returns:
        By sample name, the fields of `Source` that select the sample. Empty if the directory itself is one sample.
    """
    if prefixes := list_prefixes(directory):
        return {prefix: {"file_prefix": prefix} for prefix in prefixes}
    paths = list_entries(directory)
    has_count_file = any(COUNT_FILE_PATTERN.search(path.name.removesuffix(".gz")) for path in paths)
    if anndata_loom.is_zarr(directory) or has_count_file or _has_count_table(paths):
        return {}
    return {get_sample_name(path): {"path": path} for path in _list_whole_sample_files(paths)}


def _list_whole_sample_files(paths: list[Path]) -> list[Path]:
    """Select the files that each hold a whole sample. Of a GEF and its GEM, or a file and its .gz, take the first."""
    file_by_sample = {}
    for path in reversed(paths):
        if path.name.lower().endswith(SAMPLE_FILE_SUFFIXES):
            file_by_sample[re.sub(r"\.ge[mf]$", "", path.name.removesuffix(".gz"))] = path
    return list(reversed(file_by_sample.values()))


def _has_count_table(paths: list[Path]) -> bool:
    tables = list(filter(tabular.is_table, paths))
    return len(tables) >= 2 and any(tabular.COUNTS_NAME_PATTERN.search(path.name) for path in tables)


def _read_file(path: Path, bin_size: int | None) -> tuple[AnnData, str]:
    suffix = get_suffix(path)
    if suffix == ".h5ad":
        return anndata_loom.read_h5ad(path), "AnnData"
    if suffix == ".loom":
        return anndata_loom.read_loom(path), "Loom"
    if suffix == ".gef":
        return stereoseq.read_gef(path, bin_size)
    if suffix == ".gem" or (tabular.is_table(path) and stereoseq.is_gem(path)):
        return stereoseq.read_gem(path, bin_size)
    raise InputError(
        f"{path} is not a whole sample. Give the directory that holds the counts and the positions, a file ending in "
        f"one of {', '.join(FORMAT_SUFFIXES)}, or a sample sheet with --samples."
    )


def _read_directory(path: Path, options: ReaderOptions) -> tuple[AnnData, str]:
    if anndata_loom.is_zarr(path):
        if (path / "obs").is_dir():
            return anndata_loom.read_zarr(path), "AnnData Zarr"
        from tissuebench.datasets.readers import spatialdata

        return spatialdata.read_store(path, options)
    top_level_files = SampleFiles(path, options.file_prefix, options.bin_size)
    for files in (top_level_files, SampleFiles(path / "outs")):
        result = (
            spaceranger.read_output(files, options)
            or xenium_merscope.read_output(files, options)
            or stereoseq.read_saw_output(files.directory, options.bin_size)
        )
        if result:
            return result

    paths = top_level_files.paths
    sample_files = _list_whole_sample_files(paths)
    tables = list(filter(tabular.is_table, paths))
    if _has_count_table(paths) or (len(tables) >= 2 and not sample_files):
        return tabular.read_tables(tables, options), "count and position tables"
    if len(sample_files) == 1:
        return _read_file(sample_files[0], options.bin_size)
    if sample_files:
        raise InputError(f"{path} holds {len(sample_files)} samples' files. Name each, such as {sample_files[0]}.")
    hint = f" If each directory in it is a sample, give {path / '*'}." if any(map(Path.is_dir, paths)) else ""
    raise InputError(
        f"{path} holds no output of Space Ranger, Xenium, MERSCOPE, CosMx or SAW, and no count table with a position "
        f"table.{hint}"
    )
