"""The files and the software that a command's step key covers."""

import sys

import pytest

from tissuebench.harness import load_suite
from tissuebench.harness.core.atomic_write import write_file
from tissuebench.harness.runner import prepare_plan

PERIODIC_SCRIPT = 'for index in $(seq 0 299); do echo "row$index,$((index % $(cat "${2#--file=}")))"; done > "$1"'
DEPENDENCY_FILES = ["script.py", "lib/tools.R", "versions.txt"]


@pytest.fixture
def get_fit_key(sample_path, tmp_path):
    """A function that returns the key of a command that depends on the `DEPENDENCY_FILES` in `tmp_path`."""
    for name in DEPENDENCY_FILES:
        write_file(tmp_path / name, "original")
    command = f"{{run: {sys.executable} script.py, files: lib, versions: cat versions.txt}}"
    (tmp_path / "suite.yaml").write_text(f"data: slide.h5ad\nmethods: external\ncommands: {{external: {command}}}")
    return lambda: prepare_plan(load_suite(tmp_path / "suite.yaml")).trials[0].results[0].fit_step.key


def test_command_key_ignores_modification_times(get_fit_key, tmp_path):
    original_key = get_fit_key()
    for name in DEPENDENCY_FILES:
        write_file(tmp_path / name, "original")
    assert get_fit_key() == original_key


def test_command_key_changes_with_each_dependency(get_fit_key, tmp_path):
    keys = {get_fit_key()}
    for name in DEPENDENCY_FILES:
        write_file(tmp_path / name, "edited")
        keys.add(get_fit_key())
    assert len(keys) == 1 + len(DEPENDENCY_FILES)


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("{value}", "model/nested/period.txt"),
        ("{value}", "ROOT/model/nested/period.txt"),
        ("{value}", "../NAME/model/nested/period.txt"),
        ("{value}/nested/period.txt", "model"),
        ("--file=model/nested/{value}.txt", "period"),
        ("--file=ROOT/model/nested/{value}.txt", "period"),
    ],
)
def test_file_in_an_argument_is_hashed_by_content(argument, value, execute_suite, tmp_path):
    def expand_paths(text):
        return text.replace("NAME", tmp_path.name).replace("ROOT", str(tmp_path))

    (tmp_path / "periodic.sh").write_text(PERIODIC_SCRIPT)
    commands = {"periodic": {"run": ["sh", "periodic.sh", "{output}", expand_paths(argument)], "folder": tmp_path}}
    for period in (2, 5):
        write_file(tmp_path / "model/nested/period.txt", str(period))
        run = execute_suite(commands=commands, methods="periodic", params={"periodic": {"value": expand_paths(value)}})
        assert list(run.results.query("clustering == 'native'")["k_found"]) == [period]
