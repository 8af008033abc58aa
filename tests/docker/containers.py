"""The image and the compose file: `make test-containers`."""

import importlib.util
import json
import os
import subprocess
import textwrap
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from tissuebench.harness import run
from tissuebench.harness.cli import main
from tissuebench.harness.core import containers
from tissuebench.harness.inputs.method_grid import get_parameters
from tissuebench.methods import registry

REPOSITORY_ROOT = Path(__file__).parents[2]
IMAGE = os.environ.get("TISSUEBENCH_TEST_IMAGE", "tissuebench")
SHORT_TRAINING = {"epochs": 5, "dec_epochs": 3, "ae_epochs": 3, "steps": 5, "rounds": 1, "sweeps": 100}
STOP_TIMEOUT_SECONDS = 60
COMMAND_SCRIPT = """
    import socket, sys, threading, time
    output_path, mode = sys.argv[1:]
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    buffer = b"x" * (300 << 20)
    if mode == "block": threading.Event().wait()
    time.sleep(2)
    open(output_path, "w").write("".join(f"row{index},{index % 3}\\n" for index in range(100)))
"""


def list_running_containers():
    names = subprocess.check_output([containers.find_engine(), "ps", "--format", "{{.Names}}"], text=True).split()
    return {name for name in names if name.startswith("tissuebench-")}


def test_image_does_not_run_as_root():
    command = [containers.find_engine(), "run", "--rm", "--entrypoint=id", IMAGE, "-u"]
    assert subprocess.check_output(command) == b"1000\n"


@pytest.fixture(scope="module")
def docker_bench_directory(tmp_path_factory):
    """The output directory of `make docker-bench`. Its name has a space."""
    directory = tmp_path_factory.mktemp("docker-bench") / "my results"
    variables = [f"IMAGE={IMAGE}", f"OUT={directory}", "ARGS=--methods kmeans --seeds 1"]
    subprocess.run(["make", "-C", REPOSITORY_ROOT, "docker-bench", *variables], check=True)
    return directory


def test_docker_bench_outputs_belong_to_the_caller(docker_bench_directory):
    assert {path.stat().st_uid for path in docker_bench_directory.parent.rglob("*")} == {os.getuid()}


def test_docker_bench_records_the_image_digest(docker_bench_directory):
    manifest = json.loads((docker_bench_directory / "manifest.json").read_text())
    assert manifest["image_digest"] == containers.get_image_id(IMAGE)


def test_docker_bench_results_reproduce_on_the_host(docker_bench_directory, capfd):
    assert main(["reproduce", str(docker_bench_directory)]) == 0
    assert "3 identical" in capfd.readouterr().out


def test_host_results_on_real_samples_reproduce_in_the_image(real_data, tmp_path, capfd):
    data = [real_data / "dlpfc/151673", real_data / "starmap/mpfc_BZ5.h5ad"]
    params = {"deepst-2025": {"epochs": 50, "dec_epochs": 10}}
    assert run(data=data, methods="deepst-2025,smooth-pca,kmeans", params=params, seeds=1, out=tmp_path).ok
    assert main(["reproduce", str(tmp_path), "--container", "--image", IMAGE]) == 0
    assert "6 identical, 0 equivalent, 0 unverifiable, 0 different" in capfd.readouterr().out


@pytest.mark.parametrize("joint", [False, True])
def test_every_method_reproduces_in_the_image(joint, resnet_weights, tmp_path, capfd):
    methods = [name for name in registry.METHODS if ("sections" in registry.get_method_class(name).needs) == joint]
    overrides = SHORT_TRAINING | {"weights": resnet_weights}
    params = {
        name: {key: overrides[key] for key in overrides.keys() & get_parameters(registry.get_method_class(name)())}
        for name in methods
    }
    data = {"simulate": {"spots": 200, "genes": 80, "layers": 3, "islands": 0, "sections": 2 if joint else 1}}
    assert run(data=data, methods=methods, params=params, joint=joint, seeds=1, out=tmp_path).ok
    assert main(["reproduce", str(tmp_path), "--container", "--image", IMAGE]) == 0
    skipped_count = int(joint and not importlib.util.find_spec("scanorama"))  # the image always has it
    expected = f"{len(methods) - skipped_count} identical, 0 equivalent, {skipped_count} unverifiable, 0 different"
    assert expected in capfd.readouterr().out


@pytest.fixture(scope="module")
def command_outcome(tmp_path_factory):
    """The native rows of a containerised command that finishes, and of one that blocks until its timeout.

    Only the second run has a short timeout, and the blocking fit is the only step that it executes.
    """
    directory = tmp_path_factory.mktemp("command")
    (directory / "script.py").write_text(textwrap.dedent(COMMAND_SCRIPT))
    commands = {"containerised": {"run": "python script.py {output} {mode}", "image": IMAGE, "folder": directory}}
    settings = {"data": {"simulate": {"spots": 100}}, "commands": commands, "methods": "containerised", "seeds": 1}

    def run_command(mode, **limits):
        results = run(**settings, **limits, params={"containerised": {"mode": mode}}, out=directory / "out").results
        return results.query("clustering == 'native'").iloc[0]

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
        return SimpleNamespace(
            original_containers=list_running_containers(),
            finished_row=run_command("finish"),
            blocked_row=run_command("block", timeout=20),
        )


def test_command_container_has_only_a_loopback_interface(command_outcome):
    assert command_outcome.finished_row["status"] == "ok"  # `COMMAND_SCRIPT` fails on any other interface


def test_command_container_costs_are_measured(command_outcome):
    assert 300 < command_outcome.finished_row["peak_mb"] < 400
    assert command_outcome.finished_row["seconds"] >= 2


def test_command_container_is_stopped_after_a_timeout(command_outcome):
    assert command_outcome.blocked_row["status"] == "timeout"
    deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
    while list_running_containers() - command_outcome.original_containers:
        assert time.monotonic() < deadline
        time.sleep(0.5)


@pytest.fixture
def compose_services():
    return yaml.safe_load((REPOSITORY_ROOT / "docker/compose.yaml").read_text())["services"]


def test_compose_publishes_ports_only_on_loopback(compose_services):
    ports = [port for service in compose_services.values() for port in service.get("ports", ())]
    assert {port.partition(":")[0] for port in ports} == {"127.0.0.1"}


@pytest.mark.parametrize("name", ["head", "worker"])
def test_compose_node_requires_a_token(compose_services, name):
    service = compose_services[name]
    assert service["command"][0] == "node"
    assert service["environment"]["RAY_AUTH_TOKEN"].startswith("${RAY_AUTH_TOKEN:?")
