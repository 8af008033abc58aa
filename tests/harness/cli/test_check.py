"""`tissuebench check` and `tissuebench list methods NAME`."""

import dataclasses

import pytest

from tissuebench.harness.cli import main
from tissuebench.methods.registry import METHODS, get_method_class

METHOD = """
class Mine(Base):
    name = "mine"
    {attribute}
    width: int = 3
    def fit(self, task):
        super().fit(task)
        {statement}
"""


@pytest.fixture
def check(write_plugin, capsys):
    def run_check(statement="pass", attribute="", *arguments):
        path = write_plugin(METHOD.format(statement=statement, attribute=attribute))
        exit_status = main(["check", str(path), *arguments])
        lines = capsys.readouterr().out.splitlines()
        return exit_status, [line.split(maxsplit=1)[1].partition(":")[0] for line in lines if "  failed" in line]

    return run_check


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_check_passes_correct_method(check):
    assert check("self.x = np.nan_to_num(self.x) + np.random.default_rng(task.seed).random(self.x.shape)") == (0, [])


@pytest.mark.parametrize(
    ("statement", "attribute", "expected"),
    [
        ("self.x = self.x[1:]", "", "shapes"),
        ("self.x += np.random.default_rng().random(self.x.shape)", "", "same seed"),
        ("self.x = np.c_[self.x, task.tissue.coords]", "", "coordinate unit"),
        ("self.x /= task.tissue.x.sum(axis=1)[:, None]", "", "empty spots and genes"),
        ("self.x = np.nan_to_num(self.x)", "search_space = {'widht': [1, 2]}", "search space"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_check_names_defect(check, statement, attribute, expected):
    exit_status, failed_checks = check(statement, attribute)
    assert exit_status == 1
    assert failed_checks[0] == expected


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_check_applies_set_values(check):
    statement = "self.x = np.nan_to_num(self.x)[self.width :]"
    assert check(statement)[0] == 1
    assert check(statement, "", "--set", "mine.width=0")[0] == 0


def test_method_help_shows_parameters_and_citation(capsys):
    assert main(["list", "methods", "graphst"]) == 0
    output = capsys.readouterr().out
    assert "Long et al." in output
    assert "epochs: int = 600" in output
    assert "--search tries 3, 6, 12." in output


@pytest.mark.parametrize("name", METHODS)
def test_method_help_describes_every_parameter(name, capsys):
    assert main(["list", "methods", name]) == 0
    lines = [*capsys.readouterr().out.splitlines(), ""]
    following_lines = [lines[index + 1] for index, line in enumerate(lines) if line[:2] == "  " and line[2] != " "]
    assert all(line.startswith("      ") and "--search" not in line for line in following_lines)
    assert len(following_lines) == len(dataclasses.fields(get_method_class(name)))


def test_method_help_suggests_name(capsys):
    assert main(["list", "methods", "bansky"]) == 2
    assert "Did you mean 'banksy'" in capsys.readouterr().err


def test_check_locates_exception_in_plugin(write_plugin, capsys):
    path = write_plugin(METHOD.format(statement="np.zeros(3) @ np.zeros(4)", attribute=""))
    line_number = len(path.read_text().splitlines())
    main(["check", str(path)])
    assert f"({path}, line {line_number})" in capsys.readouterr().out
