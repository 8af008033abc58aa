"""Log a stored run to MLflow: a parent run for the suite, and a child run for each trial."""

import json
import logging
import math
import os
import re
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote

import pandas as pd

from tissuebench.harness.core.atomic_write import write_atomically
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.steps.fit import LOSS_PREFIX
from tissuebench.harness.storage.run import Run
from tissuebench.harness.storage.store import MLFLOW_DATABASE, Store
from tissuebench.reports.figures.maps import MapRenderer, encode_image

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # read when MLflow is imported
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

from mlflow import MlflowClient
from mlflow.entities import Metric, Param

logging.getLogger("mlflow").setLevel(logging.WARNING)

log = logging.getLogger("tissuebench")

Row = dict[Any, Any]  # of `Run.results`, with None for a missing K

EXPERIMENT_NAME = "tissuebench"
STORE_TAG = "tissuebench.store"  # the store's id
ITEM_TAG = "tissuebench.item"  # a hash of the suite's name and, for a child run, the trial's id
CONTENT_TAG = "tissuebench.content"  # a hash of what was logged; it is set last
PARENT_TAG = "mlflow.parentRunId"
MAX_CURVE_POINTS = 100
MAX_RUN_NAME_LENGTH = 250
PARAMETER_COLUMNS = [
    "dataset",
    "sample",
    "donor",
    "method",
    "budget",
    "track",
    "split",
    "revealed",
    "seed",
    "threads",
    "device",
    "role",
    "tuning",
    "perturbation",
    "perturbation_degree",
]
UI_VIEW_KEY = "scores"
UI_METRICS = ("ari", "matched_ari", "nmi", "coherence", "seconds")
UI_PARAMETERS = ("method", "sample", "seed")


def get_local_uri(output_directory: Path) -> str:
    """Return the tracking URI of the MLflow database in `output_directory`."""
    return _format_sqlite_uri(output_directory / MLFLOW_DATABASE)


def serve_ui(output_directory: Path, port: int) -> NoReturn:
    """Replace this process with MLflow's web server for `output_directory`, on `port` of the loopback interface."""
    arguments = ["--backend-store-uri", get_local_uri(output_directory), "--host", "127.0.0.1", "--port", str(port)]
    arguments += ["--workers", "1", "--no-serve-artifacts"]
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *arguments])


def sync_run(run: Run, tracking_uri: str | None = None) -> None:
    """Bring MLflow up to date. Nothing is logged twice, and an outdated or incomplete child run is replaced.

    Args:
        run: The stored run.
        tracking_uri: An MLflow server. By default, the output directory's database, which is rebuilt if it is damaged.
    """
    RunLogger(run.store, tracking_uri).log_suite(run)


def create_ui_link(output_directory: Path, port: int) -> str:
    """Save a view of all trials with their scores, best first, and return its address on the server at `port`.

    MLflow's table shows no metric by default, and a URL can select columns only through a saved view.
    """
    client = MlflowClient(get_local_uri(output_directory))
    experiment = client.get_experiment_by_name(EXPERIMENT_NAME)
    if experiment is None:
        return f"http://127.0.0.1:{port}"
    view = {
        "searchFilter": "tags.status != ''",  # without the parent runs, the trials are not collapsed under them
        "orderByKey": "metrics.`ari`",
        "orderByAsc": False,
        "selectedColumns": [
            *(f"metrics.`{name}`" for name in UI_METRICS),
            *(f"params.`{name}`" for name in UI_PARAMETERS),
        ],
    }
    client.set_experiment_tag(experiment.experiment_id, f"mlflow.sharedViewState.{UI_VIEW_KEY}", json.dumps(view))
    return f"http://127.0.0.1:{port}/#/experiments/{experiment.experiment_id}/runs?viewStateShareKey={UI_VIEW_KEY}"


def has_matching_metrics(run: Run, database: Path) -> bool:
    """Whether the trials of `run` that `database` holds have the store's scores. MLflow may write to `database`."""
    if not _is_database_intact(database):
        return False
    client = MlflowClient(_format_sqlite_uri(database))
    experiment = client.get_experiment_by_name(EXPERIMENT_NAME)
    logged_runs = _find_logged_runs(client, experiment.experiment_id, None) if experiment else {}
    for trial_id, rows in run.results.groupby("trial_id", sort=False):
        child = logged_runs.get(compute_hash(run.manifest["suite"]["name"], trial_id))
        if child is None:
            continue
        is_current = child.data.tags.get(CONTENT_TAG) == _hash_trial(run, rows, child.data.tags.get(PARENT_TAG))
        if is_current and not _get_metrics(run, rows.to_dict("records")).items() <= child.data.metrics.items():
            return False
    return True


class RunLogger:
    """Logs runs of one store, without repeating what MLflow already has.

    Args:
        store: The store.
        tracking_uri: An MLflow server, or None for the output directory's database.
    """

    def __init__(self, store: Store, tracking_uri: str | None) -> None:
        directory = store.output_directory
        if not tracking_uri:
            _prepare_database(directory / MLFLOW_DATABASE)
        artifact_location = None if tracking_uri else (directory.resolve() / "mlartifacts").as_uri()
        self._store_id = str(store.id)
        self._client = MlflowClient(tracking_uri or get_local_uri(directory))
        self._experiment_id = _get_or_create_experiment(self._client, artifact_location)
        self._logged_runs = _find_logged_runs(self._client, self._experiment_id, store.id if tracking_uri else None)
        self._renderers: dict[str, MapRenderer] = {}  # only the latest sample's, because each holds all its spots

    def log_trials(self, run: Run) -> str:
        """Log a child run for each trial of `run`, which may be incomplete, and return the id of their parent."""
        suite_name = run.manifest["suite"]["name"]
        item_key = compute_hash(suite_name)
        if item_key not in self._logged_runs:
            self._logged_runs[item_key] = self._client.get_run(self._create_run(item_key, suite_name, {}))
        parent_id = self._logged_runs[item_key].info.run_id
        for _, results in run.results.groupby("sample", sort=False):
            for trial_id, rows in results.groupby("trial_id", sort=False):
                self._log_trial(run, compute_hash(suite_name, trial_id), rows, parent_id)
        return parent_id

    def log_suite(self, run: Run) -> None:
        """Log all trials of the finished and published `run`, and complete their parent."""
        parent_id = self.log_trials(run)
        parent = self._logged_runs[compute_hash(run.manifest["suite"]["name"])]
        content_hash = compute_hash(run.manifest, run.results.to_json())
        if parent.data.tags.get(CONTENT_TAG) != content_hash:
            for file_name in ("manifest.json", "results.csv"):
                self._client.log_artifact(parent_id, run.output_directory / file_name)
            self._finish_run(parent_id, run.ok, content_hash)

    def _log_trial(self, run: Run, item_key: str, table: pd.DataFrame, parent_id: str) -> None:
        content_hash = _hash_trial(run, table, parent_id)
        if logged_run := self._logged_runs.get(item_key):
            if logged_run.data.tags.get(CONTENT_TAG) == content_hash:
                return
            self._client.delete_run(logged_run.info.run_id)
        rows = table.to_dict("records")
        row = rows[0]
        tags = {PARENT_TAG: parent_id, "trial_id": row["trial_id"], "status": row["status"]}
        split = f" · {row['split']} {row['revealed']:.0%}" if row["split"] else ""
        run_id = self._create_run(item_key, f"{row['entry']} · {row['sample']}{split} · seed {row['seed']}", tags)
        self._log_artifacts(run, run_id, rows)

        parameters = {name: row[name] for name in PARAMETER_COLUMNS if row[name] != "" and pd.notna(row[name])}
        parameters |= {_sanitise_key(f"method.{name}"): value for name, value in json.loads(row["params"]).items()}
        metric_points = [(key, value, 0) for key, value in _get_metrics(run, rows).items()]
        if row["status"] == "ok":
            metric_points += self._list_loss_points(run, row["result_id"])
        timestamp_ms = int(time.time() * 1000)
        self._client.log_batch(
            run_id,
            [Metric(key, float(value), timestamp_ms, step) for key, value, step in metric_points],
            [Param(key, str(value)) for key, value in parameters.items()],
        )
        self._finish_run(run_id, {row["status"] for row in rows} <= {"ok", "skipped"}, content_hash)

    def _log_artifacts(self, run: Run, run_id: str, rows: list[Row]) -> None:
        first_row = rows[0]
        if first_row["sample"] not in self._renderers:
            self._renderers = {first_row["sample"]: MapRenderer(run.read_spots(first_row["sample"]))}
        renderer = self._renderers[first_row["sample"]]
        with tempfile.TemporaryDirectory() as directory:
            if first_row["status"] == "ok" and (output := run.read_log(first_row["result_id"])):
                Path(directory, "output.txt").write_text(output, "utf-8")
            for row, prefix, suffix in _iter_results(rows):
                if row["status"] == "ok" and row["clustering"] == "native":
                    pixels = renderer.draw_domains(run.read_domains(row["result_id"]))
                    Path(directory, f"domains{suffix}.png").write_bytes(encode_image(pixels))
                if (traceback := run.records[row["result_id"]]["traceback"]) is not None:
                    path = Path(directory, f"{prefix}traceback{suffix}.txt")
                    path.write_text(f"{row['message']}\n{traceback}", "utf-8")
            self._client.log_artifacts(run_id, directory)

    def _list_loss_points(self, run: Run, result_id: str) -> list[tuple[str, float, int]]:
        """Return the key, loss and epoch of evenly spaced points of each training curve, including its last."""
        points = []
        for name, losses in run.fitted(result_id).items():
            if name.startswith(LOSS_PREFIX) and len(losses):
                epochs = {*range(0, len(losses), math.ceil(len(losses) / MAX_CURVE_POINTS)), len(losses) - 1}
                points += [(_sanitise_key(name), losses[epoch], epoch) for epoch in sorted(epochs)]
        return points

    def _create_run(self, item_key: str, name: str, tags: dict[str, str]) -> str:
        tags = {STORE_TAG: self._store_id, ITEM_TAG: item_key, **tags}
        return self._client.create_run(self._experiment_id, tags=tags, run_name=name[:MAX_RUN_NAME_LENGTH]).info.run_id

    def _finish_run(self, run_id: str, has_succeeded: bool, content_hash: str) -> None:
        self._client.set_terminated(run_id, "FINISHED" if has_succeeded else "FAILED")
        self._client.set_tag(run_id, CONTENT_TAG, content_hash)


def _format_sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database.resolve()))}"


def _prepare_database(database: Path) -> None:
    """Rename `database` if it is damaged, and create it if it does not exist."""
    if database.exists() and not _is_database_intact(database):
        backup_path = database.rename(database.with_name(f"{MLFLOW_DATABASE}.damaged-{time.time_ns()}"))
        log.warning("%s is damaged, and is rebuilt from the store. The damaged file is %s.", database, backup_path.name)
    if not database.exists():
        with write_atomically(database) as partial_path:  # MLflow cannot open one whose creation was interrupted
            MlflowClient(_format_sqlite_uri(partial_path)).search_experiments()


def _is_database_intact(database: Path) -> bool:
    try:
        with closing(sqlite3.connect(database)) as connection:
            return connection.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",)
    except sqlite3.OperationalError:  # it is locked or unreadable, which is no reason to replace it
        raise
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        return False


def _get_or_create_experiment(client: MlflowClient, artifact_location: str | None) -> str:
    if experiment := client.get_experiment_by_name(EXPERIMENT_NAME):
        experiment_id = experiment.experiment_id
        if experiment.lifecycle_stage != "active":
            client.restore_experiment(experiment_id)
        if not artifact_location or experiment.artifact_location == artifact_location:
            return experiment_id
        # The output directory has moved, and this experiment would keep writing artifacts to its old location.
        client.rename_experiment(experiment_id, f"{EXPERIMENT_NAME} before move {experiment_id}")
    return client.create_experiment(EXPERIMENT_NAME, artifact_location)


def _find_logged_runs(client: MlflowClient, experiment_id: str, store_id: str | None) -> dict[str, Any]:
    """Return a store's MLflow runs by `ITEM_TAG`. A local database has only one store, and needs no `store_id`."""
    query = f"tags.`{STORE_TAG}` = '{store_id}'" if store_id else f"tags.`{STORE_TAG}` LIKE '%'"
    logged_runs: dict[str, Any] = {}
    page_token = None
    while True:
        page = client.search_runs([experiment_id], query, page_token=page_token)
        logged_runs |= {logged_run.data.tags[ITEM_TAG]: logged_run for logged_run in page}
        page_token = page.token
        if not page_token:
            return logged_runs


def _hash_trial(run: Run, rows: pd.DataFrame, parent_id: str) -> str:
    return compute_hash(parent_id, rows.to_json(orient="records"), run.manifest["samples"][rows["sample"].iloc[0]])


def _iter_results(rows: list[Row]) -> Iterator[tuple[Row, str, str]]:
    """Yield each of a trial's rows, with the prefix and the suffix of its metrics' names."""
    has_several_k = len({row["k_requested"] for row in rows}) > 1
    for row in rows:
        prefix = "" if row["clustering"] == "native" else "matched_"
        suffix = f"_k{row['k_requested'] or 'auto'}" if has_several_k else ""
        yield row, prefix, suffix


def _get_metrics(run: Run, rows: list[Row]) -> dict[str, float]:
    return {
        prefix + name + suffix: float(row[name])
        for row, prefix, suffix in _iter_results(rows)
        for name in ["k_requested", "k_found", *run.manifest["measures"]]
        if pd.notna(row[name])
    }


def _sanitise_key(name: str) -> str:
    """Replace the characters that MLflow rejects in the name of a parameter or a metric."""
    return re.sub(r"[^\w.-]", "_", name)
