"""The behaviour that all commands share: errors, start-up imports and the version."""

import subprocess
import sys
import tomllib
from pathlib import Path
from unittest.mock import Mock

import pytest

from tissuebench.harness.cli import main


@pytest.fixture
def assert_rejected(sample_path, capsys, monkeypatch):
    """A function that asserts that a command exits with 2, prints one line with `message`, and writes no file."""
    monkeypatch.chdir(sample_path.parent)

    def assert_command_rejected(command_line, message):
        assert main(command_line.split()) == 2
        (error_line,) = capsys.readouterr().err.splitlines()
        assert message in error_line
        assert list(sample_path.parent.iterdir()) == [sample_path]

    return assert_command_rejected


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("run", "no data"),
        ("run quik", "Did you mean 'quick'"),
        ("run quick --methods kmean", "Did you mean 'kmeans'"),
        ("run quick --set epochs=3", "METHOD.PARAM=VALUE"),
        ("run quick --seeds 0", "seeds"),
        ("run quick --plugin missing.py", "missing.py"),
        ("run --data missing.h5ad", "missing.h5ad"),
        ("run --data slide.h5ad --labels lable", "Did you mean 'label'"),
        ("run --data slide.h5ad --domains 200", "too few"),
        ("run --data slide.h5ad --data slide.h5ad", "2 times"),
        ("run --data dlfpc", "Did you mean 'dlpfc'"),
        ("run --data slid.h5ad", "Did you mean 'slide.h5ad'"),
        ("run --data dlpfc/15167 --data-root .", "Unknown sample"),
        ("run dlpfc --data-root .", "no copy"),
        ("run --samples missing.csv", "missing.csv"),
        ("run --data slide.h5ad --max-mito 20", "0.2 or as 20%"),
        ("run --data slide.h5ad --min-counts 100000", "Loosen"),
        ("run --data slide.h5ad --select section", "COLUMN=VALUE"),
        ("run --data slide.h5ad --image missing.png", "missing.png"),
        ("inspect .. --bin-size 0", "bin_size"),
        ("fetch mibitoff", "Did you mean 'mibitof'"),
        ("simulate --spots 5000000 --out large.h5ad", "spots"),
        ("simulate --out slide.h5ad", "exists"),
        ("report .", "no finished run"),
        ("reproduce .", "no finished run"),
        ("run quick --timeout 0", "timeout"),
        ("run quick --import external.csv", "NAME=FILE"),
        ("run quick --methods random --import external=missing.csv", "missing.csv"),
        ("run quick --import kmeans=missing.csv", "taken"),
        ("node --cpus -1", "negative"),
    ],
)
def test_invalid_input_is_rejected_in_one_line(command_line, message, assert_rejected):
    assert_rejected(command_line, message)


def test_invalid_ray_address_is_rejected_in_one_line(assert_rejected, monkeypatch):
    """A process that is connected to Ray ignores the address, and an earlier test may have started `ray_instance`."""
    unconnected_ray = Mock(**{"is_initialized.return_value": False})
    monkeypatch.setattr("tissuebench.harness.execution.ray_cluster.ray", unconnected_ray)
    assert_rejected("run quick --ray-address auto", "HOST:PORT")


@pytest.mark.parametrize(
    "command_line",
    [
        "list datasets",
        "list methods",
        "list suites",
        "run --data dlfpc",
        "run quick --methods kmean",
        "inspect dlfpc",
        "fetch x",
    ],
)
def test_listing_or_unknown_name_imports_no_slow_library(command_line):
    code = f"import sys; from tissuebench.harness.cli import main; main({command_line.split()}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "argparse" in modules
    assert {"numpy", "pandas", "pooch"}.isdisjoint(modules)


def test_version_flag_prints_the_project_version(capsys):
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"tissuebench {project['version']}\n"
