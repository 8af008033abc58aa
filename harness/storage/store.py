"""The result store: plain files under `OUT/store`, from which the tables, MLflow and the report are generated.

Only the driver writes. An intact file is never changed or removed, except the pointer to the latest run.
"""

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from tissuebench.datasets.errors import InputError
from tissuebench.harness.core.atomic_write import PARTIAL_PATTERN, write_atomically, write_file
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.core.step import Step
from tissuebench.harness.storage.feature_cache import get_cache_directory
from tissuebench.harness.storage.npz import is_intact_archive
from tissuebench.reports.schema import Manifest, ResultRecord

STORE_FORMAT = 1
LOCATION_SETTINGS = ("out", "cache", "ray_address")  # of a suite; they do not affect a run's key
MLFLOW_DATABASE = "mlflow.db"
REPORT_DIRECTORY = "report"
TABLE_FILES = ("results.csv", "sections.csv", "domains.parquet", "splits.parquet", "outputs.parquet", "manifest.json")
FAILURE_DIRECTORY = "failures"
LOG_DIRECTORY = "trial-logs"
OUTPUT_NAMES = (*TABLE_FILES, REPORT_DIRECTORY, FAILURE_DIRECTORY, LOG_DIRECTORY)


class Store:
    """The store of an output directory, which need not exist yet. Write to it only inside `lock()`.

    Args:
        output_directory: The directory that holds `store/`.
        cache_directory: The feature cache, if it is not the default one.

    Attributes:
        root: The directory `store/`.
        id: The random id that tags the store's MLflow runs, or None until the store is created.

    Raises:
        InputError: If the store has a later format, or its format is unknown.
    """

    def __init__(self, output_directory: Path, cache_directory: Path | None = None) -> None:
        self.output_directory = output_directory
        self.root = output_directory / "store"
        self.cache_directory = get_cache_directory(cache_directory)
        self._intact_step_keys: set[str] = set()
        self.id = self._read_id()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Take the exclusive lock of the output directory, and create the store if there is none.

        Raises:
            InputError: If the directory is locked or not writable, or holds outputs that are not tissuebench's.
        """
        directory = self.output_directory
        existing_names = [name for name in ("store", MLFLOW_DATABASE, *OUTPUT_NAMES) if (directory / name).exists()]
        if existing_names and not (self._read_id() or self._has_run()):
            raise InputError(f"{directory} already holds a {existing_names[0]} of its own. Choose another --out.")
        try:
            directory.mkdir(parents=True, exist_ok=True)
            acquired_lock = FileLock(directory / ".lock", timeout=0).acquire()
        except Timeout:
            raise InputError(f"Another run is writing to {directory}. Wait for it, or choose another --out.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {error.filename}: {error.strerror}. Choose another directory.") from None
        with acquired_lock:
            for partial_path in [*directory.glob(PARTIAL_PATTERN), *self.root.rglob(PARTIAL_PATTERN)]:
                if partial_path.is_file():  # left by a run that was killed
                    partial_path.unlink()
            self.id = self._read_id() or self._create_id()
            yield

    def get_step_path(self, step: Step) -> Path:
        """Return the path of `step`'s archive: in the cache for a feature, and in the store otherwise."""
        return self.cache_directory / f"{step.key}.npz" if step.is_feature else self.get_step_path_by_key(step.key)

    def get_step_path_by_key(self, key: str) -> Path:
        """Return the path of the archive of the step with `key`, which is not a feature."""
        return self.root / "steps" / f"{key}.npz"

    def write_step(self, step: Step, archive: bytes) -> None:
        """Store `archive`, the result of `npz.pack_arrays`, as the result of `step`."""
        write_file(self.get_step_path(step), archive)

    def has_step(self, step: Step) -> bool:
        """Whether `step`'s archive exists and matches its checksums. Each archive is verified at most once."""
        path = self.get_step_path(step)
        if not (path.is_file() if step.key in self._intact_step_keys else is_intact_archive(path)):
            return False
        self._intact_step_keys.add(step.key)
        return True

    def read_step(self, step: Step) -> np.ndarray:
        """Return the bytes of `step`'s archive as a uint8 array, and mark a feature as recently used."""
        path = self.get_step_path(step)
        if step.is_feature:
            with suppress(OSError):
                os.utime(path)
        return np.fromfile(path, np.uint8)

    def list_missing_steps(self, target_steps: Iterable[Step]) -> list[Step]:
        """Return the steps to run for `target_steps`, in topological order. A damaged archive counts as missing."""
        visited_keys = set()
        missing_steps = []

        def visit_step(step: Step) -> None:
            if step.key not in visited_keys:
                visited_keys.add(step.key)
                if not self.has_step(step):
                    for parent in step.iter_parents():
                        visit_step(parent)
                    missing_steps.append(step)

        for step in target_steps:
            visit_step(step)
        return missing_steps

    def write_spot_table(self, table: pd.DataFrame) -> str:
        """Store `table`, which has a row for each spot, and return its key."""
        key = compute_hash(list(table), pd.util.hash_pandas_object(table).to_numpy())
        _write_if_different(self.root / "spots" / f"{key}.parquet", table.to_parquet(write_page_checksum=True))
        return key

    def read_spot_table(self, key: str) -> pd.DataFrame:
        """Return the table that `write_spot_table` stored under `key`."""
        path = self.root / "spots" / f"{key}.parquet"
        with wrap_store_errors(path):
            return pd.read_parquet(path, page_checksum_verification=True)

    def write_code(self, files: dict[str, bytes]) -> str:
        """Store the `files` of a plug-in or a command, by relative path, and return the key of their directory."""
        key = compute_hash(files)
        for name, content in files.items():
            _write_if_different(self.get_code_directory(key) / name, content)
        return key

    def get_code_directory(self, key: str) -> Path:
        """Return the directory that `write_code` stored under `key`."""
        return self.root / "code" / key

    def get_run_path(self, key: str) -> Path:
        """Return the path of the record of the run with `key`."""
        return self.root / "runs" / f"{key}.json"

    def write_run(self, manifest: Manifest, records: list[ResultRecord]) -> str:
        """Store a finished run, make it the latest, and return its key. An identical rerun keeps the first manifest."""
        key = hash_run(manifest, records)
        is_stored = False
        with suppress(InputError), wrap_store_errors(self.get_run_path(key)):
            is_stored = hash_run(*self.read_run(key)) == key
        if not is_stored:
            write_file(self.get_run_path(key), json.dumps({"manifest": manifest, "results": records}) + "\n")
        write_file(self.root / "latest.json", json.dumps({"run": key}))
        return key

    def read_run(self, key: str) -> tuple[Manifest, list[ResultRecord]]:
        """Return the manifest and the result records of the run with `key`, exactly as they were stored."""
        path = self.get_run_path(key)
        with wrap_store_errors(path):
            content = json.loads(path.read_bytes())
            self._check_format(content["manifest"]["format"])
            return content["manifest"], content["results"]

    def read_latest_key(self) -> str | None:
        """Return the key of the latest run, or None if no run has finished."""
        path = self.root / "latest.json"
        if not path.exists():
            return None
        with wrap_store_errors(path):
            return json.loads(path.read_bytes())["run"]

    def _has_run(self) -> bool:
        key = self.read_latest_key()
        return key is not None and bool(self.read_run(key))

    def _read_id(self) -> str | None:
        """Return the id in `format.json`; None if there is no store, or the file is lost and a run gives the format."""
        path = self.root / "format.json"
        try:
            with wrap_store_errors(path):
                content = json.loads(path.read_bytes())
                store_id = str(content["id"])
                store_format = int(content["format"])
        except InputError:
            if path.exists() and not self._has_run():
                raise InputError(f"{path} is damaged. Restore it, or choose another --out.") from None
            return None
        self._check_format(store_format)
        return store_id

    def _create_id(self) -> str:
        store_id = uuid.uuid4().hex
        content = json.dumps({"format": STORE_FORMAT, "id": store_id})
        if self.root.exists():
            write_file(self.root / "format.json", content)
        else:
            with write_atomically(self.root) as partial_root:
                write_file(partial_root / "format.json", content)
        return store_id

    def _check_format(self, store_format: int) -> None:
        if store_format > STORE_FORMAT:
            raise InputError(
                f"{self.output_directory} has store format {store_format}. Upgrade tissuebench to open it."
            )


def hash_run(manifest: Manifest, records: list[ResultRecord]) -> str:
    """Return a run's key: the hash of its settings, data, plug-ins and results, but not of its time or environment."""
    suite = {name: value for name, value in manifest["suite"].items() if name not in LOCATION_SETTINGS}
    return compute_hash(suite, manifest["origins"], manifest["samples"], manifest["plugins"], records)


@contextmanager
def wrap_store_errors(path: Path) -> Iterator[None]:
    """Convert any error from reading or parsing `path` in the block into an `InputError` that names it."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        state = "is missing" if isinstance(error, FileNotFoundError) else f"is unreadable ({type(error).__name__})"
        raise InputError(f"{path} {state}. Restore it, or repeat the 'tissuebench run' that made it.") from error


def _write_if_different(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        write_file(path, content)
