"""Extract files from a downloaded ZIP or tar archive."""

import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath
from typing import IO

from filelock import FileLock

from tissuebench.datasets.errors import InputError, wrap_read_errors

ARCHIVE_HASH_FILE = ".sha256"  # in the output directory; holds the hash of the extracted archive


def extract_archive(archive: Path, archive_hash: str, pattern: str, output_directory: Path) -> None:
    """Extract the matching regular files, unless this archive has been extracted already.

    Files are written under their base names, so no path or link in the archive can lead outside `output_directory`.

    Args:
        archive: A ZIP or tar file.
        archive_hash: Its SHA-256.
        pattern: A glob pattern for the members' paths.
        output_directory: The directory to create or replace.

    Raises:
        InputError: The archive is unreadable, or has no matching member.
    """
    if _is_extracted(output_directory, archive_hash):  # before locking, because a complete cache may be read-only
        return
    with (
        FileLock(f"{archive}.lock"),
        tempfile.TemporaryDirectory(dir=output_directory.parent, prefix=".") as temporary_directory,
    ):
        if _is_extracted(output_directory, archive_hash):
            return
        staging_directory = Path(temporary_directory, output_directory.name)
        staging_directory.mkdir()
        with wrap_read_errors(archive):
            for member_path, content in _iterate_regular_files(archive):
                name = PureWindowsPath(member_path).name
                if fnmatchcase(member_path, pattern) and not name.startswith("."):
                    with (staging_directory / name).open("wb") as file:
                        shutil.copyfileobj(content, file)
        if not any(staging_directory.iterdir()):
            raise InputError(f"{archive} has no member that matches {pattern}. Delete it to download it again.")
        (staging_directory / ARCHIVE_HASH_FILE).write_text(archive_hash)
        shutil.rmtree(output_directory, ignore_errors=True)
        staging_directory.rename(output_directory)


def _is_extracted(output_directory: Path, archive_hash: str) -> bool:
    hash_file = output_directory / ARCHIVE_HASH_FILE
    return hash_file.is_file() and hash_file.read_text() == archive_hash


def _iterate_regular_files(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zip_file:
            for zip_member in zip_file.infolist():
                if not zip_member.is_dir():
                    yield zip_member.filename, zip_file.open(zip_member)
    else:
        with tarfile.open(archive) as tar_file:
            for tar_member in tar_file:
                if tar_member.isfile() and (content := tar_file.extractfile(tar_member)):
                    yield tar_member.name, content
