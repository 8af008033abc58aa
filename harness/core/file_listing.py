"""Directory traversal in a deterministic order."""

import os
from collections.abc import Iterator
from pathlib import Path

from tissuebench.datasets.errors import InputError

MAX_DIRECTORY_FILE_COUNT = 20_000


def walk_directory(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Walk `root` like `os.walk`, in sorted order. Symbolic links are followed, and each directory is visited once.

    Yields:
        A directory, the names of its subdirectories, which the caller may prune in place, and the names of its files.
    """
    visited_directories = set()
    for directory, subdirectories, file_names in os.walk(root, followlinks=True):
        resolved_directory = Path(directory).resolve()
        if resolved_directory in visited_directories:
            subdirectories.clear()
            continue
        visited_directories.add(resolved_directory)
        subdirectories.sort()
        yield Path(directory), subdirectories, sorted(file_names)


def list_files(path: Path) -> list[Path]:
    """Return `[path]` for a file, and for a directory the regular files under it, except Python's bytecode caches.

    Raises:
        InputError: If there are more than `MAX_DIRECTORY_FILE_COUNT` files.
    """
    if not path.is_dir():
        return [path]
    paths: list[Path] = []
    for directory, subdirectories, file_names in walk_directory(path):
        subdirectories[:] = [name for name in subdirectories if name != "__pycache__"]
        paths += filter(Path.is_file, (directory / name for name in file_names))
        if len(paths) > MAX_DIRECTORY_FILE_COUNT:
            raise InputError(
                f"{path} holds more than {MAX_DIRECTORY_FILE_COUNT:,} files, too many to hash as a method's input. "
                "Give a directory with only the files that the method reads."
            )
    return paths
