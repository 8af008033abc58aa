"""Fixtures of the harness tests.

Runs are what costs time. Where several tests check one run, a module-scoped fixture performs it once, inside
`open_workspace()`, and returns what it observed.
"""

import io
import ipaddress
import logging
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
import uuid
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

PLUGIN_HEADER = """\
import os, signal, sys, time
import numpy as np
from tissuebench.methods.interface import Feature, Method

class Base(Method):
    clustering = "kmeans"
    def fit(self, task):
        self.x = np.log1p(task.tissue.x.toarray()[:, :10])
    def embed(self):
        return self.x
"""
RETRY_DELAY_SECONDS = 0.05
EXIT_TIMEOUT_SECONDS = 30  # without the process reaper, Ray's agents outlive a killed driver by a minute


class ProcessManager:
    """Starts `tissuebench` commands in `directory`, and tracks their descendants by an environment variable."""

    def __init__(self, directory):
        self._directory = directory
        self._marker = uuid.uuid4().hex
        self._children = []

    def start(self, *arguments, **variables):
        """Start `tissuebench *arguments` with the additional environment `variables`, and return its `Popen`."""
        process = subprocess.Popen(
            [Path(sys.executable).with_name("tissuebench"), *map(str, arguments)],
            cwd=variables.pop("cwd", self._directory),
            env=os.environ | {"TEST_PROCESS_MARKER": self._marker} | variables,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        self._children.append(process)
        return process

    def list_live_processes(self):
        processes = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_marked = process.environ().get("TEST_PROCESS_MARKER") == self._marker
                if is_marked and process.status() != psutil.STATUS_ZOMBIE:
                    processes.append(process)
        return processes

    def wait_for_exit(self, timeout_seconds=EXIT_TIMEOUT_SECONDS):
        """Wait until all tracked processes have exited, and return those that are alive after `timeout_seconds`."""
        with suppress(TimeoutError):
            self.wait_until(lambda: not self.list_live_processes(), timeout_seconds)
        return self.list_live_processes()

    def inspect_network(self):
        """Return the IP `addresses` of both ends of the processes' sockets, and their Ray `api_servers`."""
        pids = {process.pid for process in self.list_live_processes()}
        connections = [connection for connection in psutil.net_connections() if connection.pid in pids]
        hosts = {end.ip for connection in connections for end in (connection.laddr, connection.raddr) if end}
        command_lines = [
            " ".join(process.info["cmdline"] or ())
            for process in psutil.process_iter(["cmdline"])
            if process.pid in pids
        ]
        return SimpleNamespace(
            addresses={ipaddress.ip_address(host.removeprefix("::ffff:")) for host in hosts},
            api_servers=[command_line for command_line in command_lines if "dashboard.py" in command_line],
        )

    def close(self):
        for process in self._children:
            process.kill()
            process.wait()
            process.stdout.close()
        for process in self.wait_for_exit(5):  # the process reapers also have files to remove
            with suppress(psutil.NoSuchProcess):
                process.kill()

    @staticmethod
    def wait_until(condition, timeout_seconds=300):
        deadline = time.monotonic() + timeout_seconds
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"The condition did not hold within {timeout_seconds} s.")
            time.sleep(0.1)

    @staticmethod
    def find_free_port():
        with socket.create_server(("127.0.0.1", 0)) as server:
            return server.getsockname()[1]


class Workspace:
    """The function-scoped fixtures of this file, for a fixture of a wider scope.

    Attributes:
        directory: Stands for `tmp_path`.
        monkeypatch: Undone when the workspace closes.
        log: Receives the messages of tissuebench's logger.
    """

    def __init__(self, directory, sample, monkeypatch, process_manager):
        self.directory = directory
        self.monkeypatch = monkeypatch
        self.process_manager = process_manager
        self.log = io.StringIO()
        self.sample_path = _write_sample(directory, sample)
        self.write_plugin = partial(_write_plugin, directory)
        self.execute_suite = partial(_execute_suite, directory, self.sample_path)
        self.enable_gpu = partial(_enable_gpu, monkeypatch)

    def run_suite(self, **settings):
        """Like `execute_suite`, but also publish the tables, the report and the MLflow runs."""
        from tissuebench.harness import run

        return run(_build_suite(self.directory, self.sample_path, settings), progress=False)

    @staticmethod
    def run_cli(*arguments):
        """Run a command in this process, and return its `exit_status`, `stdout` and `stderr`."""
        from tissuebench.harness.cli import main

        with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
            exit_status = main([str(argument) for argument in arguments])
        return SimpleNamespace(exit_status=exit_status, stdout=stdout.getvalue(), stderr=stderr.getvalue())


@pytest.fixture(scope="session")
def ray_instance():
    """One Ray instance for all runs. Its CPUs, GPU and memory are logical, so they do not depend on the machine."""
    from tissuebench.harness.execution.ray_cluster import connect_to_ray

    with connect_to_ray(num_cpus=2, num_gpus=1, _memory=8 * 2**30):
        yield


@pytest.fixture(scope="session")
def open_workspace(ray_instance, sample, tmp_path_factory):
    """A context manager that yields a `Workspace` with an empty feature cache and no MLflow server."""

    @contextmanager
    def open_new_workspace():
        directory = tmp_path_factory.mktemp("workspace")
        logger = logging.getLogger("tissuebench")
        with pytest.MonkeyPatch.context() as monkeypatch, closing(ProcessManager(directory)) as manager:
            monkeypatch.setenv("TISSUEBENCH_CACHE", str(tmp_path_factory.mktemp("features")))
            monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
            monkeypatch.setattr("tissuebench.harness.execution.scheduler.RETRY_DELAY_SECONDS", RETRY_DELAY_SECONDS)
            workspace = Workspace(directory, sample, monkeypatch, manager)
            monkeypatch.setattr(logger, "handlers", [*logger.handlers, logging.StreamHandler(workspace.log)])
            yield workspace

    return open_new_workspace


@pytest.fixture
def usable_gpu(monkeypatch):
    """Make the logical GPU of `ray_instance` pass the probe."""
    _enable_gpu(monkeypatch)


@pytest.fixture(autouse=True)
def shorten_retry_delay(monkeypatch):
    if scheduler := sys.modules.get("tissuebench.harness.execution.scheduler"):
        monkeypatch.setattr(scheduler, "RETRY_DELAY_SECONDS", RETRY_DELAY_SECONDS)


@pytest.fixture
def sample_path(tmp_path, sample):
    """The path of `slide.h5ad`, which holds `sample`: 300 spots, 80 genes and 3 classes."""
    return _write_sample(tmp_path, sample)


@pytest.fixture
def write_plugin(tmp_path):
    """A function that writes `PLUGIN_HEADER` and its `source` argument to `mine.py`, and returns that path."""
    return partial(_write_plugin, tmp_path)


@pytest.fixture
def execute_suite(ray_instance, tmp_path, sample_path):
    """A function that executes a suite without publishing its outputs, which takes longer than most trials here."""
    return partial(_execute_suite, tmp_path, sample_path)


@pytest.fixture
def process_manager(tmp_path):
    with closing(ProcessManager(tmp_path)) as manager:
        yield manager


def _write_sample(directory, sample):
    path = directory / "slide.h5ad"
    sample.to_anndata().write_h5ad(path)
    return path


def _write_plugin(directory, source):
    path = directory / "mine.py"
    path.write_text(PLUGIN_HEADER + textwrap.dedent(source))
    return path


def _enable_gpu(monkeypatch):
    report = {"names": {"0": "Logical"}, "free_bytes": [16 * 2**30], "errors": []}
    monkeypatch.setattr("tissuebench.harness.execution.device._probe_cluster", lambda: report)


def _build_suite(directory, sample_path, settings):
    from tissuebench.harness import Suite

    return Suite(**{"data": sample_path, "methods": "random", "seeds": 1, "out": directory / "out"} | settings)


def _execute_suite(directory, sample_path, suite=None, **settings):
    from tissuebench.harness.runner import execute_plan, prepare_plan
    from tissuebench.harness.storage.store import Store

    suite = suite or _build_suite(directory, sample_path, settings)
    plan = prepare_plan(suite)
    store = Store(suite.output_directory, suite.cache)
    with store.lock():
        return execute_plan(plan, store, progress=False)
