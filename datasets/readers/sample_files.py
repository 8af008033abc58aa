"""Find the files of one sample in a directory. GEO stores all samples' files side by side, prefixed and gzipped."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.notes import format_names

SEPARATORS = "._- "
COUNT_FILE_PATTERN = re.compile(
    r"((filtered|raw)_feature_(bc|cell)_matrix|cell_feature_matrix)(\.h5|\.mtx|[._-]matrix\.mtx)?$"
    r"|((filtered|raw)[._-])?matrix\.mtx$|exprMat_file\.csv$|cell_by_gene.*\.csv$",
    re.IGNORECASE,
)
BIN_SIZE_PATTERN = re.compile(r"(?:^|[._-])(?:binned_outputs[._-])?(?:square_)?(0\d\d|2|8|16)um(?=[._-])")
ACCESSION_PATTERN = re.compile(r"GSM\d+")
DEFAULT_BIN_SIZE = 8  # µm, for Visium HD


def list_entries(directory: Path) -> list[Path]:
    """Return the sorted entries of `directory` that are not hidden. A missing directory has none."""
    return sorted(path for path in directory.glob("*") if not path.name.startswith("."))


def list_prefixes(directory: Path) -> list[str]:
    """Return the sorted prefixes of the count files in `directory` if it holds several samples, or an empty list."""
    prefixes = set()
    for name in map(_normalise_name, list_entries(directory)):
        if match := COUNT_FILE_PATTERN.search(name):
            prefixes.add(name[: match.start()].rstrip(SEPARATORS))
    prefixes.discard("")
    return sorted(prefixes) if len(prefixes) > 1 and not (directory / "spatial").is_dir() else []


class SampleFiles:
    """The entries of a directory that belong to one sample, and to one bin size of Visium HD.

    Args:
        directory: The directory, which need not exist.
        prefix: The sample's file prefix or GEO accession. Required if the directory holds several samples.
        bin_size: The requested bin size in µm. The default is the only available size, or else 8.

    Attributes:
        directory: The directory.
        paths: The selected entries, sorted.
        bin_size: The selected bin size in µm, or None if no count file has one in its name.

    Raises:
        InputError: `prefix` is required or unknown, or `bin_size` is not available.
    """

    def __init__(self, directory: Path, prefix: str | None = None, bin_size: int | None = None) -> None:
        paths = _select_sample(directory, list_entries(directory), prefix)
        size_by_path = {path: int(match[1]) for path in paths if (match := BIN_SIZE_PATTERN.search(path.name))}
        available_sizes = sorted({size for path, size in size_by_path.items() if _is_count_file(path)})
        if not bin_size and len(available_sizes) == 1:
            bin_size = available_sizes[0]
        self.directory = directory
        self.bin_size = choose_bin_size(directory, available_sizes, bin_size)
        if available_sizes:
            paths = [path for path in paths if size_by_path.get(path, self.bin_size) == self.bin_size]
        self.paths = paths

    def find_entry(self, *patterns: str) -> Path | None:
        """Find an entry by name, ignoring case, `.gz` and any bin size.

        Args:
            *patterns: Glob patterns, in order of preference.

        Raises:
            InputError: The first pattern that matches anything matches different files.
        """
        for pattern in patterns:
            matches = [path for path in self.paths if fnmatchcase(_normalise_name(path).lower(), pattern.lower())]
            if len(set(map(_normalise_name, matches))) > 1:
                raise InputError(f"{self.directory} holds both {matches[0].name} and {matches[-1].name}. Keep one.")
            if matches:
                return matches[0]
        return None

    def find_sibling(self, path: Path, suffix: str, *replacements: str) -> Path | None:
        """Find the entry named like `path` with `suffix` replaced, or else the only one that ends in a replacement."""
        stem = _normalise_name(path).lower().removesuffix(suffix)
        entry_by_name = {_normalise_name(entry).lower(): entry for entry in self.paths}
        for replacement in replacements:
            if stem + replacement in entry_by_name:
                return entry_by_name[stem + replacement]
        return self.find_entry(*(f"*{replacement}" for replacement in replacements))


def choose_bin_size(directory: Path, available_sizes: list[int], requested: int | None) -> int | None:
    """Return the size in µm of the Visium HD bins to read, or None if `available_sizes` is empty.

    Raises:
        InputError: `directory` has no bins of the requested size, which is 8 by default.
    """
    if not available_sizes:
        return None
    size = requested or DEFAULT_BIN_SIZE
    if size not in available_sizes:
        raise InputError(f"{directory} has no bins of {size} µm. Give --bin-size one of {available_sizes}.")
    return size


def _select_sample(directory: Path, paths: list[Path], prefix: str | None) -> list[Path]:
    prefixes = list_prefixes(directory)
    if prefixes and not prefix:
        raise InputError(f"{directory} holds the samples {format_names(prefixes)}. Choose one with --file-prefix.")
    if not prefix:  # exclude the files that have another accession than the counts
        accessions = {_get_accession(path.name) for path in paths if _is_count_file(path)} - {None}
        return [path for path in paths if not accessions or _get_accession(path.name) in {None, *accessions}]
    prefix = prefix.rstrip(SEPARATORS)
    longer_prefixes = [other for other in prefixes if other != prefix and _has_prefix(other, prefix)]
    if prefix not in prefixes and len(longer_prefixes) == 1:  # an accession alone identifies its sample
        prefix = longer_prefixes.pop()
    accession = _get_accession(prefix)
    if accession and [_get_accession(other) for other in prefixes].count(accession) == 1:
        prefix = accession
    selected_paths = []
    for path in paths:
        name = _normalise_name(path)
        if _has_prefix(name, prefix) and not any(_has_prefix(name, other) for other in longer_prefixes):
            selected_paths.append(path)
    if not selected_paths:
        raise make_unknown_name_error(f"file prefix in {directory}:", prefix, prefixes)
    return selected_paths


def _is_count_file(path: Path) -> bool:
    return bool(COUNT_FILE_PATTERN.search(_normalise_name(path)))


def _has_prefix(name: str, prefix: str) -> bool:
    """Test whether `name` is `prefix`, or continues it with a separator."""
    return name.startswith(prefix) and name[len(prefix) :][:1] in SEPARATORS


def _get_accession(name: str) -> str | None:
    match = ACCESSION_PATTERN.match(name)
    return match[0] if match else None


def _normalise_name(path: Path) -> str:
    return BIN_SIZE_PATTERN.sub("", path.name.removesuffix(".gz"))
