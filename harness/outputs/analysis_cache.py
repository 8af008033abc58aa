"""The stored analyses and histology images, with which a report can be regenerated after the data is gone."""

import io
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import pandas as pd
import PIL.Image

from tissuebench.harness.core.atomic_write import write_atomically
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.core.source_hash import SourceHasher
from tissuebench.harness.storage.npz import is_intact_archive
from tissuebench.harness.storage.run import Run
from tissuebench.reports.analyses import analysis
from tissuebench.reports.analyses.options import AnalysisOptions
from tissuebench.reports.figures import maps
from tissuebench.reports.inputs import AnalysisTables
from tissuebench.reports.schema import ResultRecord, SampleRecord

IMAGE_MEMBER = "image.jpg"


class AnalysisCache:
    """Reads and writes the archives `KEY.zip`. A damaged archive counts as missing.

    Args:
        runs: The runs whose stores are searched.
        write_directory: The directory for new archives, which is searched first. By default, the first run's.
    """

    def __init__(self, runs: Sequence[Run], write_directory: Path | None = None) -> None:
        self._directories = [write_directory] if write_directory else []
        self._directories += map(get_analysis_directory, runs)

    def read_analysis(self, key: str) -> AnalysisTables:
        """Return the analysis that is stored under `key`, or no tables if there is none."""
        return {name: pd.read_parquet(io.BytesIO(content)) for name, content in self._read_archive(key).items()}

    def has_analysis(self, key: str) -> bool:
        """Whether an intact analysis is stored under `key`."""
        return bool(self._read_archive(key))

    def write_analysis(self, key: str, tables: AnalysisTables) -> None:
        """Store `tables` under a result of `compute_analysis_key`."""
        self._write_archive(key, {name: table.to_parquet() for name, table in tables.items()})

    def read_histology(self, sample: SampleRecord) -> bytes | None:
        """Return the stored JPEG of `sample`, which is empty if it has no image, or None if none is stored."""
        key = compute_hash(sample["data_hash"])
        if members := self._read_archive(key):
            return members[IMAGE_MEMBER]
        if "has_image" not in sample:  # version 0.1 stored a bare file
            for directory in self._directories:
                with suppress(OSError, SyntaxError):
                    if content := (directory / f"{key}.jpg").read_bytes():
                        PIL.Image.open(io.BytesIO(content)).load()  # raises if it is damaged
                    return content
        return None

    def write_histology(self, sample: SampleRecord, jpeg: bytes) -> None:
        """Store the `jpeg` of `sample`. It goes into an archive, because JPEG has no checksum."""
        self._write_archive(compute_hash(sample["data_hash"]), {IMAGE_MEMBER: jpeg})

    def _read_archive(self, key: str) -> dict[str, bytes]:
        for directory in self._directories:
            path = directory / f"{key}.zip"
            if is_intact_archive(path):
                with zipfile.ZipFile(path) as archive:
                    return {name: archive.read(name) for name in archive.namelist()}
        return {}

    def _write_archive(self, key: str, members: dict[str, bytes]) -> None:
        path = self._directories[0] / f"{key}.zip"
        with write_atomically(path) as partial_path, zipfile.ZipFile(partial_path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)


def get_analysis_directory(run: Run) -> Path:
    """Return the directory of the analyses in the store of `run`."""
    return run.store.root / "analyses"


def compute_analysis_key(result: ResultRecord, sample: SampleRecord, options: AnalysisOptions) -> str:
    """Return a hash of the domains of `result`, the spots and labels of `sample`, `options` and the analyses' code."""
    return compute_hash(result["assigned"], sample["spots_key"], options, _hash_analysis_code())


@cache
def _hash_analysis_code() -> str:
    hasher = SourceHasher()
    return compute_hash(
        [hasher.get_closure(module.__name__).hash for module in (analysis, maps)]
    )  # gene maps are stored
