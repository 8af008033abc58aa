"""The commands `simulate` and `inspect`."""

import pytest

from tissuebench.harness.cli import main


@pytest.fixture(autouse=True)
def simulate_two_sections(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["simulate", "--spots", "200", "--sections", "2", "--out", "simulated.h5ad"]) == 0
    capsys.readouterr()


def test_inspect_prints_the_simulated_sections(capsys):
    assert main(["inspect", "simulated.h5ad"]) == 0
    assert "2: s1 (100), s2 (100)" in capsys.readouterr().out


def test_inspect_saves_a_sample_that_run_accepts(tmp_path, capsys):
    assert main(["inspect", "simulated.h5ad", "--save", "saved.h5ad"]) == 0
    assert main(["run", "--data", "saved.h5ad", "--methods", "kmeans", "--seeds", "1", "--dry-run"]) == 0
    assert "2 trials on cpu" in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["saved.h5ad", "simulated.h5ad"]
