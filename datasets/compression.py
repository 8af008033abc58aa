"""Transparent access to gzipped files. GEO compresses every file except HDF5, whatever its format."""

import gzip
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast


def get_suffix(path: Path) -> str:
    """Return the lower-case suffix that identifies the format: `.csv` for `a.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_binary(path: Path) -> IO[bytes]:
    """Open `path` for reading, and decompress the stream if the name ends in `.gz`."""
    return cast(IO[bytes], gzip.open(path)) if _is_gzipped(path) else path.open("rb")


@contextmanager
def decompress_file(path: Path) -> Iterator[Path]:
    """Provide an uncompressed file, for formats that need random access.

    Yields:
        `path` itself or, if it is gzipped, a temporary copy that is deleted on exit.
    """
    if not _is_gzipped(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as directory:
        plain_path = Path(directory, path.stem)
        with gzip.open(path) as source, plain_path.open("wb") as target:
            shutil.copyfileobj(source, target)
        yield plain_path


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
