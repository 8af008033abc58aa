"""The cache of features. Features can hold expression values, so it is outside the output directory."""

import logging
import math
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from tissuebench.datasets.errors import InputError
from tissuebench.harness.core.atomic_write import PARTIAL_PATTERN
from tissuebench.harness.core.hashing import HASH_PATTERN

log = logging.getLogger("tissuebench")

DIRECTORY_VARIABLE = "TISSUEBENCH_CACHE"
LIMIT_VARIABLE = "TISSUEBENCH_CACHE_GB"
DEFAULT_LIMIT_GB = 10
FEATURE_PATTERN = f"{HASH_PATTERN}.npz"  # no other file of the directory is counted or deleted
PARTIAL_FILE_MAX_AGE_SECONDS = 3600


def get_cache_directory(configured: Path | None = None) -> Path:
    """Return `configured`, else the directory in `TISSUEBENCH_CACHE`, else the one in the user's cache directory."""
    directory = configured or os.environ.get(DIRECTORY_VARIABLE)
    return Path(directory).expanduser() if directory else _get_default_directory()


def get_size_limit() -> float:
    """Return the cache's size limit in bytes, from `TISSUEBENCH_CACHE_GB`. An invalid value raises `InputError`."""
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 2**30
    raise InputError(f"{LIMIT_VARIABLE} is {text!r}. Set it to a number of GB, such as {DEFAULT_LIMIT_GB}.")


@contextmanager
def open_cache(directory: Path) -> Iterator[Path]:
    """Create the cache for a run, and enforce its size limit when the block ends.

    Args:
        directory: The result of `get_cache_directory`.

    Yields:
        `directory`, or a temporary directory if it is the default one and is not writable.

    Raises:
        InputError: If any other directory is not writable.
    """
    size_limit = get_size_limit()
    is_default = directory == _get_default_directory()
    try:
        directory.mkdir(mode=0o700 if is_default else 0o777, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        if not is_default:
            raise InputError(f"Cannot write to the cache {directory}: {error.strerror}. Choose another.") from None
    else:
        try:
            yield directory
        finally:
            evict_features(directory, size_limit)
        return
    log.warning("%s is not writable, so features are not kept after this run. --cache names another.", directory)
    with tempfile.TemporaryDirectory() as temporary_directory:
        yield Path(temporary_directory)


def list_features(directory: Path, pattern: str = FEATURE_PATTERN) -> dict[Path, os.stat_result]:
    """Return the files of `directory` that match `pattern`, with their status, most recently used first."""
    statuses = {}
    for path in directory.glob(pattern):
        with suppress(FileNotFoundError):  # another run evicted it
            statuses[path] = path.stat()
    return dict(sorted(statuses.items(), key=lambda item: -item[1].st_mtime_ns))


def evict_features(directory: Path, size_limit: float) -> None:
    """Delete the least recently used features beyond `size_limit` bytes, and the partial files of killed runs."""
    deadline = time.time() - PARTIAL_FILE_MAX_AGE_SECONDS
    evicted = [path for path, status in list_features(directory, PARTIAL_PATTERN).items() if status.st_mtime < deadline]
    total_size = 0
    for path, status in list_features(directory).items():
        total_size += status.st_size
        if total_size > size_limit or not size_limit:
            evicted.append(path)
    for path in evicted:
        with suppress(OSError):  # in a shared directory, the file can belong to another user
            path.unlink()


def _get_default_directory() -> Path:
    return platformdirs.user_cache_path("tissuebench") / "features"
