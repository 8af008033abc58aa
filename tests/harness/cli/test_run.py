"""The output and the exit status of `tissuebench run`."""

from pathlib import Path

import pytest

from tissuebench.harness.cli import main

FAILING_PLUGIN = """
    class Failing(Base):
        name = "failing"
        def fit(self, task): raise ValueError("deliberate failure")
"""


@pytest.fixture(scope="module")
def failed_outcome(open_workspace):
    with open_workspace() as workspace:
        flags = ["--data", workspace.sample_path, "--plugin", workspace.write_plugin(FAILING_PLUGIN), "--seeds", 1]
        return workspace.run_cli("run", *flags, "--methods", "failing,random", "--out", workspace.directory / "out")


def test_failed_trial_gives_exit_status_1(failed_outcome):
    assert failed_outcome.exit_status == 1


def test_failed_trial_is_printed_with_its_cause(failed_outcome):
    assert "failing failed on slide: ValueError: deliberate failure" in failed_outcome.stdout


def test_run_prints_the_report_path(failed_outcome):
    assert Path(failed_outcome.stdout.rpartition("Report: ")[2].strip()).is_file()


def test_dry_run_counts_a_trial_for_each_section_value_and_seed(simulated, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated(sections=2).to_anndata().write_h5ad("sections.h5ad")
    assert (
        main(["run", "--data", "sections.h5ad", "--methods", "kmeans", "--set", "kmeans.genes=5,9", "--dry-run"]) == 0
    )
    assert "12 trials on cpu, 12 to run" in capsys.readouterr().out


def test_dry_run_writes_nothing(sample_path, monkeypatch):
    monkeypatch.chdir(sample_path.parent)
    assert main(["run", "--data", sample_path.name, "--methods", "random", "--dry-run"]) == 0
    assert list(sample_path.parent.iterdir()) == [sample_path]
