"""Resolve a source to the files of each of its samples: the user's files, local copies or the catalog's downloads."""

import difflib
import logging
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from tissuebench.datasets.catalog import entries
from tissuebench.datasets.catalog.entries import Entry
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.source import ReaderOptions, Source

log = logging.getLogger("tissuebench")


def check_source(source: Source) -> None:
    """Check that a source's path or catalog name exists, without reading or downloading any data.

    Raises:
        InputError: It does not exist. The message suggests a similar path or name.
    """
    if source.catalog:
        entries.get_entries(source.catalog)
        return
    if not source.path:
        return
    path = source.path.expanduser()
    if os.path.exists(path):  # noqa: PTH110, because Path.exists raises on a name that is too long
        return
    sample_names = [entry.name for dataset in entries.load_catalog() for entry in entries.get_entries(dataset)]
    sibling_paths = [str(sibling) for sibling in path.parent.glob("*")]
    suggestions = difflib.get_close_matches(path.name, entries.load_catalog(), n=1, cutoff=0.7)
    suggestions = suggestions or difflib.get_close_matches(str(path), [*sibling_paths, *sample_names], n=1, cutoff=0.8)
    hint = f"Did you mean {suggestions[0]!r}?" if suggestions else "Check the path, or see 'tissuebench list datasets'."
    raise InputError(f"{path} does not exist. {hint}")


def expand_sources(sources: Iterable[Source], in_memory: Collection[str | None] = ()) -> list[Source]:
    """Expand data sets, and directories of several samples, into one source per sample.

    A data set expands to the samples that have a local copy under `data_root` or, without that setting, a download. A
    warning lists the others.

    Args:
        sources: The entries of a suite's `data`.
        in_memory: The names of the sources that need no file.

    Raises:
        InputError: A path or name does not exist, or no sample remains.
    """
    expanded_sources = []
    missing_copies = []
    for source in sources:
        is_in_memory = source.name in in_memory
        if not is_in_memory:
            check_source(source)
        if not source.catalog:
            expanded_sources += [source] if is_in_memory else _split_directory(source)
            continue
        for entry in entries.get_entries(source.catalog):
            if not (_find_local_copy(entry, source) if source.data_root else entry.files):
                missing_copies.append((entry, source.data_root))
            else:
                expanded_sources.append(source.model_copy(update={"catalog": entry.name}))
    if not expanded_sources:
        entry, data_root = missing_copies[0]
        raise entry.make_missing_copy_error(data_root)
    if missing_copies:
        log.warning("Left out, with no local copy: %s.", ", ".join(entry.name for entry, _ in missing_copies))
    return expanded_sources


def resolve_catalog_source(
    source: Source, local_copy: Path | None = None, refresh: bool = False
) -> tuple[Entry, Source, dict[str, str]]:
    """Locate the files of a catalog sample, and download them if necessary.

    Args:
        source: A source whose `catalog` names one sample.
        local_copy: The path to read. The default is a copy under `source.data_root` if that is set, or else the cache.
        refresh: See `download_entry`.

    Returns:
        The catalog entry; a source with the local path, and the entry's reader options overridden by those of
        `source`; and notes on the data's provenance.

    Raises:
        InputError: The name refers to several samples, `data_root` has no copy, or the download fails.
    """
    assert source.catalog
    entry, *other_entries = entries.get_entries(source.catalog)
    if other_entries:
        raise InputError(f"{source.catalog} has {len(other_entries) + 1} samples. Name one, such as {entry.name!r}.")
    if not local_copy and source.data_root:
        local_copy = _find_local_copy(entry, source)
        if not local_copy:
            raise entry.make_missing_copy_error(source.data_root)

    notes = {"platform": entry.platform, "citation": entry.citation}
    options = entry.reader_options
    if local_copy:
        path = local_copy
        notes["origin"] = "a local copy, not checked against the published files"
        # A copy's own labels take precedence, and a renamed copy need not have the published columns.
        has_published_name = path.as_posix().endswith(f"/{entry.path}")
        applicable_names = options.keys() - {"labels"} if has_published_name else {"label_kind"}
        options = {name: value for name, value in options.items() if name in applicable_names}
    else:
        from tissuebench.datasets.catalog.download import download_entry

        path, unverified_hashes = download_entry(entry, refresh)
        notes |= {f"sha256 of {name}": file_hash for name, file_hash in unverified_hashes.items()}
    if entry.labelled_by and source.labels is None:
        notes["labelled by"] = entry.labelled_by
    overrides = source.model_dump(include=set(ReaderOptions.model_fields), exclude_unset=True, exclude_none=True)
    overrides["select"] = options.get("select", {}) | source.select
    return entry, Source(path=path, name=entry.base_name, **(options | overrides)), notes


def _split_directory(source: Source) -> list[Source]:
    """Return a source per sample of a directory that holds several samples' files, as GEO's archives do."""
    if not (source.path and source.path.expanduser().is_dir()) or source.file_prefix:
        return [source]
    from tissuebench.datasets.readers import list_samples

    settings_by_sample = list_samples(source.path.expanduser())
    if len(settings_by_sample) < 2:
        return [source]
    return [
        source.model_copy(update=settings | ({"name": f"{source.name}/{name}"} if source.name else {}))
        for name, settings in settings_by_sample.items()
    ]


def _find_local_copy(entry: Entry, source: Source) -> Path | None:
    """Search `source.data_root`: at `source.local_path`, in the cache's layout, and then under the sample's name."""
    assert source.data_root
    data_root = source.data_root.expanduser().absolute()
    paths = [data_root / source.local_path.replace("{sample}", entry.base_name)] if source.local_path else []
    paths.append(data_root / entry.directory / entry.path)
    if entry.path != ".":
        paths.append(data_root / entry.path)
    for name in (entry.name, entry.name.replace("/", "_"), entry.base_name):
        paths += [data_root / f"{name}.h5ad", data_root / name]
    return next((path for path in paths if path.exists()), None)
