"""A cluster of two nodes on loopback, and a private instance inside a batch job's limits."""

import os
import shutil
from types import SimpleNamespace

import pytest

from tissuebench.harness import open_run

pytestmark = pytest.mark.slow

EXIT_TIMEOUT_SECONDS = 600
NODE_RESOURCES = ["--cpus", 1, "--memory", 2]  # logical, so they do not depend on the machine
JOB_MEMORY_MB = 2048


@pytest.fixture(scope="module")
def cluster_run(open_workspace):
    """A run of two seeds on two nodes, beside a driver with a wrong token.

    Once each node runs a fit, the plug-in, its helper and the data are deleted, and the worker node is killed.
    """
    with open_workspace() as workspace:
        directory = workspace.directory
        manager = workspace.process_manager
        driver_directory = directory / "driver"
        driver_directory.mkdir()
        (driver_directory / "scale_helper.py").write_text("SCALE = 2")
        weights_path = directory / "weights.txt"
        weights_path.write_text("7")
        plugin_path = workspace.write_plugin(f"""
            import pathlib
            def compute_shared_feature(tissue):
                with open("{directory}/calls", "a") as calls: calls.write("x")
                return tissue.x
            class Remote(Base):
                name = "remote"
                weights: pathlib.Path = None
                def features(self): return {{"x": Feature(compute_shared_feature)}}
                def fit(self, task):
                    super().fit(task)
                    open("{directory}/started-on-" + os.environ["NODE"], "w").close()
                    while os.environ["NODE"] == "worker" or not os.path.exists("{directory}/resume"): time.sleep(0.05)
                def losses(self):
                    import scale_helper
                    return {{
                        "scaled_weight": [scale_helper.SCALE * int(self.weights.read_text())],
                        "has_driver_path": [str(self.weights) == "{weights_path}"],
                    }}
        """).rename(driver_directory / "remote.py")

        port = manager.find_free_port()
        outcome = SimpleNamespace(address=f"127.0.0.1:{port}")
        head = manager.start("node", "--port", port, *NODE_RESOURCES, NODE="head")
        worker = manager.start("node", "--join", outcome.address, *NODE_RESOURCES, NODE="worker")
        outcome.head_output = head.stdout.readline()
        outcome.worker_output = worker.stdout.readline()

        run_command = ["run", "--ray-address", outcome.address]
        wrong_token_driver = manager.start(*run_command, "quick", "--methods", "random", RAY_AUTH_TOKEN="wrong")
        flags = ["--data", shutil.copy(workspace.sample_path, driver_directory), "--plugin", plugin_path]
        flags += ["--methods", "remote", "--seeds", 2, "--set", f"remote.weights={weights_path}", "--out", "out"]
        driver = manager.start(*run_command, *flags)
        manager.wait_until(lambda: len(list(directory.glob("started-on-*"))) == 2)
        outcome.network = manager.inspect_network()
        shutil.rmtree(driver_directory)
        worker.kill()
        (directory / "resume").touch()

        outcome.exit_status = driver.wait(EXIT_TIMEOUT_SECONDS)
        outcome.wrong_token_exit_status = wrong_token_driver.wait(EXIT_TIMEOUT_SECONDS)
        head.terminate()
        outcome.remaining_processes = manager.wait_for_exit()
    outcome.feature_call_count = len((directory / "calls").read_text())
    run = open_run(directory / "out")
    outcome.fits = [run.fitted(result_id) for result_id in run.records]
    return outcome


def test_head_prints_its_address(cluster_run):
    assert cluster_run.address in cluster_run.head_output


def test_worker_reports_that_it_joined(cluster_run):
    assert "Joined" in cluster_run.worker_output


def test_cluster_uses_only_loopback_by_default(cluster_run):
    assert {address.is_loopback for address in cluster_run.network.addresses} == {True}


def test_cluster_starts_no_api_server(cluster_run):
    assert cluster_run.network.api_servers == []


def test_cluster_rejects_a_wrong_token(cluster_run):
    assert cluster_run.wrong_token_exit_status == 2


def test_run_survives_the_loss_of_a_node(cluster_run):
    assert cluster_run.exit_status == 0


def test_feature_is_computed_once_for_all_nodes(cluster_run):
    assert cluster_run.feature_call_count == 1


def test_steps_need_no_files_of_the_driver(cluster_run):
    assert [fit["loss/scaled_weight"].item() for fit in cluster_run.fits] == [14] * 4
    assert [fit["loss/has_driver_path"].item() for fit in cluster_run.fits] == [False] * 4


def test_stopped_cluster_leaves_no_process(cluster_run):
    assert cluster_run.remaining_processes == []


@pytest.fixture(scope="module")
def restricted_job(open_workspace):
    """A run with one CPU, Slurm's memory limit, a long TMPDIR and an unwritable home directory.

    Trials of `serial` fail if they overlap. The estimate of `large` exceeds the memory limit.
    """
    with open_workspace() as workspace:
        directory = workspace.directory
        plugin_path = workspace.write_plugin(f"""
            class Serial(Base):
                name = "serial"
                def fit(self, task):
                    os.mkdir("{directory}/running")
                    super().fit(task)
                    time.sleep(1)
                    os.rmdir("{directory}/running")
            class Large(Base):
                name = "large"
                spot_bytes = {JOB_MEMORY_MB} * 2**20 // 300
        """)
        home_path = directory / "home"
        home_path.touch()  # a file, so that not even root can write in it
        temporary_directory = directory / ("scratch" * 12)
        temporary_directory.mkdir()
        variables = dict.fromkeys(["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "TISSUEBENCH_CACHE"], "") | {
            "HOME": str(home_path),
            "TMPDIR": str(temporary_directory),
            "SLURM_MEM_PER_NODE": str(JOB_MEMORY_MB),
        }
        flags = ["--data", workspace.sample_path, "--plugin", plugin_path, "--methods", "serial,large", "--seeds", 3]
        original_affinity = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(original_affinity)])
        try:
            driver = workspace.process_manager.start("run", *flags, "--out", "out", **variables)
        finally:
            os.sched_setaffinity(0, original_affinity)
        exit_status = driver.wait(EXIT_TIMEOUT_SECONDS)
    return SimpleNamespace(exit_status=exit_status, run=open_run(directory / "out"))


def test_private_instance_respects_the_cpu_affinity(restricted_job):
    assert set(restricted_job.run.results.query("method == 'serial'")["status"]) == {"ok"}


def test_private_instance_respects_the_slurm_memory_limit(restricted_job):
    assert set(restricted_job.run.results.query("method == 'large'")["status"]) == {"oom"}
    assert restricted_job.exit_status == 1


def test_manifest_records_the_allocation_as_the_hardware(restricted_job):
    hardware = restricted_job.run.manifest["hardware"]
    assert hardware["cpus"] == 1
    assert hardware["memory_mb"] == JOB_MEMORY_MB


def test_mlflow_needs_no_writable_home_directory(restricted_job):
    assert (restricted_job.run.output_directory / "mlflow.db").is_file()
