"""An interrupted or killed driver leaves no process, and loses no completed step. `long_faults.py` kills it more."""

import signal
from types import SimpleNamespace

import pandas as pd
import pytest

STOP_SIGNALS = [signal.SIGINT, signal.SIGKILL]

pytestmark = pytest.mark.slow


def get_step_mtimes(output_directory):
    return {path: path.stat().st_mtime_ns for path in output_directory.glob("store/steps/[!.]*.npz")}


def stop_driver(workspace, arguments, stop_signal):
    """Start a driver, and send it `stop_signal` once it has stored a step and started the blocking fit."""
    manager = workspace.process_manager
    marker_path = workspace.directory / "started"
    driver = manager.start(*arguments)
    manager.wait_until(lambda: marker_path.exists() and get_step_mtimes(workspace.directory / "out"))
    network = manager.inspect_network()
    driver.send_signal(stop_signal)
    exit_status = driver.wait(120)
    remaining_processes = manager.wait_for_exit()
    marker_path.unlink()
    return SimpleNamespace(network=network, exit_status=exit_status, remaining_processes=remaining_processes)


@pytest.fixture(scope="module")
def interrupted_run(open_workspace):
    """A run that is stopped by each of the `STOP_SIGNALS` and then resumed, and the same run without interruption."""
    with open_workspace() as workspace:
        directory = workspace.directory
        plugin_path = workspace.write_plugin(f"""
            import re
            class Blocking(Base):
                name = "blocking"
                def fit(self, task):
                    super().fit(task)
                    open("{directory}/started", "w").close()
                    if not os.path.exists("{directory}/resume"):
                        re.match("(a*)*b", "a" * 50)  # never returns, and never releases the GIL
        """)
        methods = "random,blocking"
        arguments = ["run", "--data", workspace.sample_path, "--plugin", plugin_path, "--methods", methods]
        arguments += ["--seeds", 1, "--out", "out"]
        stops = {stop_signal: stop_driver(workspace, arguments, stop_signal) for stop_signal in STOP_SIGNALS}
        step_mtimes = get_step_mtimes(directory / "out")
        (directory / "resume").touch()
        resumed_run = workspace.execute_suite(plugins=plugin_path, methods=methods)
        reference_run = workspace.execute_suite(plugins=plugin_path, methods=methods, out=directory / "reference")
    return SimpleNamespace(stops=stops, step_mtimes=step_mtimes, resumed_run=resumed_run, reference_run=reference_run)


@pytest.mark.parametrize(("stop_signal", "expected"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_stopped_driver_exit_status_follows_the_signal(interrupted_run, stop_signal, expected):
    assert interrupted_run.stops[stop_signal].exit_status == expected


@pytest.mark.parametrize("stop_signal", STOP_SIGNALS)
def test_stopped_driver_leaves_no_process(interrupted_run, stop_signal):
    assert interrupted_run.stops[stop_signal].remaining_processes == []


def test_private_instance_uses_only_loopback(interrupted_run):
    for stop in interrupted_run.stops.values():
        assert {address.is_loopback for address in stop.network.addresses} == {True}


def test_private_instance_starts_no_api_server(interrupted_run):
    for stop in interrupted_run.stops.values():
        assert stop.network.api_servers == []


def test_resumed_run_equals_an_uninterrupted_run(interrupted_run):
    columns = ["result_id", "ari"]
    actual = interrupted_run.resumed_run
    assert actual.ok
    pd.testing.assert_frame_equal(
        actual.results[columns], interrupted_run.reference_run.results[columns], check_exact=True
    )


def test_resumed_run_rewrites_no_stored_step(interrupted_run):
    actual = get_step_mtimes(interrupted_run.resumed_run.output_directory)
    assert interrupted_run.step_mtimes.items() <= actual.items()
