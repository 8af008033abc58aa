"""Download the catalog's files into a cache, on first use."""

import gzip
import json
import logging
import os
import tempfile
import time
import zipfile
import zlib
from pathlib import Path

import h5py
import PIL.Image
import pooch
import requests
from tqdm import tqdm

from tissuebench.datasets.catalog import entries
from tissuebench.datasets.catalog.archives import extract_archive
from tissuebench.datasets.errors import InputError

log = logging.getLogger("tissuebench")

ATTEMPT_COUNT = 4
RETRY_DELAY_SECONDS = 2.0  # multiplied by the number of failed attempts
REQUEST_TIMEOUT_SECONDS = 30


class _BadResponseError(requests.RequestException):
    """The server responded, but not with the file."""


def get_cache_directory() -> Path:
    """Return `TISSUEBENCH_DATA`, or else the user's cache directory for tissuebench."""
    return Path(os.environ.get("TISSUEBENCH_DATA") or pooch.os_cache("tissuebench")).expanduser()


def download_entry(entry: entries.Entry, refresh: bool = False) -> tuple[Path, dict[str, str]]:
    """Download and extract those files of a sample that are missing from the cache or damaged.

    Args:
        entry: The sample.
        refresh: Also download every file again that has no recorded checksum.

    Returns:
        The path to pass to a reader, and the SHA-256 of each file that has no recorded checksum, by name.

    Raises:
        InputError: The sample has no download, a download fails, or the cache is not writable.
    """
    if not entry.files:
        raise entry.make_missing_copy_error(data_root=None)
    directory = get_cache_directory() / entry.directory
    unverified_hashes = {}
    for name, url in entry.files.items():
        file = directory / name
        expected_hash = entries.load_checksums().get(f"{entry.directory}/{name}")
        try:
            actual_hash = _update_cached_file(url, file, expected_hash, refresh)
            if name in entry.unpack:
                rule = entry.unpack[name]
                extract_archive(file, actual_hash, rule["members"], directory / rule["into"])
        except OSError as error:
            raise InputError(f"Cannot store {file}: {error.strerror}. Move the cache with TISSUEBENCH_DATA.") from error
        if not expected_hash:
            unverified_hashes[name] = actual_hash
    return directory / entry.path, unverified_hashes


def _update_cached_file(url: str, file: Path, expected_hash: str | None, refresh: bool) -> str:
    """Download `file` unless the cached copy is valid, and return its SHA-256."""
    if file.is_file():
        cached_hash = pooch.file_hash(str(file))
        is_valid = cached_hash == expected_hash if expected_hash else not (refresh or _find_defect(file))
        if is_valid:
            return cached_hash
    _download_file(url, file, expected_hash)
    return pooch.file_hash(str(file))


def _download_file(url: str, file: Path, expected_hash: str | None) -> None:
    """Replace `file` once a complete copy has arrived. A different old file may be the user's, so it is renamed."""
    file.parent.mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".") as directory:
        temporary_file = Path(directory, file.name)
        for attempt in range(1, ATTEMPT_COUNT + 1):
            try:
                _request_file(url, temporary_file, expected_hash)
                break
            except requests.RequestException as error:
                if attempt == ATTEMPT_COUNT or not _is_retryable(error):
                    raise _make_download_error(url, file, error) from error
                time.sleep(RETRY_DELAY_SECONDS * attempt)
        if file.exists() and pooch.file_hash(str(file)) != pooch.file_hash(str(temporary_file)):
            backup = file.replace(f"{file}.damaged")
            log.warning("%s was damaged. It is kept as %s.", file, backup.name)
        temporary_file.replace(file)
    log.info("Downloaded %s", file)


def _get_status_code(error: requests.RequestException) -> int | None:
    return None if error.response is None else error.response.status_code


def _is_retryable(error: requests.RequestException) -> bool:
    """Client errors are permanent, except for 408 (timeout) and 429 (rate limit)."""
    status = _get_status_code(error)
    return not (status and 400 <= status < 500 and status not in (408, 429))


def _make_download_error(url: str, file: Path, error: requests.RequestException) -> InputError:
    if isinstance(error, _BadResponseError):
        cause = str(error)
    elif status := _get_status_code(error):
        cause = f"the server answered {status}"
    else:
        cause = "the connection failed"
    cache_state = "The cached copy is damaged. " if file.exists() else ""
    return InputError(f"Cannot download {url} ({cause}). {cache_state}Download it elsewhere and save it as {file}")


def _request_file(url: str, target: Path, expected_hash: str | None) -> None:
    def check_status(response: requests.Response, **_: object) -> None:
        if response.ok and not response.is_redirect and response.status_code != 200:  # 202: not ready yet
            raise _BadResponseError(f"the server answered {response.status_code}, without the file")

    with tqdm(total=1, desc=target.name, unit="B", unit_scale=True, leave=False, disable=None) as progress_bar:
        downloader = pooch.HTTPDownloader(
            progress_bar,
            chunk_size=2**18,
            timeout=REQUEST_TIMEOUT_SECONDS,
            headers={"User-Agent": "tissuebench"},
            hooks={"response": check_status},
        )
        downloader(url, target, None)
    if defect := _find_defect(target):
        raise _BadResponseError(f"the response {defect}")
    if expected_hash and pooch.file_hash(str(target)) != expected_hash:
        raise _BadResponseError("the response has the wrong checksum")


def _find_defect(path: Path) -> str | None:
    """Return why `path` is not a complete file of the type that its suffix indicates, or None."""
    with path.open("rb") as file:
        first_bytes = file.read(1024)
    if not first_bytes:
        return "is empty"
    if first_bytes.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return "is a web page"
    suffix = path.suffix
    try:
        if suffix in (".h5", ".h5ad", ".loom"):
            h5py.File(path).close()
        elif suffix == ".zip":
            zipfile.ZipFile(path).close()
        elif suffix == ".png":
            with PIL.Image.open(path) as image:
                image.verify()
        elif suffix == ".json":
            json.loads(path.read_bytes())
        elif suffix == ".gz":
            with gzip.open(path) as stream:
                stream.seek(0, os.SEEK_END)
    except (OSError, EOFError, SyntaxError, ValueError, zipfile.BadZipFile, zlib.error):
        return f"is not a complete {suffix} file"
    return None
