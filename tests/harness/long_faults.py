"""The faults that take minutes to test: `make test-faults`."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import pairwise
from types import SimpleNamespace

import pandas as pd
import pytest
import requests

from tissuebench.harness import open_run
from tissuebench.harness.outputs.mlflow_sync import MlflowClient, get_local_uri

KILL_COUNT = 10
TRIAL_COUNT = 500
STEP_PATTERN = "store/steps/[!.]*"
ARTIFACT_PATTERN = "mlartifacts/*"
NOISY_PLUGIN = """
    class Noisy(Base):
        name = "noisy"
        clustering = None
        gene: int = 0
        def embed(self): return None
        def predict(self): return (self.x[:, self.gene] + np.random.rand(len(self.x))).argsort().argsort() // 100
"""


def count_files(directory, pattern):
    return sum(1 for _ in directory.glob(pattern))


def list_mlflow_statuses(uri):
    return [mlflow_run.info.status for mlflow_run in MlflowClient(uri).search_runs(["1"])]


def choose_kill_points(step_count, generator):
    """Return a glob pattern and a file count for each kill: one at start-up, two during MLflow, the rest in trials."""
    points = [(STEP_PATTERN, 0)]
    points += [(STEP_PATTERN, count) for count in sorted(generator.sample(range(step_count), KILL_COUNT - 3))]
    return points + [(ARTIFACT_PATTERN, count) for count in sorted(generator.sample(range(400), 2))]


@pytest.fixture(scope="module")
def killed_run(open_workspace):
    """A run of `TRIAL_COUNT` trials that is killed `KILL_COUNT` times, and the same run without interruption."""
    with open_workspace() as workspace:
        manager = workspace.process_manager
        directory = workspace.directory / "killed"
        reference_directory = workspace.directory / "reference"
        arguments = ["run", "--data", workspace.sample_path, "--plugin", workspace.write_plugin(NOISY_PLUGIN)]
        arguments += ["--methods", "kmeans,noisy", "--set", "noisy.gene=0,1,2,3", "--seeds", 100]
        assert manager.start(*arguments, "--out", reference_directory).wait() == 0
        generator = random.Random(0)

        def kill_driver(pattern, file_count):
            driver = manager.start(*arguments, "--out", directory)
            time.sleep(generator.uniform(1, 6))
            manager.wait_until(lambda: count_files(directory, pattern) >= file_count, timeout_seconds=900)
            driver.kill()
            return SimpleNamespace(
                exit_status=driver.wait(),
                remaining_processes=manager.wait_for_exit(),
                step_mtimes={path: path.stat().st_mtime_ns for path in directory.glob(STEP_PATTERN)},
            )

        kill_points = choose_kill_points(count_files(reference_directory, STEP_PATTERN), generator)
        kills = [kill_driver(pattern, file_count) for pattern, file_count in kill_points]
        exit_status = manager.start(*arguments, "--out", directory).wait()
    return SimpleNamespace(
        kills=kills, exit_status=exit_status, directory=directory, reference_directory=reference_directory
    )


def test_every_kill_interrupts_a_running_driver(killed_run):
    assert [kill.exit_status for kill in killed_run.kills] == [-signal.SIGKILL] * KILL_COUNT


def test_kills_leave_no_process(killed_run):
    assert [kill.remaining_processes for kill in killed_run.kills] == [[]] * KILL_COUNT


def test_kills_lose_no_stored_step(killed_run):
    for earlier_kill, later_kill in pairwise(killed_run.kills):
        assert earlier_kill.step_mtimes.items() <= later_kill.step_mtimes.items()


def test_killed_run_finishes(killed_run):
    assert killed_run.exit_status == 0
    assert open_run(killed_run.directory).ok


def test_killed_run_has_the_reference_results(killed_run):
    actual, expected = (
        pd.read_csv(directory / "results.csv").drop(columns=["seconds", "peak_mb"])
        for directory in (killed_run.directory, killed_run.reference_directory)
    )
    assert expected["trial_id"].nunique() == TRIAL_COUNT
    assert actual.equals(expected)


def test_killed_run_has_the_reference_domains(killed_run):
    actual = pd.read_parquet(killed_run.directory / "domains.parquet")
    assert actual.equals(pd.read_parquet(killed_run.reference_directory / "domains.parquet"))


def test_killed_run_has_one_finished_mlflow_run_for_each_trial(killed_run):
    assert list_mlflow_statuses(get_local_uri(killed_run.directory)) == ["FINISHED"] * (1 + TRIAL_COUNT)


@pytest.fixture(scope="module")
def server_outage(open_workspace):
    """A run whose MLflow server is down, and its repetition once the server is up."""
    with open_workspace() as workspace:
        manager = workspace.process_manager
        port = manager.find_free_port()
        uri = f"http://127.0.0.1:{port}"
        arguments = ["run", "--data", workspace.sample_path, "--methods", "random", "--seeds", 2]
        outcome = SimpleNamespace(first_exit_status=manager.start(*arguments, MLFLOW_TRACKING_URI=uri).wait())
        outcome.first_run = open_run(workspace.directory / "results/benchmark")

        def is_server_healthy():
            with suppress(requests.ConnectionError):
                return requests.get(f"{uri}/health", timeout=60).ok
            return False

        command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
        variables = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        with subprocess.Popen(command, cwd=workspace.directory, env=variables, start_new_session=True) as server:
            try:
                manager.wait_until(is_server_healthy)
                outcome.second_exit_status = manager.start(*arguments, MLFLOW_TRACKING_URI=uri).wait()
                outcome.mlflow_statuses = list_mlflow_statuses(uri)
            finally:
                os.killpg(server.pid, signal.SIGKILL)
    return outcome


def test_run_succeeds_while_the_mlflow_server_is_down(server_outage):
    assert server_outage.first_exit_status == 0
    assert server_outage.first_run.ok


def test_mlflow_server_is_updated_by_the_next_run(server_outage):
    assert server_outage.second_exit_status == 0
    assert server_outage.mlflow_statuses == ["FINISHED"] * 3
