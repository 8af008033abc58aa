"""The example notebook, in a real kernel."""

from pathlib import Path

import nbclient
import nbformat
import pandas as pd
import pytest

NOTEBOOK_PATH = Path(__file__).parents[1] / "docs" / "examples" / "tuning.ipynb"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def outputs(directory):
    """The data of each cell's result, by MIME type, under the cell's last line."""
    notebook = nbformat.read(NOTEBOOK_PATH, as_version=4)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
        monkeypatch.setenv("IPYTHONDIR", str(directory / "ipython"))
        nbclient.execute(notebook, cwd=str(directory), timeout=900)
    return {
        cell.source.splitlines()[-1]: output["data"]
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        if output["output_type"] == "execute_result"
    }


def test_run_is_displayed_as_tuned_leaderboard(outputs):
    assert "smooth (tuned)" in outputs["run"]["text/html"]
    assert "banksy (tuned)" in outputs["run"]["text/html"]


@pytest.mark.parametrize("line", ["run.plot_leaderboard()", 'run.plot_domains("slide 1")'])
def test_figure_is_displayed_as_image(outputs, line):
    assert "image/png" in outputs[line]


@pytest.mark.usefixtures("outputs")
def test_class_from_notebook_runs_on_workers(directory):
    results = pd.read_csv(directory / "results" / "tuning" / "results.csv").query("method == 'smooth'")
    assert set(results["status"]) == {"ok"}
    assert results.query("tuning == 'tuned'")["ari"].mean() > 0.3
