"""Decide when the tables, the report and the MLflow runs are regenerated, and archive those of a previous run."""

import json
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tissuebench.datasets.sample import Sample
from tissuebench.harness.core.atomic_write import wrap_write_errors, write_file
from tissuebench.harness.core.environment import hash_project_source
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.outputs.inventory import Inventory
from tissuebench.harness.storage.run import Run
from tissuebench.harness.storage.store import MLFLOW_DATABASE, OUTPUT_NAMES
from tissuebench.reports.schema import Manifest, ResultRecord

log = logging.getLogger("tissuebench")

# The slowest imports of `publish_run`, which a run can do while it waits for its trials.
REPORT_MODULES = ("tissuebench.harness.outputs.tables", "matplotlib.backends.backend_pdf", "scanpy")

# A stamp is a hash of the state of these top-level files and directories when they were last published.
STAMPED_NAMES = {"outputs": OUTPUT_NAMES, "mlflow": (MLFLOW_DATABASE,)}


def publish_run(run: Run, samples: dict[str, Sample] | None = None, **options: Any) -> None:
    """Generate the tables, the report and the MLflow runs. A failure of MLflow is only logged.

    Args:
        run: A run whose store the caller has locked.
        samples: Its samples, by name, if they are already in memory.
        **options: Passed to `write_outputs`.

    Raises:
        InputError: As in `write_outputs`.
    """
    _publish_outputs(run, samples, **options)
    _publish_to_mlflow(run)


def publish_if_stale(run: Run, samples: dict[str, Sample]) -> None:
    """Like `publish_run`, but skip what is unchanged since it was published. A repeated run then imports no MLflow."""
    if not _is_stamp_current(run, "outputs"):
        _publish_outputs(run, samples)
    if os.environ.get("MLFLOW_TRACKING_URI") or not _is_stamp_current(run, "mlflow"):
        _publish_to_mlflow(run)


def archive_previous_outputs(previous_run: Run, manifest: Manifest, records: list[ResultRecord]) -> None:
    """Move a run's tables and report to `earlier/`, if the next run lacks some of its results or has other labels.

    Args:
        previous_run: The latest run of the output directory.
        manifest: The manifest of the next run.
        records: The result records of the next run.
    """
    previous_keys = _get_result_keys(previous_run.manifest, previous_run.records.values())
    dropped_count = len(previous_keys - _get_result_keys(manifest, records))
    if not dropped_count:
        return
    timestamp = previous_run.manifest["finished"][:19].replace(":", "")
    archive_directory = previous_run.output_directory / "earlier" / f"{timestamp}-{previous_run.key[:6]}"
    Inventory(previous_run.output_directory).move_outputs(archive_directory)
    log.warning(
        "%d results of the previous run are not part of this one. Its tables and report have moved to %s. "
        "Rerunning its command restores them without computing anything.",
        dropped_count,
        archive_directory,
    )


def _get_result_keys(manifest: Manifest, records: Iterable[ResultRecord]) -> set[tuple[str, str]]:
    rows = (record["row"] for record in records)
    return {(row["result_id"], manifest["samples"][row["sample"]]["spots_key"]) for row in rows}


def _publish_outputs(run: Run, samples: dict[str, Sample] | None, **options: Any) -> None:
    from tissuebench.harness.outputs.tables import write_outputs

    with wrap_write_errors(run.output_directory):
        write_outputs(run, samples, **options)
    _write_stamp(run, "outputs")


def _publish_to_mlflow(run: Run) -> None:
    from tissuebench.harness.outputs.mlflow_sync import sync_run

    tracking_uri = os.environ.get("MLFLOW_TRACKING_URI")
    try:
        sync_run(run, tracking_uri)
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        log.warning("MLflow was not updated: %s\nThe results are stored, and the next run logs them to MLflow.", cause)
        return
    if not tracking_uri:
        _write_stamp(run, "mlflow")


def _compute_stamp(run: Run, stamp_name: str) -> str:
    """Hash the run, the source code, and the absolute path, size and modification time of each stamped file."""
    roots = [run.output_directory / name for name in STAMPED_NAMES[stamp_name]]
    paths = sorted(path for root in roots for path in [root, *root.rglob("*")] if path.is_file())
    file_states = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return compute_hash(run.key, hash_project_source(), file_states)


def _is_stamp_current(run: Run, stamp_name: str) -> bool:
    path = _get_stamp_path(run, stamp_name)
    return path.exists() and path.read_text(errors="replace").strip('"') == _compute_stamp(run, stamp_name)


def _write_stamp(run: Run, stamp_name: str) -> None:
    write_file(_get_stamp_path(run, stamp_name), json.dumps(_compute_stamp(run, stamp_name)))


def _get_stamp_path(run: Run, stamp_name: str) -> Path:
    return run.store.root / "published" / f"{stamp_name}.json"
