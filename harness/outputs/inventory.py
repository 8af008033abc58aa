"""The list of the files that tissuebench wrote to an output directory. No other file is replaced, moved or deleted."""

import html
import json
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.source import K
from tissuebench.harness.core.atomic_write import wrap_write_errors, write_file
from tissuebench.harness.core.hashing import HASH_PATTERN, compute_hash
from tissuebench.harness.storage.store import (
    FAILURE_DIRECTORY,
    LOG_DIRECTORY,
    OUTPUT_NAMES,
    REPORT_DIRECTORY,
    TABLE_FILES,
)
from tissuebench.reports.inputs import ReportSelection

RUN_INVENTORY = "store/published/inventory.json"
MERGE_INVENTORY = "merged/inventory.json"
INDEX_PAGE = f"{REPORT_DIRECTORY}/index.html"
SUMMARY_COPIES = tuple(f"{REPORT_DIRECTORY}/{name}" for name in TABLE_FILES if not name.endswith(".parquet"))
LINK_PATTERN = re.compile(
    r'(?:href|src)="(?:\.\./)?((?:figures|tables|samples|scripts)/[^"/]+|(?:claims|study)\.html)"'
)


class ReportSettings(BaseModel):
    """What is needed, besides the store, to regenerate the same report.

    Attributes:
        method: The value of `--method`.
        domains: The value of `--domains`.
        samples: The analysed samples.
        analysis_keys: The key of each stored analysis that the report shows, by result id.
        selection: The methods, samples, columns and names that it shows.
        source_hash: That of the code that wrote it, or "" if that was not recorded.
    """

    method: str = ""
    domains: K | None = None
    samples: tuple[str, ...] = ()
    analysis_keys: dict[str, str] = {}
    selection: ReportSelection = ReportSelection()
    source_hash: str = ""


class _InventoryFile(BaseModel):
    files: dict[str, str]
    report: ReportSettings | None


class Inventory:
    """The published files of an output directory.

    Version 0.1 wrote no inventory. Without a readable one, the files are the tables and what the report links to.

    Args:
        output_directory: The directory.
        relative_path: The path of the inventory's own file in it.

    Attributes:
        hashes: The hash of each file, or "" if that is unknown, by its path relative to `output_directory`.
        report_settings: Those of the published report, if they were recorded.
    """

    def __init__(self, output_directory: Path, relative_path: str = RUN_INVENTORY) -> None:
        self.output_directory = output_directory
        self.path = output_directory / relative_path
        try:
            stored = _InventoryFile.model_validate_json(self.path.read_bytes())
            self._is_inferred = False
        except (FileNotFoundError, ValidationError):
            stored = _InventoryFile(files=dict.fromkeys(_infer_files(output_directory), ""), report=None)
            self._is_inferred = True
        self.hashes = {name: file_hash for name, file_hash in stored.files.items() if _is_output_name(name)}
        self.report_settings = stored.report

    @contextmanager
    def replace_outputs(self, names: Collection[str]) -> Iterator[Path]:
        """Replace outputs with the files that the block writes, if it raises no exception.

        Args:
            names: Top-level files and directories. Listed files under them are deleted unless they are written again.

        Yields:
            The staging directory to write to.

        Raises:
            InputError: If a staged file would overwrite one that is not listed. Nothing is replaced then.
        """
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path.parent, prefix=".staging") as staging_name:
            staging_directory = Path(staging_name)
            yield staging_directory
            staged_hashes = {
                path.relative_to(staging_directory).as_posix(): compute_hash(path)
                for path in staging_directory.rglob("*")
                if path.is_file()
            }
            for name in staged_hashes:
                target = self.output_directory / name
                if target.is_dir() or (target.exists() and name not in self.hashes and not self._is_inferred):
                    raise InputError(f"{target} was not written by tissuebench. Move it, and repeat the command.")
            stale_names = [name for name in self.hashes if Path(name).parts[0] in names and name not in staged_hashes]
            self.hashes |= staged_hashes
            self.save()  # before any file moves, so that an interrupted replacement leaves none unlisted
            for name in staged_hashes:
                _move_file(staging_directory / name, self.output_directory / name)
        for name in stale_names:
            self._remove_file(name)
        self.save()

    def move_outputs(self, destination: Path) -> None:
        """Move every listed file to the same relative path under `destination`."""
        with wrap_write_errors(destination):
            for name in list(self.hashes):
                if self._is_contained(name):
                    _move_file(self.output_directory / name, destination / name)
                    self._remove_file(name)
        self.save()

    def save(self) -> None:
        """Write `hashes` and `report_settings` to the inventory's file."""
        write_file(self.path, _InventoryFile(files=self.hashes, report=self.report_settings).model_dump_json())

    def _remove_file(self, name: str) -> None:
        if self._is_contained(name):
            (self.output_directory / name).unlink()
        del self.hashes[name]
        with suppress(OSError):  # it still holds files
            for parent in Path(name).parents[:-1]:
                (self.output_directory / parent).rmdir()

    def _is_contained(self, name: str) -> bool:
        """Whether the file exists, and no symbolic link leads from its directory out of the output directory."""
        path = self.output_directory / name
        return path.is_file() and path.parent.resolve().is_relative_to(self.output_directory.resolve())


def is_merge_directory(directory: Path) -> bool:
    """Whether tissuebench wrote a merged report to `directory`."""
    if (directory / "store").exists():
        return False
    with suppress(OSError, ValueError):
        return bool(_InventoryFile.model_validate_json((directory / MERGE_INVENTORY).read_bytes()))
    with suppress(OSError, ValueError, TypeError):  # version 0.1 wrote no inventory
        manifest = json.loads((directory / "manifest.json").read_bytes())
        return {"format", "code", "merged", "differences"} <= set(manifest)
    return False


def list_linked_files(output_directory: Path, page: str) -> list[str]:
    """Return the report's files that `page` links to. Both are relative to `output_directory`."""
    path = output_directory / page
    links = LINK_PATTERN.findall(path.read_text("utf-8", "replace")) if path.is_file() else []
    return list(dict.fromkeys(f"{REPORT_DIRECTORY}/{html.unescape(link)}" for link in links))


def _infer_files(output_directory: Path) -> list[str]:
    names = [*TABLE_FILES, *SUMMARY_COPIES, INDEX_PAGE, *list_linked_files(output_directory, INDEX_PAGE)]
    names += [link for page in names if page.endswith(".html") for link in list_linked_files(output_directory, page)]
    for directory in (FAILURE_DIRECTORY, LOG_DIRECTORY):
        names += [f"{directory}/{path.name}" for path in output_directory.glob(f"{directory}/{HASH_PATTERN}.txt")]
    return [name for name in names if (output_directory / name).is_file()]


def _is_output_name(name: str) -> bool:
    """An output directory may come from someone else, so its inventory must not name an arbitrary path."""
    parts = Path(name).parts
    return bool(parts) and parts[0] in OUTPUT_NAMES and ".." not in parts


def _move_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)
