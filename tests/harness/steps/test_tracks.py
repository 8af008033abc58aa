"""The semi-supervised track: methods receive only the revealed labels, and are scored only on the hidden ones."""

from functools import partial
from types import SimpleNamespace

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from tissuebench.datasets.splits import Split
from tissuebench.harness import Suite
from tissuebench.harness.runner import prepare_plan
from tissuebench.harness.steps import tracks
from tissuebench.methods import registry
from tissuebench.reports.leaderboard_text import format_summary

HIDDEN_MASK = np.arange(300) % 3 == 0
ECHO_PLUGIN = """
    class Echo(Base):
        name = "echo"
        needs = ("labels",)
        clustering = None
        def fit(self, task):
            super().fit(task)
            self.revealed = task.revealed
        def predict(self): return self.revealed
        def outputs(self): return {"revealed": self.revealed}
"""


def split_by_mask(labels, *_, hidden_offsets=0):
    """Replace `split_labels`: hide the spots of `HIDDEN_MASK`, and add `hidden_offsets` to their class indices."""
    return Split(np.where(HIDDEN_MASK, -1, labels), np.where(HIDDEN_MASK, (labels + hidden_offsets) % 3, -1))


@pytest.fixture(scope="module")
def result_pairs(sample, tmp_path_factory):
    """The steps of each semi-supervised method, on two samples that differ only in their hidden labels."""
    directory = tmp_path_factory.mktemp("samples")
    sample.to_anndata().write_h5ad(directory / "original.h5ad")
    adata = anndata.read_h5ad(directory / "original.h5ad")
    adata.obs.loc[HIDDEN_MASK, "label"] = adata.obs["label"].to_numpy()[HIDDEN_MASK][::-1]
    adata.write_h5ad(directory / "relabelled.h5ad")
    methods = [name for name in registry.METHODS if "labels" in registry.get_method_class(name).needs]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(tracks, "split_labels", split_by_mask)
        plans = [
            prepare_plan(Suite(data=directory / name, methods=methods, seeds=1))
            for name in ("original.h5ad", "relabelled.h5ad")
        ]
    return list(zip(*([trial.results[0] for trial in plan.trials] for plan in plans), strict=True))


def test_fit_step_receives_no_hidden_label(result_pairs):
    for original, _ in result_pairs:
        assert (original.fit_step.inputs["revealed"].value[HIDDEN_MASK] == -1).all()


def test_cluster_step_key_ignores_hidden_labels(result_pairs):
    """A key covers all inputs of a step and of its ancestors, so equal keys mean that none has the hidden labels."""
    for original, relabelled in result_pairs:
        assert original.cluster_step.key == relabelled.cluster_step.key


def test_score_step_key_covers_hidden_labels(result_pairs):
    for original, relabelled in result_pairs:
        assert original.score_step.key != relabelled.score_step.key


@pytest.fixture(scope="module")
def relabelled_runs(open_workspace):
    """Two runs of trained methods. In the second, half of the hidden labels are wrong."""
    params = {"sgate-slg": {"ae_epochs": 10, "steps": 40}, "semi-ae": {"ae_epochs": 10}}
    runs = []
    with open_workspace() as workspace:
        for name, offsets in {"correct": 0, "wrong": np.arange(300) % 2}.items():
            workspace.monkeypatch.setattr(tracks, "split_labels", partial(split_by_mask, hidden_offsets=offsets))
            runs.append(workspace.execute_suite(methods=list(params), params=params, out=workspace.directory / name))
    return runs


def test_hidden_labels_change_the_scores(relabelled_runs):
    correct_run, wrong_run = relabelled_runs
    assert correct_run.results["ari"].max() > wrong_run.results["ari"].max() + 0.3


def test_hidden_labels_do_not_change_the_domains(relabelled_runs):
    expected, actual = (
        [run.read_domains(result_id) for result_id in run.results.query("status == 'ok'")["result_id"]]
        for run in relabelled_runs
    )
    assert len(expected) == 5
    np.testing.assert_array_equal(actual, expected)


@pytest.fixture(scope="module")
def echo_run(open_workspace):
    """A run on both kinds of split, of `kmeans` and of a method that returns the revealed labels."""
    with open_workspace() as workspace:
        plugin_path = workspace.write_plugin(ECHO_PLUGIN)
        return workspace.run_suite(
            plugins=plugin_path, methods="echo,kmeans", split="blocks,random", show_label_free=True
        )


@pytest.fixture(scope="module", params=["blocks", "random"])
def split(request, echo_run):
    """The native rows of one split of `echo_run`, by method, and its published masks."""
    rows = echo_run.results.query(f"clustering == 'native' and split == '{request.param}'").set_index("method")
    role_table = pd.read_parquet(echo_run.output_directory / "splits.parquet")
    roles = role_table.loc[role_table["result_id"] == rows.loc["nearest-label", "result_id"], "role"].to_numpy()
    return SimpleNamespace(rows=rows, revealed_mask=roles == "revealed", scored_mask=roles == "scored")


def test_show_label_free_adds_label_free_methods_to_each_split(echo_run):
    actual = echo_run.results.query("clustering == 'native'")["track"].value_counts().to_dict()
    assert actual == {"semi-supervised": 6, "unsupervised": 1}


def test_copying_the_revealed_labels_scores_zero(split):
    assert split.rows.loc["echo", "ari"] == 0


def test_method_receives_the_labels_that_are_published_as_revealed(echo_run, split, sample):
    outputs = pd.read_parquet(echo_run.output_directory / "outputs.parquet")
    actual = outputs.loc[outputs["result_id"] == split.rows.loc["echo", "result_id"], "value"]
    assert list(actual) == list(np.where(split.revealed_mask, sample.labels.codes, -1))


def test_label_free_method_is_scored_on_the_hidden_spots(echo_run, split, sample):
    row = split.rows.loc["kmeans"]
    domains = echo_run.read_domains(row["result_id"])
    assert row["n_scored"] == split.scored_mask.sum()
    assert row["ari"] == adjusted_rand_score(sample.labels.codes[split.scored_mask], domains[split.scored_mask])


def test_control_copies_the_nearest_revealed_label(echo_run, split, sample):
    distances = cdist(sample.tissue.coords, sample.tissue.coords[split.revealed_mask])
    is_nearest = np.isclose(distances, distances.min(axis=1, keepdims=True))
    domains = echo_run.read_domains(split.rows.loc["nearest-label", "result_id"])
    has_same_domain = domains[:, None] == domains[split.revealed_mask]
    assert (is_nearest & has_same_domain).any(axis=1).all()


def test_summary_shows_the_gain_over_the_control(echo_run, split):
    echo_gain = -split.rows.loc["nearest-label", "ari"]
    assert f"{echo_gain:+z.3f}" in format_summary(echo_run)


@pytest.mark.parametrize("text", ["semi-supervised · blocks split, 70% revealed", "label-free"])
def test_summary_describes_the_track(echo_run, text):
    assert text in format_summary(echo_run)
