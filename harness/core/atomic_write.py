"""Atomic file writes: neither a concurrent reader nor a crash leaves a partial file under the final name."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tissuebench.datasets.errors import InputError

PARTIAL_PREFIX = ".partial-"
PARTIAL_PATTERN = f"{PARTIAL_PREFIX}{'[0-9a-f]' * 32}*"  # the glob pattern of the names that `write_atomically` yields


@contextmanager
def wrap_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` in the block, such as a full disk, into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        cause = " ".join(str(error.strerror or error).split())[:200]
        raise InputError(
            f"Failed to write {path}: {cause}. Completed steps are stored; rerun the command to resume."
        ) from error


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Write a file under a temporary name, and rename it if the block raises no exception.

    Args:
        path: The final path. Missing parent directories are created.

    Yields:
        The temporary path, in the same directory and with the same suffix.

    Raises:
        InputError: If the write fails.
    """
    partial_path = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    try:
        with wrap_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial_path
            partial_path.replace(path)
    finally:
        with suppress(OSError):
            partial_path.unlink()


def write_file(path: Path, content: bytes | str) -> None:
    """Write `content` to `path` atomically. Text is encoded as UTF-8."""
    with write_atomically(path) as partial_path:
        partial_path.write_bytes(content.encode() if isinstance(content, str) else content)
