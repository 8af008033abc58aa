"""`tissuebench.run` on objects in memory, and the run that it returns."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_rand_score

import tissuebench as tb
from tissuebench.harness.outputs import mlflow_sync

CELL = """
import time
import numpy as np
import tissuebench as tb
from lab_module import transform

WIDTH = 4

class Mine(tb.Method):
    name = "<b>mine"
    clustering = "kmeans"
    offset: float = 0

    def fit(self, task):
        print("fitting with seed", task.seed)
        self.x = transform(task.tissue.x.toarray())[:, :WIDTH] + self.offset

    def embed(self):
        return self.x

    def losses(self):
        return {"train": np.array([3.0, 2.0, 1.5])}

def largest_share(labels, domains):
    return np.bincount(domains).max() / len(domains)
"""
NAME = "<b>mine"


def run_cell(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return SimpleNamespace(**namespace)


@pytest.fixture(scope="module")
def session(open_workspace, simulated):
    with open_workspace() as workspace:
        (workspace.directory / "lab_module.py").write_text("from numpy import log1p as transform")
        workspace.monkeypatch.syspath_prepend(workspace.directory)
        slides = {"a": simulated().to_anndata(), "b": simulated(seed=4).to_anndata()}

        def run_source(source, directory_name):
            cell = run_cell(source)
            methods = [cell.Mine, "random"]
            out = workspace.directory / directory_name
            return tb.run(data=slides, methods=methods, metrics=[cell.largest_share], seeds=2, out=out, progress=False)

        run = run_source(CELL, "out")
        workspace.monkeypatch.setattr("tissuebench.harness.runner.publish_if_stale", lambda *_: None)
        repeated_run = run_source("\n" + CELL, "out")
        edited_run = run_source(CELL.replace("WIDTH = 4", "WIDTH = 5"), "edited")
        del sys.modules["lab_module"]
    return SimpleNamespace(slides=slides, run=run, repeated_run=repeated_run, edited_run=edited_run)


def test_class_in_memory_runs_on_workers(session):
    expected = np.log1p(session.slides["b"].X.toarray())[:, :4]
    np.testing.assert_array_equal(session.run.get_embedding(NAME, "b"), expected)


def test_unchanged_cell_gives_same_run(session):
    assert session.repeated_run.key == session.run.key


def test_edit_changes_only_results_of_edited_class(session):
    is_unchanged = session.edited_run.results["result_id"] == session.run.results["result_id"]
    assert list(is_unchanged) == list(session.run.results["method"] == "random")
    assert session.edited_run.get_embedding(NAME, "a").shape == (300, 5)


def test_domains_align_with_obs(session):
    obs = session.slides["a"].obs[::-1].assign(domain=session.run.get_domains(NAME, "a", seed=1))
    row = session.run.results.query("method == @NAME and sample == 'a' and seed == 1").iloc[0]
    assert adjusted_rand_score(obs["label"], obs["domain"]) == pytest.approx(row["ari"])
    assert obs["domain"].value_counts(normalize=True).max() == pytest.approx(row["largest_share"])


def test_leaderboard_of_several_data_sets_is_the_overall_ranking(session):
    run = tb.open_run(session.run.output_directory)
    run.results["dataset"] = run.results["sample"]
    expected = run.results.query("clustering == 'native'").pivot_table("ari", "entry", "dataset")
    actual = run.get_leaderboard()
    assert actual["ari"].to_dict() == pytest.approx(expected.mean(axis=1).to_dict())
    assert actual["ari/a"].to_dict() == pytest.approx(expected["a"].to_dict())


def test_leaderboard_has_mean_scores(session):
    expected = session.run.results.query("clustering == 'native'").groupby("entry")["ari"].mean()
    actual = tb.open_run(session.run.output_directory).get_leaderboard(dataset="simulated")
    pd.testing.assert_series_equal(actual["ari"], expected.sort_values(ascending=False))


def test_html_escapes_names(session):
    assert "&lt;b&gt;mine" in session.run._repr_html_()
    assert NAME not in session.run._repr_html_()


def test_loss_figure_has_curve(session):
    figure = session.run.plot_losses(NAME, "a")
    assert isinstance(figure, Figure)
    assert list(figure.axes[0].lines[0].get_ydata()) == [3, 2, 1.5]


def test_domain_figure_names_each_map(session):
    titles = [text.get_text().partition("\n")[0] for text in session.run.plot_domains("a").texts]
    assert titles == ["Annotation", NAME, "random"]


def test_report_shows_loss_curves(session):
    report_directory = session.run.output_directory / "report"
    assert "Training loss" in (report_directory / "samples" / "a.html").read_text()
    assert len(list(report_directory.glob("figures/losses*.png"))) == 2


def test_output_is_published_for_each_printing_trial(session):
    logs = [path.read_text() for path in (session.run.output_directory / "trial-logs").iterdir()]
    assert sorted(logs) == [
        f"{NAME} on {name}, seed {seed}\n\nfitting with seed {seed}\n" for name in "ab" for seed in (0, 1)
    ]
    assert session.run.get_log(NAME, "a", seed=1) == "fitting with seed 1\n"


def test_output_is_attached_in_mlflow(session):
    paths = (session.run.output_directory / "mlartifacts").rglob("output.txt")
    assert sorted(path.read_text() for path in paths) == [f"fitting with seed {seed}\n" for seed in (0, 0, 1, 1)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.get_domains(NAME), "Name one as `sample`"),
        (lambda run: run.get_domains("randm", "a"), "Did you mean 'random'"),
        (lambda run: run.get_domains(NAME, "a", seed=7), "Unknown seed '7'"),
        (lambda run: run.get_leaderboard(track="integration"), "Unknown track"),
        (lambda run: run.plot_losses("random", "a"), "no training curves"),
    ],
)
def test_invalid_selection_is_input_error(session, call, message):
    with pytest.raises(tb.InputError, match=message):
        call(session.run)


@pytest.mark.usefixtures("ray_instance")
def test_trial_is_in_mlflow_while_another_runs(sample, tmp_path, monkeypatch):
    """The second trial waits until the first is logged, which would time out if logging waited for the run's end."""
    marker_path = tmp_path / "logged"
    cell = run_cell(
        "import os, time, tissuebench as tb\n"
        "class Waiting(tb.Method):\n"
        "    name = 'waiting'\n"
        "    def fit(self, task):\n"
        f"        while task.seed and not os.path.exists({str(marker_path)!r}): time.sleep(0.1)\n"
        "        self.x = task.tissue.coords\n"
        "    def embed(self): return self.x\n"
    )
    log_trials = mlflow_sync.RunLogger.log_trials
    monkeypatch.setattr(mlflow_sync.RunLogger, "log_trials", lambda *args: (log_trials(*args), marker_path.touch())[0])
    monkeypatch.setattr("tissuebench.harness.outputs.publish._publish_outputs", lambda *_: None)
    run = tb.run(data=sample.to_anndata(), methods=cell.Waiting(), seeds=2, timeout=300, out=tmp_path / "out")

    client = mlflow_sync.MlflowClient(mlflow_sync.get_local_uri(run.output_directory))
    experiment_id = client.get_experiment_by_name("tissuebench").experiment_id
    children = client.search_runs([experiment_id], "tags.status != ''", run_view_type=3)  # including deleted ones
    assert run.ok
    assert sorted(child.data.params["seed"] for child in children) == ["0", "1"]


def test_ui_link_opens_saved_view_of_all_trials(session):
    url = mlflow_sync.create_ui_link(session.run.output_directory, 5000)
    client = mlflow_sync.MlflowClient(mlflow_sync.get_local_uri(session.run.output_directory))
    experiment = client.get_experiment(url.split("/")[-2])
    view = json.loads(experiment.tags["mlflow.sharedViewState." + url.rpartition("=")[2]])
    assert "metrics.`ari`" in view["selectedColumns"]
    assert len(client.search_runs([experiment.experiment_id], view["searchFilter"])) == 8
